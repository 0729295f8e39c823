"""Verdicts and figures, on an invented case and on the batch runner's bundles."""

import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.base.errors import BadInput
from console.suites.capture.attempt import read_attempt
from console.suites.capture.judge import judge_case
from console.suites.capture.measures import measures_of, published_cases, timeline
from console.suites.capture.saved import read_events
from tests.support.capture import InventedCase, table
from tests.support.labs import run_labdeck

FAIL, INCOMPLETE = "fail", "evidence_incomplete"


def judged(case):
    verdict = judge_case(case.attempt)
    return verdict.verdict, [finding.split()[0] for finding in verdict.findings]


def only_close_events(case):
    case.result.update(heartbeat_ms=0, witness=False, version=None)
    del case.events[: case.events.index(case["ENGINE_COMPLETION"])]


def cut_short(case):
    case.result.update(exit_code=None, witness=False)
    del case.events[case.events.index(case["RAW_CALLBACK"]) :]


def tls(mode, handshakes):
    def change(case):
        case.result["tls"] = mode
        case.events.append({"kind": "BINLOG_CONNECTED", "tlsHandshakes": handshakes})

    return change


@pytest.mark.parametrize(
    ("change", "verdict", "names"),
    [
        (lambda case: None, "pass", []),
        (
            lambda case: case.drop("D_VERIFIED"),
            FAIL,
            ["missing_current_attempt_admission_evidence"],
        ),
        (lambda case: case.drop("WITNESS"), INCOMPLETE, ["missing_or_unequal_witness"]),
        (lambda case: case["WITNESS"].update(target=table()), FAIL, ["missing_or_unequal_witness"]),
        (lambda case: case["QUIET_END"].update(sourceStatus=[{}]), FAIL, ["quiet_source_changed"]),
        (lambda case: case.samples.pop(), INCOMPLETE, ["release_unknown"]),
        (lambda case: case.result.update(exit_code=-9), FAIL, ["worker_killed"]),
        (lambda case: case.result.update(exit_code=1), FAIL, ["worker_failed"]),
        (lambda case: case.result.update(timed_out=True), FAIL, ["worker_timed_out"]),
        (lambda case: case.result.update(fault="kill"), INCOMPLETE, ["fault_not_injected"]),
        (lambda case: case.result.update(tls="required"), INCOMPLETE, ["tls_not_observed"]),
        (tls("required", 0), FAIL, ["tls_differs"]),
        (tls("disabled", 3), FAIL, ["tls_differs"]),
        (tls("disabled", 0), "pass", []),
        (lambda case: case["BEFORE_START"].update(pid=7), INCOMPLETE, ["ownership_unproven"]),
        (
            lambda case: case["WITNESS"].update(source=table(), target=table()),
            INCOMPLETE,
            ["witness_incomplete"],
        ),
        (
            lambda case: case.samples[-1]["instances"]["state"].update(
                transactions="7\tRUNNING\t0"
            ),
            FAIL,
            ["idle_beside_sessions"],
        ),
        (only_close_events, INCOMPLETE, ["start_not_observed", "quiet_window_missing"]),
        (
            cut_short,
            INCOMPLETE,
            [
                "missing_current_attempt_admission_evidence",
                "release_unknown",
                "quiet_source_changed",
                "worker_interrupted",
            ],
        ),
    ],
)
def test_what_was_seen_fails_a_case_and_what_was_not_leaves_it_incomplete(change, verdict, names):
    case = InventedCase()
    change(case)
    assert judged(case) == (verdict, names)


def test_figures_and_timeline():
    case = InventedCase()
    case.result["predicted_idle_ns"] = 14_500_000_000
    measures = measures_of(case.attempt)
    assert measures.first_heartbeat_after_quiet_start_seconds == 2
    assert measures.first_heartbeat_after_connect_seconds == 1
    assert measures.predicted_idle_after_local_end_seconds == 1.5
    assert measures.first_idle_observation_after_local_end_seconds == 2
    assert (measures.release_target_met, measures.dump_observed_after_5_seconds) == (True, False)
    assert (measures.witness_rows, measures.witness_fields, measures.J_rows) == (4, 24, 2)
    assert {name: at // 10**9 for name, at in timeline(case.events).items()} == {
        "snapshot signal": 4,
        "first callback": 5,
        "acknowledged": 7,
        "stored": 8,
        "closed": 12,
        "local end": 13,
    }


def test_a_dump_that_stays_past_five_seconds_misses_the_target():
    case = InventedCase()
    case.samples.insert(1, {**case.samples[0], "observed_ns": 18 * 10**9})
    case.samples[-1]["observed_ns"] = 19 * 10**9
    measures = measures_of(case.attempt)
    assert (measures.release_target_met, measures.dump_observed_after_5_seconds) == (False, True)
    assert judged(case) == ("pass", [])


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("id"), inner),
    max_leaves=3,
)


def containers(value):
    if isinstance(value, dict | list) and value:
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from containers(item)


