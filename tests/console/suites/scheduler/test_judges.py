"""The judges, on the rows of a real run and on those rows with one thing changed."""

import json
from pathlib import Path

import msgspec
import pytest

from console.suites.scheduler.checks import assess
from console.suites.scheduler.judges import JUDGES
from console.suites.scheduler.observations import ScenarioResult

SCENARIOS = Path(__file__).with_name("real-run") / "study" / "scenarios"
ONLY_REPORTED = {"firesLostWithAdmin", "ranSeconds"}


def saved(name):
    return json.loads((SCENARIOS / f"{name}.json").read_text())


def judged(document):
    observed = msgspec.convert(document, ScenarioResult)
    return assess(JUDGES[observed.name], observed)


def find_row(reading, job, index):
    return [row for row in reading["rows"] if row["job"] == job][index]


def row(job, index=0, at="end", **changes):
    return lambda moments: find_row(moments[at], job, index).update(changes)


def reading(at, **changes):
    return lambda moments: moments[at].update(changes)


def later(at, milliseconds):
    return lambda moments: moments[at].update(at_ms=moments[at]["at_ms"] + milliseconds)


def marker(job, index, event, /, **changes):
    def change(moments):
        log_id = find_row(moments["end"], job, index)["id"]
        found = (it for it in moments["end"]["markers"] if it["log_id"] == log_id)
        next(it for it in found if it["event"] == event).update(changes)

    return change


def extra_row(like, index=0, at="end", **changes):
    def change(moments):
        rows = moments[at]["rows"]
        rows.append(find_row(moments[at], like, index) | {"id": 9999} | changes)
        rows.sort(key=lambda it: it["trigger_time"])

    return change


def without_row(at, index):
    return lambda moments: moments[at]["rows"].pop(index)


def first_after_outage(job, **changes):
    def change(moments):
        before = sum(it["job"] == job for it in moments["before restoring"]["rows"])
        find_row(moments["end"], job, before).update(changes)

    return change


def not_rescheduled(moments):
    moments["rescheduled"]["schedules"]["DO_NOTHING"]["last_ms"] = 0


def burst_after_restart(moments):
    rows = moments["end"]["rows"]
    second = rows[len(moments["all killed"]["rows"]) + 1]
    for _ in range(3):
        extra_row("tick", trigger_time=second["trigger_time"])(moments)


def no_fire_was_missed(moments):
    first_after = moments["end"]["rows"][len(moments["all killed"]["rows"])]
    moments["all killed"]["rows"][-1]["trigger_time"] = first_after["trigger_time"] - 2


def survivor_stopped(moments):
    moments["survived"]["rows"] = moments["one killed"]["rows"]


