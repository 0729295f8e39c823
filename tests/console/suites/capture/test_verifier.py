"""The lab's verifier: its recorded answers, and each of its rules alone."""

import json

import msgspec
import pytest

from console.suites.capture.attempt import Attempt, Result
from console.suites.capture.findings import findings_of, further_findings
from tests.support.capture import InventedCase, cursor, place

NOT_READY = "missing_current_attempt_admission_evidence"


@pytest.fixture
def case():
    case = InventedCase()
    assert findings_of(case.attempt) == []
    return case


def test_every_recorded_vector_gives_the_labs_answers(shared):
    lines = (shared / "cases/batch-tools/verifier-vectors.jsonl").read_text().splitlines()
    further = {}
    for vector in map(json.loads, lines):
        name, options = vector["name"], vector["options"]
        case = "sdk-case" if options["sdk_only"] else "case"
        result = Result(case, 1000 * options["positive"], options["witness"])
        attempt = Attempt(result, vector["events"], vector["snapshots"])
        assert msgspec.to_builtins(attempt.evidence) == vector["evidence"], name
        assert attempt.failures == vector["expectation_failures"], name
        assert msgspec.to_builtins(attempt.ownership) == vector["ownership"], name
        if found := [finding.name for finding in further_findings(attempt)]:
            further[name] = found
    assert len(lines) == 30
    assert further == {
        "lenient: no quiet markers": ["quiet_window_missing"],
        "lenient: empty witness": ["witness_empty"],
        "lenient: idle beside sessions": ["idle_beside_sessions"],
    }


def test_01_an_acknowledgement_alone_is_not_durable(case):
    case.drop("D_VERIFIED")
    assert not case.attempt.evidence.durable_non_initial
    assert case.attempt.failures == [NOT_READY]


@pytest.mark.parametrize("snapshot", ["INITIAL", "true", True, "last", "anything", 0])
def test_02_an_offset_inside_a_snapshot_is_not_durable(case, snapshot):
    case["D_VERIFIED"]["D"] = place(snapshot=snapshot)
    assert not case.attempt.evidence.durable_non_initial
    assert case.attempt.failures == [NOT_READY]


def test_03_a_local_end_is_no_server_release(case):
    case.samples[-1]["idle"] = False
    assert case.attempt.evidence.local_release_confirmed
    assert not case.attempt.evidence.server_release_confirmed
    assert case.attempt.failures == ["release_unknown"]


def test_04_a_sample_that_is_only_an_error_spoils_the_release(case):
    case.samples.insert(1, {"error": "denied"})
    assert not case.attempt.evidence.server_release_confirmed
    assert case.attempt.failures == ["release_unknown"]


def test_05_a_witness_differs_in_the_last_digit(case):
    case["WITNESS"]["target"][1]["amount"] = "1.0001"
    evidence = case.attempt.evidence
    assert (evidence.witness_equal, evidence.witness_different_fields) == (False, 1)
    assert case.attempt.failures == ["missing_or_unequal_witness"]


@pytest.mark.parametrize(
    ("side", "row", "missing", "extra"),
    [("target", 5, [], ["5"]), ("source", 5, ["5"], []), ("target", 4, [], [])],
)
def test_05_a_witness_has_an_extra_missing_or_repeated_key(case, side, row, missing, extra):
    rows = case["WITNESS"][side]
    rows.append({**rows[-1], "id": str(row)})
    evidence = case.attempt.evidence
    assert (evidence.witness_missing_keys, evidence.witness_extra_keys) == (missing, extra)
    assert case.attempt.failures == ["missing_or_unequal_witness"]


def test_06_idle_before_the_local_end_is_no_release(case):
    case.samples[-1]["observed_ns"] = case["LOCAL_END"]["epoch_ns"]
    assert case.attempt.failures == []
    case.samples[-1]["observed_ns"] -= 1
    assert not case.attempt.evidence.server_release_confirmed
    assert case.attempt.failures == ["release_unknown"]


def test_07_a_stored_offset_alone_admits_nobody(case):
    case.drop("RAW_CALLBACK")
    assert case.attempt.evidence.durable_non_initial
    assert case.attempt.failures == [NOT_READY]


@pytest.mark.parametrize("kind", ["CLOSE_WAIT_UNKNOWN", "CLOSE_FAILED"])
def test_08_an_unknown_close_is_not_reusable_on_an_idle_server(case, kind):
    case.events.append({"kind": kind})
    assert case.attempt.evidence.server_release_confirmed
    assert not case.attempt.evidence.reusable_candidate


@pytest.mark.parametrize(("old", "new"), [("Uptime\t110", "Uptime\t1"), ("u\t1", "other\t1")])
@pytest.mark.parametrize("role", ["source", "state"])
def test_09_a_restart_or_another_server_is_no_release(case, role, old, new):
    server = case.samples[-1]["instances"][role]
    server["identity"] = server["identity"].replace(old, new)
    assert not case.attempt.evidence.server_release_confirmed
    assert case.attempt.failures == ["release_unknown"]


