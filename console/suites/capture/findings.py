"""All that can be said against a case: the batch verifier's failures, and what it lets by."""

from collections.abc import Iterable, Iterator

import msgspec

from console.evidence.verdict import Verdict, worst
from console.lab.pool import ROLES
from console.suites.capture.attempt import Attempt
from console.suites.capture.saved import first, instance
from console.suites.capture.verifier import differing_fields
from probes.records import Record

WITNESS_FIELDS = 24
WITNESS_CHANGED_FIELDS = 5


class Finding(Record):
    name: str
    why: str
    verdict: Verdict

    def __str__(self) -> str:
        return f"{self.name} ({self.why})"


def _failure(name: str, why: str) -> Finding:
    return Finding(name, why, "fail")


def _gap(name: str, why: str) -> Finding:
    return Finding(name, why, "evidence_incomplete")


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    return worst(["pass", *(finding.verdict for finding in findings)])


def findings_of(attempt: Attempt) -> list[Finding]:
    if attempt.is_init:
        return [*_of_the_process(attempt), *_of_an_init(attempt)]
    named = (_explained(name, attempt) for name in attempt.failures)
    found = [
        *named,
        *_of_the_process(attempt),
        *further_findings(attempt),
        *_of_the_record(attempt),
    ]
    if attempt.result.version:
        found += (*_of_ownership(attempt), *_of_the_witness(attempt), *_of_an_extra(attempt))
    return _beyond_the_expected(attempt, found)


def _beyond_the_expected(attempt: Attempt, found: list[Finding]) -> list[Finding]:
    """A fault's own findings are its point. The lack of one is what fails its case."""
    expected, names = attempt.result.expected_outcome, {it.name for it in found}
    if expected is None or names & {"fault_not_injected", "run_error", "worker_interrupted"}:
        return found
    others = [it for it in found if it.name not in (*expected.must_find, *expected.may_find)]
    if lacking := [name for name in expected.must_find if name not in names]:
        why = f"its fault, {attempt.result.fault}, should have led to {' and '.join(lacking)}"
        others.append(_failure("outcome_differs", why))
    return others


def further_findings(attempt: Attempt) -> Iterator[Finding]:
    """What the batch verifier wrongly passes."""
    events = attempt.events
    if not first(events, "BEFORE_START"):
        yield _gap("start_not_observed", "the worker never said who it is")
    start, end = first(events, "QUIET_SOURCE_START"), first(events, "QUIET_END")
    saved = start.get("rows"), start.get("status"), end.get("sourceRows"), end.get("sourceStatus")
    if not any(saved[::2]) or not any(saved[1::2]):
        yield _gap("quiet_window_missing", "neither end holds the source's rows and position")
    witness = first(events, "WITNESS")
    if witness and not witness.get("source"):
        yield _gap("witness_empty", "it compared no rows")
    if any(
        (instance(sample, role).get(listing) or "").strip()
        for sample in attempt.samples
        if sample.get("idle") is True
        for role in ROLES
        for listing in ("sessions", "transactions")
    ):
        yield _failure("idle_beside_sessions", "a sample says idle, and lists who is there")


def _explained(name: str, attempt: Attempt) -> Finding:
    """A failure name fails the case where it rests on an observation, not on the lack of one."""
    events, evidence = attempt.events, attempt.evidence
    window_ended = bool(first(events, "QUIET_END"))
    match name:
        case "missing_current_attempt_admission_evidence" if window_ended:
            return _failure(name, "signal, callback, acknowledgement and offset never agreed")
        case "missing_current_attempt_admission_evidence":
            return _gap(name, "the quiet window was cut short")
        case "missing_or_unequal_witness" if evidence.witness_equal is None:
            return _gap(name, "there is no witness")
        case "missing_or_unequal_witness":
            return _failure(
                name,
                f"different fields: {evidence.witness_different_fields}, missing keys: "
                f"{len(evidence.witness_missing_keys)}, extra: {len(evidence.witness_extra_keys)}",
            )
        case "release_unknown":
            return _gap(name, _why_release_is_unknown(attempt))
        case "capture_failed":
            return _failure(name, "the worker could not handle a batch")
        case "engine_failed":
            kind = first(events, "ENGINE_COMPLETION").get("errorKind")
            return _failure(name, f"the engine ended with {kind or 'a failure'}")
        case "quiet_source_changed" if window_ended and first(events, "QUIET_SOURCE_START"):
            return _failure(name, "the source was written during the quiet window")
    return _gap(name, "only one end of the quiet window was saved")


