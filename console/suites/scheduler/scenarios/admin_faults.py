"""Admins die, or lose their database, while jobs are on a schedule."""

from collections.abc import Callable, Sequence

from console.suites.faults.relay.relay import relay_to
from console.suites.scheduler import judges
from console.suites.scheduler.admin_api import XxlJob
from console.suites.scheduler.cluster import SHARED_GROUP
from console.suites.scheduler.judges import fires_after, window
from console.suites.scheduler.observations import END, LogRow, Reading
from console.suites.scheduler.scenario_run import ScenarioRun
from console.suites.scheduler.scenarios.jobs import MISFIRE_POLICIES

# A write can queue behind one other that is waiting for the pool too.
_OUTAGE_SECONDS = 2 * judges.POOL_WAIT_SECONDS + 5
# The pool hands out a connection unchecked if it was used within 500 ms. A callback that got one
# would fail at once, and never show how long the admin keeps trying.
_UNCHECKED_MS = 2000


def _covers(rows: Sequence[LogRow], seconds: int) -> bool:
    """Whether the window is over, and every fire in it has ended."""
    inside = window(rows, seconds)
    return len(inside) < len(rows) and all(row.has_result for row in inside)


async def two_admins(scenario: ScenarioRun) -> None:
    first, second = admins = scenario.cluster.admins
    await scenario.cluster.start_admins(admins)
    await scenario.use_shared_executors()
    await scenario.add(
        "tick", XxlJob("record", every_seconds=judges.PERIOD_SECONDS, on_the_clock=True)
    )
    await scenario.operate("start", "tick")
    await scenario.until(
        "both ran for 22 s",
        lambda reading: _covers(reading.rows, judges.STEADY_SECONDS),
        keep="steady",
    )

    await first.kill()
    one_killed = await scenario.keep("one killed")

    def survived(reading: Reading) -> bool:
        fires = fires_after(reading, one_killed, judges.PRE_READ_SECONDS)[: judges.SURVIVOR_FIRES]
        return sum(row.has_result for row in fires) == judges.SURVIVOR_FIRES

    await scenario.until("the survivor kept firing", survived, keep="survived")
    await second.kill()
    all_killed = await scenario.keep("all killed")
    await scenario.adjust(
        "froze the group's address list: on a slow host the admins can be down for over 90 s, "
        "and would then drop the healthy executors until their next beat",
        "UPDATE xxl_job_group SET address_type = 1 WHERE app_name = %s",
        (SHARED_GROUP,),
    )
    misfire_ms = all_killed.schedules["tick"].next_ms + judges.PRE_READ_SECONDS * 1000
    await scenario.hold_until("the next fire is a misfire", misfire_ms)

    await scenario.cluster.start_admins(admins)
    await scenario.until(
        "both ran for 15 s more",
        lambda reading: _covers(fires_after(reading, all_killed, 1), judges.RESTART_SECONDS),
        keep=END,
    )
    await scenario.operate("stop", "tick")


async def database_outage(scenario: ScenarioRun) -> None:
    cluster = scenario.cluster
    async with relay_to(cluster.database.address.port) as relay:
        for admin in cluster.admins:
            await admin.kill()
        await cluster.start_admins(cluster.admins[:1], database_port=relay.port)
        await scenario.use_own_executors(1)
        await scenario.add("slow", XxlJob("runLong"))
        await scenario.trigger_and_see_start("slow")
        for policy in MISFIRE_POLICIES:
            await scenario.add(
                policy, XxlJob("record", every_seconds=10, on_the_clock=True, misfire=policy)
            )
        for policy in MISFIRE_POLICIES:
            await scenario.operate("start", policy)
        await scenario.until("both schedules fired", _fired_since(await scenario.reading()))

        relay.cut()
        cut = await scenario.keep("cut")
        await scenario.hold_until("the pool trusts no connection", cut.at_ms + _UNCHECKED_MS)
        scenario.release("slow")
        ended = await scenario.until(
            "the job ended", lambda reading: reading.count("slow", "succeeded")
        )
        await scenario.hold_until("the pool's wait is over", ended.at_ms + _OUTAGE_SECONDS * 1000)
        last = await scenario.keep("before restoring")
        relay.restore()
        await scenario.until("both schedules resumed", _fired_since(last), keep=END)
        await cluster.admins[0].kill()


def _fired_since(earlier: Reading) -> Callable[[Reading], bool]:
    """Both schedules have had a regular fire since then, and none is under way."""

    def fired(reading: Reading, job: str) -> bool:
        rows = reading.rows_of(job)[len(earlier.rows_of(job)) :]
        regular = any(judges.BY_MISFIRE not in row.trigger_cause for row in rows)
        return regular and all(row.has_result for row in rows)

    return lambda reading: all(fired(reading, job) for job in MISFIRE_POLICIES)