def test_10_a_record_after_the_quiet_window_does_not_count(case):
    case.move("ORIGINAL_RECORD", after="QUIET_END")
    assert not case.attempt.evidence.current_non_initial_callback
    assert case.attempt.failures == [NOT_READY]


@pytest.mark.parametrize("offset", [cursor(5), cursor(4.0), cursor(row=1), cursor(gtids="u:1")])
def test_11_an_offset_stored_elsewhere_admits_nobody(case, offset):
    case["RAW_CALLBACK"]["offset"] = offset
    assert not case.attempt.evidence.current_acknowledged_d
    assert case.attempt.failures == [NOT_READY]


def test_12_agreement_admits_whatever_the_offsets_timestamp(case):
    case["D_VERIFIED"]["D"] = place(ts_sec=7)
    assert case.attempt.evidence.admission_candidate


@pytest.mark.parametrize(
    "change",
    [
        lambda case: case.move("RAW_ACK_RETURNED", after="D_VERIFIED"),
        lambda case: case.move("RAW_CALLBACK", after="RAW_ACK_RETURNED"),
        lambda case: case["RAW_ACK_RETURNED"].update(id=1),
        lambda case: case["D_VERIFIED"].update(attempt="another"),
        lambda case: case["QUIET_OBSERVATION"].update(
            metrics=[{"attributes": {"SnapshotCompleted": "unreadable"}}]
        ),
    ],
)
def test_12_agreement_needs_its_order_one_attempt_and_a_signal(case, change):
    change(case)
    assert case.attempt.failures == [NOT_READY]


def test_13_a_close_that_returned_on_a_failed_engine_is_no_local_release(case):
    case["LOCAL_END"]["completionOutcome"] = "failed"
    assert not case.attempt.evidence.local_release_confirmed
    assert case.attempt.failures == ["release_unknown", "engine_failed"]


def test_13_a_thread_left_behind_is_no_local_release(case):
    case["LOCAL_END"]["threads"] = ["blc-keepalive"]
    assert case.attempt.failures == ["release_unknown"]


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("ORIGINAL_RECORD", {"partition": {"server": "x"}}),
        ("D_VERIFIED", {"offset_key": ["c", {"server": "x"}]}),
    ],
)
def test_14_another_partition_admits_nobody(case, kind, change):
    case[kind].update(change)
    assert case.attempt.evidence.current_acknowledged_d
    assert not case.attempt.evidence.unique_legal_partition_observed
    assert case.attempt.failures == [NOT_READY]


def test_15_an_unsuccessful_completion_is_engine_failed(case):
    case["ENGINE_COMPLETION"]["success"] = False
    assert case.attempt.failures == ["engine_failed"]


def test_16_a_required_witness_is_missing(case):
    case.drop("WITNESS")
    assert case.attempt.evidence.witness_equal is None
    assert case.attempt.failures == ["missing_or_unequal_witness"]


def test_17_a_capture_failure_is_capture_failed(case):
    case["QUIET_END"]["captureFailure"] = ""
    assert case.attempt.failures == ["capture_failed"]


@pytest.mark.parametrize(
    "change", [{"pid": 99}, {"parent_owned_and_alive": False}, {"exit_code": 1}]
)
def test_18_sockets_that_are_not_the_live_workers_map_nothing(case, change):
    case.samples[0]["worker_sockets"].update(change)
    owned = case.attempt.ownership
    assert (owned.dump_connections_observed, owned.dump_connections_mapped) == (["3"], [])
    assert not owned.dump_mapping_complete


def test_19_an_id_matched_on_the_source_does_not_map_the_owner_lock(case):
    case.samples[0]["instances"]["state"]["socket_mappings"][0]["worker_socket_match"] = False
    owned = case.attempt.ownership
    assert (owned.dump_mapping_complete, owned.owner_mapping_complete) == (True, False)


def test_the_workers_own_source_session_is_not_the_engines(case):
    assert case.attempt.ownership.source_jdbc_connections_mapped == ["2"]


def test_a_moved_binlog_is_quiet_source_changed(case):
    case["QUIET_END"]["sourceStatus"] = [{"File": "binlog.000001", "Position": "5"}]
    assert case.attempt.failures == ["quiet_source_changed"]


def test_the_sdk_link_follows_the_latest_record_before_the_acknowledgement(case):
    case.result["case"] = "sdk-first-heartbeat-1000"
    case["RAW_ACK_RETURNED"]["kind"] = "SDK_COMPONENT_ACK_RETURNED"
    case["D_VERIFIED"]["kind"] = "SDK_D_OBSERVED"
    assert case.attempt.failures == []
    later = {**case["ORIGINAL_RECORD"], "offset": cursor(snapshot="INITIAL")}
    case.events.insert(case.events.index(case["RAW_CALLBACK"]), later)
    assert case.attempt.failures == [NOT_READY]