CHANGES = [
    ("dag", "chain", extra_row("C")),
    ("dag", "triggeredByParent", row("B", trigger_cause="手动触发")),
    ("dag", "inOrder", marker("C", 0, "started", at_ms=1)),
    ("dag", "parent", row("parent", handle_code=500)),
    ("dag", "deletedChildLogs", extra_row("sibling", job="deleted")),
    ("dag", "sibling", row("sibling", trigger_code=500)),
    ("blocking", "discardLater", row("discard", 1, trigger_code=200)),
    ("blocking", "discardReason", row("discard", 1, trigger_result="Connection refused")),
    ("blocking", "serialWhileBusy", row("serial", 0, "queued", handle_code=200)),
    ("blocking", "serial", row("serial", 1, handle_code=500)),
    ("blocking", "serialInOrder", marker("serial", 1, "started", at_ms=1)),
    ("retry", "attempts", row("flaky", 2, handle_code=500)),
    ("retry", "attempts", marker("flaky", 0, "failed", event="succeeded")),
    ("retry", "retriesLeft", row("flaky", 1, retries_left=2)),
    ("retry", "triggeredByRetry", row("flaky", 1, trigger_cause="手动触发")),
    ("misfire", "skippedAhead", not_rescheduled),
    ("misfire", "doNothing", extra_row("FIRE_ONCE_NOW", job="DO_NOTHING")),
    ("misfire", "fireOnceNow", extra_row("FIRE_ONCE_NOW")),
    ("misfire", "triggeredByMisfire", row("FIRE_ONCE_NOW", trigger_cause="Cron触发")),
    ("graceful-stop", "rows", row("slow", 1, handle_code=0)),
    ("graceful-stop", "runningMessage", row("slow", 0, handle_msg="")),
    ("graceful-stop", "queuedMessage", row("slow", 1, handle_msg="[job running, killed]")),
    ("graceful-stop", "registry", reading("busy", registered=[])),
    ("graceful-stop", "unregisteredSeconds", later("unregistered", 90_000)),
    ("crash", "controlRow", row("control", 0, "swept", handle_msg="")),
    ("crash", "ageSeconds", later("swept", -300_000)),
    ("crash", "deadButRegistered", reading("swept", registered=[])),
    ("crash", "whileRegistered", row("crashing", 0, "swept", handle_code=500)),
    ("crash", "registryOnceExpired", reading("lost", registered=["E1"])),
    ("crash", "onceExpired", row("crashing", handle_code=0)),
    ("crash", "lostMessage", row("crashing", handle_msg="killed")),
    ("crash", "afterRestart", row("after", trigger_code=500)),
    ("two-admins", "admins", reading("steady", admins=["admin-1"])),
    ("two-admins", "rowsIn22s", without_row("steady", 4)),
    ("two-admins", "sameSecondDuplicates", extra_row("tick", 4, "all killed")),
    ("two-admins", "survivorRows", survivor_stopped),
    ("two-admins", "firesMissedWhileDown", no_fire_was_missed),
    ("two-admins", "rowsIn15sAfterRestart", burst_after_restart),
    ("two-admins", "outcomes", row("tick", 4, "steady", handle_code=500)),
    ("cover-early", "rows", marker("slow", 0, "interrupted", event="succeeded")),
    ("cover-early", "firstMessage", row("slow", handle_msg="[job running, killed]")),
    ("timeout", "rows", row("slow", handle_code=500)),
    ("timeout", "message", row("slow", handle_msg="")),
    ("sharding", "rows", without_row("end", 1)),
    ("sharding", "executors", row("broadcast", 1, executor="E1")),
    ("sharding", "shards", row("broadcast", 1, shard="0/2")),
    ("sharding", "shardsSeenByHandlers", marker("broadcast", 1, "started", shard="0/2")),
    ("sharding", "distinctTriggerTimes", row("broadcast", 1, trigger_time=1)),
    ("failover", "alive", reading("one dead", alive=["E1", "E2"])),
    ("failover", "listed", reading("one dead", listed=["E2"])),
    ("failover", "rows", row("routed", 1, trigger_code=200)),
    ("failover", "executors", row("routed", 1, executor="E2")),
    ("busyover", "rows", row("slow", 2, trigger_code=200)),
    ("busyover", "executors", row("slow", 1, executor="E1")),
    ("several-executors", "round", extra_row("ROUND")),
    ("several-executors", "first", row("FIRST", 3, executor="E2")),
    ("several-executors", "outcomes", row("ROUND", 2, handle_code=0)),
    ("callback-spool", "whileUnreachable", row("slow", 0, "spooled", handle_code=200)),
    ("callback-spool", "onceRestored", row("slow", handle_code=0)),
    ("callback-spool", "spoolFiles", reading("end", spool_files=1)),
    ("database-outage", "cutSecondsAfterJob", later("before restoring", -24_000)),
    ("database-outage", "rowsWhileCut", extra_row("slow", at="before restoring")),
    ("database-outage", "spoolFiles", reading("before restoring", spool_files=1)),
    ("database-outage", "afterwards", row("slow", handle_code=200)),
    ("database-outage", "registered", reading("end", registered=[])),
    ("database-outage", "doNothingResumed", row("DO_NOTHING", -1, handle_code=0)),
    ("database-outage", "fireOnceNowResumed", row("FIRE_ONCE_NOW", -1, trigger_code=500)),
    (
        "database-outage",
        "doNothingMisfires",
        first_after_outage("DO_NOTHING", trigger_cause="调度过期补偿"),
    ),
    (
        "database-outage",
        "fireOnceNowMisfires",
        first_after_outage("FIRE_ONCE_NOW", trigger_cause="Cron触发"),
    ),
]


def wrong_checks(document):
    verdict, _ = judged(document)
    assert verdict.verdict == "fail"
    return [finding.split()[0] for finding in verdict.findings]


@pytest.mark.parametrize("name", JUDGES)
def test_the_real_rows_pass(name):
    verdict, _ = judged(saved(name))
    assert (verdict.verdict, verdict.findings) == ("pass", ())


@pytest.mark.parametrize(
    ("name", "check", "change"), CHANGES, ids=[f"{name}-{check}" for name, check, _ in CHANGES]
)
def test_one_change_fails_its_check(name, check, change):
    document = saved(name)
    change(document["moments"])
    assert check in wrong_checks(document)


@pytest.mark.parametrize("name", JUDGES)
def test_every_check_has_a_change_that_fails_it(name):
    _, observations = judged(saved(name))
    tested = {check for scenario, check, _ in CHANGES if scenario == name}
    assert observations.keys() - ONLY_REPORTED == tested | {"strayMarkers"}


@pytest.mark.parametrize("name", JUDGES)
@pytest.mark.parametrize("changes", [{"log_id": 9999}, {"executor": "E3"}])
def test_work_that_no_row_accounts_for_fails(name, changes):
    document = saved(name)
    markers = document["moments"]["end"]["markers"]
    markers.append(markers[0] | changes | {"at_ms": 1})
    assert "strayMarkers" in wrong_checks(document)


@pytest.mark.parametrize("name", JUDGES)
@pytest.mark.parametrize("emptied", ["rows", "markers"])
def test_neither_rows_nor_markers_pass_without_the_other(name, emptied):
    document = saved(name)
    for moment in document["moments"].values():
        moment[emptied] = []
    assert wrong_checks(document)


@pytest.mark.parametrize("name", JUDGES)
def test_a_missing_moment_is_a_gap(name):
    for moment in saved(name)["moments"]:
        document = saved(name)
        del document["moments"][moment]
        verdict, _ = judged(document)
        assert verdict.verdict == "evidence_incomplete"
        assert verdict.findings == (f"the moment {moment!r} is missing",)


@pytest.mark.parametrize(
    ("outcome", "expected"), [("timed_out", "fail"), ("interrupted", "evidence_incomplete")]
)
def test_a_scenario_that_did_not_finish_never_passes(outcome, expected):
    verdict, _ = judged(saved("retry") | {"outcome": outcome, "reason": "why"})
    assert (verdict.verdict, verdict.findings) == (expected, ("why",))