@given(st.data(), JSON)
def test_any_value_in_any_place_gives_a_verdict_or_names_the_file(tmp_path_factory, data, value):
    case, folder = InventedCase(), tmp_path_factory.mktemp("case")
    holder = data.draw(st.sampled_from([*containers(case.events), *containers(case.samples)]))
    keys = list(holder) if isinstance(holder, dict) else range(len(holder))
    holder[data.draw(st.sampled_from(keys))] = value
    (folder / "events.jsonl").write_text("".join(json.dumps(it) + "\n" for it in case.events))
    (folder / "resources.json").write_text(json.dumps(case.samples))
    (folder / "result.json").write_text(json.dumps(case.result))
    try:
        attempt = read_attempt(folder)
    except BadInput as error:
        assert str(error).startswith((f"{folder}/events.jsonl, line", f"{folder}/resources.json"))
    else:
        verdict = judge_case(attempt)
        assert (verdict.verdict == "pass") == (not verdict.findings)
        assert measures_of(attempt).ready == attempt.evidence.admission_candidate


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ('{"kind":"A"}\n{"kind":"B","D":{"a":1}', ["A"]),
        ('{"kind":"A"}\n{"kind":"B"}', ["A", "B"]),
        ('\ufeff{"kind":"A"}\r\n\r\n{"kind":"\u2028"}\r\n', ["A", "\u2028"]),
        ("", []),
    ],
)
def test_events_as_a_kill_or_an_editor_leaves_them(tmp_path, text, kinds):
    (tmp_path / "events.jsonl").write_bytes(text.encode())
    assert [event["kind"] for event in read_events(tmp_path / "events.jsonl")] == kinds


@pytest.fixture
def cold(shared, tmp_path):
    return shutil.copytree(shared / "cases/batch-tools/capture-cold", tmp_path / "cold")


def verify(bundle):
    done = run_labdeck("verify", bundle, "--json")
    return done.returncode, done.json["verdict"], "\n".join(done.json["findings"])


def test_verify_passes_the_batch_runners_bundle(cold):
    assert verify(cold) == (0, "pass", "")


def test_verify_gives_the_labs_failure_names(cold):
    events = cold / "first-heartbeat-0/events.jsonl"
    events.write_text(events.read_text().replace('"success":true', '"success":false'))
    code, verdict, findings = verify(cold)
    assert (code, verdict) == (1, FAIL)
    assert "first-heartbeat-0: engine_failed" in findings
    assert "first-heartbeat-0: result_differs" in findings


def test_a_case_without_its_identity_check_is_incomplete(cold):
    (cold / "first-heartbeat-0/admission.json").unlink()
    finding = "first-heartbeat-0: the servers' identity was not confirmed"
    assert verify(cold) == (3, INCOMPLETE, finding)


def test_a_result_must_be_the_one_that_the_summary_repeats(cold):
    summary = json.loads((cold / "summary.json").read_text())
    summary["cases"][-1]["exit_code"] = 1
    (cold / "summary.json").write_text(json.dumps(summary))
    finding = "first-heartbeat-0: its result.json is not the one in summary.json"
    assert verify(cold) == (3, INCOMPLETE, finding)


def test_a_failure_is_hidden_neither_by_a_passing_copy_nor_by_an_unreadable_case(cold):
    shutil.copytree(cold / "first-heartbeat-0", cold / "retried")
    events = cold / "first-heartbeat-0/events.jsonl"
    events.write_text(events.read_text().replace('"success":true', '"success":false'))
    (cold / "cold-init/events.jsonl").write_text("{\n")
    _, verdict, findings = verify(cold)
    assert verdict == FAIL
    assert "cold-init: events.jsonl, line 1: not valid JSON" in findings


def test_a_batch_run_that_was_refused_is_incomplete(shared):
    code, verdict, findings = verify(shared / "cases/batch-tools/capture-refused-not-idle")
    assert (code, verdict) == (3, INCOMPLETE)
    assert "not idle before the first case" in findings


def test_a_batch_run_that_stopped_between_cases_is_incomplete(cold):
    shutil.rmtree(cold / "first-heartbeat-0")
    summary = json.loads((cold / "summary.json").read_text())
    summary["cases"].pop()
    (cold / "summary.json").write_text(json.dumps(summary))
    assert verify(cold) == (3, INCOMPLETE, "first-heartbeat-0: it left no result")


def test_published_entries_have_every_key_of_the_labs(shared, cold):
    published = shared / "cases/lab-published/2026-10-26-capture-admission-release/summary.json"
    theirs = json.loads(published.read_text())["cases"][0]
    [ours] = published_cases(cold)
    assert ours.keys() >= theirs.keys()
    assert list(ours["evidence"]) == list(theirs["evidence"])
    assert list(ours["ownership"]) == list(theirs["ownership"])
    assert ours["first_idle_observation_after_local_end_seconds"] == pytest.approx(7.521545862)
