"""Each scenario's judge: a pure function from its saved moments to checks."""

import math
from collections.abc import Iterator, Sequence

from console.suites.scheduler.checks import (
    Check,
    Moments,
    ScenarioJudge,
    expect,
    one_after_another,
    require,
    says,
    stories,
    story,
)
from console.suites.scheduler.observations import END, LogRow, Reading

SUCCEEDED = "200/200 started succeeded"
FAILED = "200/500 started failed"
KILLED = "200/500 started interrupted"
UNREPORTED = "200/0 started succeeded"
REFUSED = "500/0"

# The admin stores its messages in its default language.
LOST = "任务结果丢失，标记失败"
BY_PARENT, BY_RETRY, BY_MISFIRE = "父任务触发", "失败重试触发", "调度过期补偿"

# xxl-job's constants.
PRE_READ_SECONDS = 5
BEAT_SECONDS = 30
POOL_WAIT_SECONDS = 10
LOST_AFTER_SECONDS = 600

# What the scenarios set up.
MISFIRE_LATE_SECONDS = 65
PERIOD_SECONDS = 2
STEADY_SECONDS = 22
RESTART_SECONDS = 15
SURVIVOR_FIRES = 3


def _caused(rows: Sequence[LogRow], cause: str) -> list[bool]:
    return [cause in row.trigger_cause for row in rows]


def _executors(reading: Reading, job: str) -> list[str | None]:
    return [row.executor for row in reading.rows_of(job)]


def _messages(rows: Sequence[LogRow]) -> list[str]:
    return [row.handle_msg for row in rows]


def dag(moments: Moments) -> Iterator[Check]:
    end = moments[END]
    chain = [row for job in "ABC" for row in end.rows_of(job)]
    yield expect("chain", [stories(end, job) for job in "ABC"], [[SUCCEEDED]] * 3)
    yield expect("triggeredByParent", _caused(chain, BY_PARENT), [False, True, True])
    yield expect("inOrder", one_after_another(end, chain), True)
    yield expect("parent", stories(end, "parent"), [SUCCEEDED])
    yield expect("deletedChildLogs", len(end.rows_of("deleted")), 0)
    yield expect("sibling", stories(end, "sibling"), [SUCCEEDED])


def blocking(moments: Moments) -> Iterator[Check]:
    queued, end = moments["queued"], moments[END]
    refusals = [row.trigger_result for row in end.rows_of("discard")[1:]]
    yield expect("discardLater", stories(end, "discard"), [SUCCEEDED, REFUSED])
    yield says("discardReason", refusals, "Discard Later")
    yield expect("serialWhileBusy", stories(queued, "serial"), ["200/0 started", "200/0"])
    yield expect("serial", stories(end, "serial"), [SUCCEEDED] * 2)
    yield expect("serialInOrder", one_after_another(end, end.rows_of("serial")), True)


def retry(moments: Moments) -> Iterator[Check]:
    end = moments[END]
    yield expect("attempts", stories(end, "flaky"), [FAILED, FAILED, SUCCEEDED])
    yield expect("retriesLeft", [row.retries_left for row in end.rows], [2, 1, 0])
    yield expect("triggeredByRetry", _caused(end.rows, BY_RETRY), [False, True, True])


def misfire(moments: Moments) -> Iterator[Check]:
    rescheduled, end = moments["rescheduled"], moments[END]
    skipped = sorted(
        job
        for job, schedule in rescheduled.schedules.items()
        if schedule.last_ms and schedule.next_ms - schedule.last_ms > MISFIRE_LATE_SECONDS * 1000
    )
    yield expect("skippedAhead", skipped, ["DO_NOTHING", "FIRE_ONCE_NOW"])
    yield expect("doNothing", stories(end, "DO_NOTHING"), [])
    yield expect("fireOnceNow", stories(end, "FIRE_ONCE_NOW"), [SUCCEEDED])
    yield expect("triggeredByMisfire", _caused(end.rows_of("FIRE_ONCE_NOW"), BY_MISFIRE), [True])


