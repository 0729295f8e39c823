"""The cases that the lab has not run, each with its real fault."""

from msgspec.structs import replace

from console.suites.capture.attempt import Attempt, case_folders, read_attempt
from console.suites.capture.cases import OUTCOMES
from console.suites.capture.findings import findings_of, verdict_of
from console.suites.capture.saved import first, read_events
from tests.support.capture import run_capture, saved


def expecting(attempt, outcome):
    result = replace(attempt.result, expected_outcome=outcome)
    return Attempt(result, attempt.events, attempt.samples)


def without_expectations(bundle):
    """Each case's verdict and the names of its findings, had it stated no outcome."""
    folders = (it for it in case_folders(bundle) if "-init" not in it.name)
    found = {it.name: findings_of(expecting(read_attempt(it), None)) for it in folders}
    return {name: (verdict_of(it), {each.name for each in it}) for name, it in found.items()}


def test_tls_on_and_off_pass_on_the_servers_own_count_in_every_round(mysql_lab, tmp_path):
    done, bundle = run_capture(mysql_lab, tmp_path, "--cases", "tls-on", "tls-off", "--repeat", 2)
    assert (done.returncode, done.json["findings"]) == (0, [])
    for name, used in (("tls-on", True), ("tls-off", False), ("tls-on-round-2", True)):
        connected = first(read_events(bundle / name / "events.jsonl"), "BINLOG_CONNECTED")
        assert (connected["tlsHandshakes"] > 0) == used
    outcomes = saved(bundle, "summary.json")["outcomes"]
    assert all(it["outcome"].startswith("pass, ready, ") for it in outcomes)
    times = [it["case"] for it in outcomes for _ in range(it["times"])]
    assert times == ["tls-off", "tls-off", "tls-on", "tls-on"]


def test_a_killed_worker_and_a_close_that_never_returns_end_as_expected(mysql_lab, tmp_path):
    cases = ("worker-killed", "close-never-returns")
    done, bundle = run_capture(mysql_lab, tmp_path, "--cases", *cases)
    assert (done.returncode, done.json["findings"]) == (0, [])
    assert without_expectations(bundle) == {
        "worker-killed": ("fail", {"worker_killed", "release_unknown", "quiet_source_changed"}),
        "close-never-returns": ("evidence_incomplete", {"release_unknown"}),
    }
    held = read_attempt(bundle / "close-never-returns")
    assert [it.name for it in findings_of(expecting(held, OUTCOMES["kill"]))] == ["outcome_differs"]
    killed = read_attempt(bundle / "worker-killed")
    assert verdict_of(findings_of(expecting(killed, OUTCOMES["hold-close"]))) == "fail"
    for name in cases:
        result = saved(bundle, name, "result.json")
        assert result["evidence"]["admission_candidate"]
        assert result["after_idle"]
        assert not result["evidence"]["local_release_confirmed"]
    events = read_events(bundle / "close-never-returns/events.jsonl")
    assert first(events, "CLOSE_WAIT_UNKNOWN")
    assert first(events, "RELEASE")["endedHere"] is False
    assert "capture-close" in first(events, "LOCAL_END")["threads"]


def test_a_restart_and_a_blind_observer_leave_the_release_unknown(mysql_lab, tmp_path):
    pids = [mysql_lab.server_pid(slot) for slot in "ab"]
    cases = ("observer-without-process", "server-restarted")
    done, bundle = run_capture(mysql_lab, tmp_path, "--cases", *cases)
    assert done.returncode == 0, done.json["findings"]
    blind, restarted = (without_expectations(bundle)[name] for name in cases)

    assert blind == ("evidence_incomplete", {"release_unknown", "ownership_unproven"})
    assert saved(bundle, cases[0], "result.json")["evidence"]["local_release_confirmed"]
    samples = saved(bundle, cases[0], "resources.json")
    assert {(it["idle"], it["instances"]["source"]["sessions"]) for it in samples} == {
        (False, None)
    }
    assert "PROCESS" in samples[-1]["instances"]["source"]["unknown"]
    assert mysql_lab.sql("SELECT user FROM mysql.user WHERE user LIKE '%blind%'") == ()

    # It also fails if, as usual, the worker still needed its lost connection.
    assert restarted[0] == ("fail" if "worker_failed" in restarted[1] else "evidence_incomplete")
    assert "release_unknown" in restarted[1]
    result = saved(bundle, cases[1], "result.json")
    assert result["after_idle"]
    assert not result["evidence"]["observed_instance_context_consistent"]
    assert mysql_lab.server_pid("a") == pids[0]
    assert mysql_lab.server_pid("b") not in (pids[1], None)
    assert [it["state"] for it in mysql_lab.cli("status", "--json").json["slots"]] == ["free"] * 2