def _why_release_is_unknown(attempt: Attempt) -> str:
    evidence = attempt.evidence
    here = "ended here" if evidence.local_release_confirmed else "not seen to end here"
    if not attempt.samples:
        return f"{here}; no sample of the servers was saved"
    if not evidence.observed_instance_context_consistent:
        return f"{here}; a server restarted, changed or could not be read"
    latest = attempt.samples[-1]
    if latest.get("idle") is True:
        early = evidence.local_end and not evidence.server_release_confirmed
        return f"{here}; the servers were {'last seen before that' if early else 'seen idle'}"
    reasons = (instance(latest, role).get("unknown") for role in ROLES)
    return f"{here}; server unknown: {next(filter(None, reasons), 'it was never seen idle')}"


def _of_the_process(attempt: Attempt) -> Iterator[Finding]:
    code = attempt.result.exit_code
    if attempt.result.error:
        yield _gap("run_error", attempt.result.error)
    if attempt.result.timed_out:
        yield _failure("worker_timed_out", "it was still running at the case's time limit")
    elif code is None:
        yield _gap("worker_interrupted", "it was not seen to exit by itself")
    elif code < 0:
        yield _failure("worker_killed", f"by signal {-code}")
    elif code:
        said = first(attempt.events, "WORKER_REFUSED", "WORKER_FAILED").get("reason")
        reason = str(said).partition("\n")[0] if said else "see its worker.log"
        yield _failure("worker_failed", f"exit code {code}: {reason}")


def _of_an_init(attempt: Attempt) -> Iterator[Finding]:
    if not first(attempt.events, "INITIALIZED"):
        yield _gap("not_initialized", "the worker never said that its fixture is made")
    if not (attempt.samples and attempt.samples[-1].get("idle") is True):
        yield _gap("release_unknown", "the servers were not seen idle afterwards")


def _of_the_record(attempt: Attempt) -> Iterator[Finding]:
    """A batch runner's bundle has no digests, so its files are held against each other."""
    result = attempt.result
    evidence_agrees = result.evidence in (None, msgspec.to_builtins(attempt.evidence))
    if not evidence_agrees or result.expectation_failures not in (None, attempt.failures):
        yield _gap("result_differs", "result.json is not what the events and resources give")


def _of_ownership(attempt: Attempt) -> Iterator[Finding]:
    owned = attempt.ownership
    tied = {
        "the dump": owned.dump_mapping_complete,
        "the source JDBC session": bool(owned.source_jdbc_connections_mapped),
        "the owner lock": owned.owner_mapping_complete or attempt.expected.sdk_only,
    }
    if loose := [what for what, is_tied in tied.items() if not is_tied]:
        yield _gap("ownership_unproven", f"not tied to the worker's sockets: {', '.join(loose)}")


def _of_the_witness(attempt: Attempt) -> Iterator[Finding]:
    """Source and sink start out equal, so equality alone proves nothing."""
    if rows := first(attempt.events, "WITNESS").get("source"):
        fields = sum(map(len, rows))
        changed = differing_fields(first(attempt.events, "QUIET_END").get("sourceRows", []), rows)
        if (fields, changed) != (WITNESS_FIELDS, WITNESS_CHANGED_FIELDS):
            yield _gap(
                "witness_incomplete",
                f"it changed {changed} fields and compared {fields}, "
                f"not {WITNESS_CHANGED_FIELDS} and {WITNESS_FIELDS}",
            )


def _of_an_extra(attempt: Attempt) -> Iterator[Finding]:
    """An extra case whose condition never came about must not pass as an ordinary one."""
    result = attempt.result
    if result.fault and not (result.fault_ns or first(attempt.events, "TEST_CLOSE_HELD")):
        yield _gap("fault_not_injected", f"the case ended before its fault, {result.fault}")
    if result.tls != "preferred":
        handshakes = first(attempt.events, "BINLOG_CONNECTED").get("tlsHandshakes")
        if handshakes is None:
            yield _gap("tls_not_observed", "the worker did not report the server's TLS handshakes")
        elif (handshakes > 0) != (result.tls == "required"):
            yield _failure("tls_differs", f"{handshakes} TLS handshakes with TLS {result.tls}")