def graceful_stop(moments: Moments) -> Iterator[Check]:
    busy, unregistered, end = moments["busy"], moments["unregistered"], moments[END]
    seconds = (unregistered.at_ms - busy.at_ms) / 1000
    yield expect("rows", stories(end, "slow"), [KILLED, "200/500"])
    yield says("runningMessage", _messages(end.rows[:1]), "[job running, killed]")
    yield says("queuedMessage", _messages(end.rows[1:]), "job not executed")
    yield expect("registry", [list(busy.registered), list(unregistered.registered)], [["E1"], []])
    yield require("unregisteredSeconds", seconds, seconds < BEAT_SECONDS, "less than one beat")


def crash(moments: Moments) -> Iterator[Check]:
    swept, lost, end = moments["swept"], moments["lost"], moments[END]
    age = min((swept.at_ms // 1000 - row.trigger_time for row in swept.rows), default=0)
    yield says("controlRow", _messages(swept.rows_of("control")), LOST)
    yield require("ageSeconds", age, age >= LOST_AFTER_SECONDS, f"at least {LOST_AFTER_SECONDS}")
    yield expect("deadButRegistered", [list(swept.alive), list(swept.registered)], [[], ["E1"]])
    yield expect("whileRegistered", stories(swept, "crashing"), ["200/0 started crashed"])
    yield expect("registryOnceExpired", list(lost.registered), [])
    yield expect("onceExpired", stories(end, "crashing"), ["200/500 started crashed"])
    yield says("lostMessage", _messages(end.rows_of("crashing")), LOST)
    yield expect("afterRestart", stories(end, "after"), [SUCCEEDED])


def fires_after(reading: Reading, moment: Reading, seconds: int = 0) -> list[LogRow]:
    return [row for row in reading.rows if row.trigger_time > moment.at_ms / 1000 + seconds]


def window(rows: Sequence[LogRow], seconds: int) -> list[LogRow]:
    """The fires of that many seconds, from when the first one was due."""
    start = rows[0].trigger_time // PERIOD_SECONDS * PERIOD_SECONDS if rows else 0
    return [row for row in rows if row.trigger_time < start + seconds]


def _missed(before: Sequence[LogRow], after: Sequence[LogRow]) -> int:
    """How many periods have no row, from the last of `before` to the last of `after`."""
    if not before or not after:
        return 0
    periods = after[-1].trigger_time // PERIOD_SECONDS - before[-1].trigger_time // PERIOD_SECONDS
    return periods - len(after)


def two_admins(moments: Moments) -> Iterator[Check]:
    looks = [moments[name] for name in ("steady", "one killed", "survived", "all killed", END)]
    steady, one_killed, survived, all_killed, end = looks
    yield expect("admins", [len(reading.admins) for reading in looks], [2, 1, 1, 0, 2])
    before = window(steady.rows, STEADY_SECONDS)
    yield expect("rowsIn22s", len(before), STEADY_SECONDS // PERIOD_SECONDS)
    times = [row.trigger_time for row in all_killed.rows]
    yield expect("sameSecondDuplicates", len(times) - len(set(times)), 0)

    alone = fires_after(survived, one_killed, PRE_READ_SECONDS)[:SURVIVOR_FIRES]
    yield expect("survivorRows", len(alone), SURVIVOR_FIRES)
    yield Check("firesLostWithAdmin", _missed(steady.rows, survived.rows[len(steady.rows) :]))

    after = window(fires_after(end, all_killed, 1), RESTART_SECONDS)
    missed = _missed(all_killed.rows, after)
    # One more than are due: a JVM that has just started can be a period late with its first.
    most = math.ceil(RESTART_SECONDS / PERIOD_SECONDS) + 1
    yield require("firesMissedWhileDown", missed, missed > 0, "at least 1")
    yield require("rowsIn15sAfterRestart", len(after), 0 < len(after) <= most, f"1 to {most}")
    outcomes = {story(steady, row) for row in before}
    outcomes |= {story(survived, row) for row in alone} | {story(end, row) for row in after}
    yield expect("outcomes", sorted(outcomes), [SUCCEEDED])


def cover_early(moments: Moments) -> Iterator[Check]:
    end = moments[END]
    yield expect("rows", stories(end, "slow"), [KILLED, SUCCEEDED])
    yield says("firstMessage", _messages(end.rows[:1]), "Cover Early [job running, killed]")


def timeout(moments: Moments) -> Iterator[Check]:
    end = moments[END]
    times = [marker.at_ms for marker in end.markers]
    yield expect("rows", stories(end, "slow"), ["200/502 started interrupted"])
    yield says("message", _messages(end.rows), "job execute timeout")
    yield Check("ranSeconds", (max(times, default=0) - min(times, default=0)) / 1000)


def sharding(moments: Moments) -> Iterator[Check]:
    end = moments[END]
    told = [sorted({marker.shard for marker in end.markers_of(row)}) for row in end.rows]
    yield expect("rows", stories(end, "broadcast"), [SUCCEEDED] * 2)
    yield expect("executors", _executors(end, "broadcast"), ["E1", "E2"])
    yield expect("shards", [row.shard for row in end.rows], ["0/2", "1/2"])
    yield expect("shardsSeenByHandlers", told, [["0/2"], ["1/2"]])
    yield expect("distinctTriggerTimes", len({row.trigger_time for row in end.rows}), 1)


def failover(moments: Moments) -> Iterator[Check]:
    looks = one_dead, end = moments["one dead"], moments[END]
    yield expect("alive", [list(one_dead.alive), list(end.alive)], [["E2"], []])
    yield expect("listed", [list(reading.listed) for reading in looks], [["E1", "E2"]] * 2)
    yield expect("rows", stories(end, "routed"), [SUCCEEDED, REFUSED])
    yield expect("executors", _executors(end, "routed"), ["E2", None])


def busyover(moments: Moments) -> Iterator[Check]:
    end = moments[END]
    yield expect("rows", stories(end, "slow"), [SUCCEEDED, SUCCEEDED, REFUSED])
    yield expect("executors", _executors(end, "slow"), ["E1", "E2", None])


def several_executors(moments: Moments) -> Iterator[Check]:
    end = moments[END]
    turns = _executors(end, "ROUND")
    yield require("round", turns, turns in (["E1", "E2"] * 2, ["E2", "E1"] * 2), "4 in turn")
    yield expect("first", _executors(end, "FIRST"), ["E1"] * 4)
    yield expect("outcomes", sorted({story(end, row) for row in end.rows}), [SUCCEEDED])


def callback_spool(moments: Moments) -> Iterator[Check]:
    spooled, end = moments["spooled"], moments[END]
    yield expect("whileUnreachable", stories(spooled, "slow"), [UNREPORTED])
    yield expect("onceRestored", stories(end, "slow"), [SUCCEEDED])
    yield expect("spoolFiles", [spooled.spool_files, end.spool_files], [1, 0])


def database_outage(moments: Moments) -> Iterator[Check]:
    cut, last, end = moments["cut"], moments["before restoring"], moments[END]
    ended_ms = max((marker.at_ms for marker in last.markers), default=last.at_ms)
    seconds = (last.at_ms - ended_ms) / 1000
    yield require("cutSecondsAfterJob", seconds, seconds > POOL_WAIT_SECONDS, "over the pool wait")
    yield expect("rowsWhileCut", len(last.rows) - len(cut.rows), 0)
    yield expect("spoolFiles", [last.spool_files, end.spool_files], [0, 0])
    yield expect("afterwards", stories(end, "slow"), [UNREPORTED])
    yield expect("registered", list(end.registered), ["E1"])
    for job, name, made_up in (("DO_NOTHING", "doNothing", 0), ("FIRE_ONCE_NOW", "fireOnceNow", 1)):
        rows = end.rows_of(job)[len(last.rows_of(job)) :]
        yield expect(f"{name}Resumed", sorted({story(end, row) for row in rows}), [SUCCEEDED])
        yield expect(f"{name}Misfires", sum(_caused(rows, BY_MISFIRE)), made_up)


JUDGES: dict[str, ScenarioJudge] = {
    judge.__name__.replace("_", "-"): judge
    for judge in (
        *(dag, blocking, retry, misfire, graceful_stop, crash, two_admins),
        *(cover_early, timeout, sharding, failover, busyover, several_executors),
        *(callback_spool, database_outage),
    )
}
