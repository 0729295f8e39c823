"""result.json: every key that the batch runner writes, and labdeck's own."""

from typing import Any

import msgspec

from console.base.hashing import own_code_sha256
from console.runs.case import CaseRun
from console.suites.capture.attempt import Attempt, Result
from console.suites.capture.cases import OUTCOMES, Case
from console.suites.capture.driving.launcher import Launcher
from console.suites.capture.driving.namespaces import namespace_of
from console.suites.capture.measures import measures_of
from console.suites.capture.saved import Event, SavedSnapshot


def result_of(case: CaseRun, spec: Case, launcher: Launcher) -> dict[str, Any]:
    """What was run and how its process ended. A key is left out until it is known."""
    outcome, candidate = case.outcome, case.run.candidate
    worker, namespace = outcome.workers[0], namespace_of(case.run.id, spec.namespace)
    by_itself = not (worker.timed_out or (worker.cleanup or {}).get("term_sent"))
    result = {
        "version": 1,
        "case": case.name,
        "slot": outcome.slot,
        "schema": namespace.schema,
        "capture": namespace.capture,
        "heartbeat_ms": spec.heartbeat_ms,
        "witness": spec.witness,
        "keepalive_seconds": launcher.keepalive_seconds,
        "quiet_seconds": launcher.quiet_seconds(spec),
        "tls": spec.tls,
        "fault": spec.fault,
        "expected_outcome": spec.fault and msgspec.to_builtins(OUTCOMES[spec.fault]),
        "fault_ns": outcome.memo.get("fault_ns"),
        "source_sha256": candidate and candidate.recorded.source_sha256,
        "candidate_sha256": candidate and candidate.sha256,
        "runner_sha256": own_code_sha256(),
        "private_log": str(worker.raw_log),
        "started_ns": outcome.started_ns,
        "finished_ns": outcome.finished_ns,
        "pid": worker.pid,
        "exit_code": worker.exit_code if by_itself else None,
        "java_exit_ns": worker.exit_ns,
        "timed_out": worker.timed_out,
        "cleanup": worker.cleanup,
        "predicted_idle_ns": outcome.memo.get("predicted_idle_ns"),
        "error": outcome.error,
    }
    return {key: value for key, value in result.items() if value is not None}


def attempt_of(
    result: dict[str, Any], events: list[Event], samples: list[SavedSnapshot]
) -> Attempt:
    return Attempt(msgspec.convert(result, Result), events, samples)


def conclusions_of(attempt: Attempt) -> dict[str, Any]:
    """For people and scripts that read result.json. The judge works all of it out again."""
    released = {"after_idle": attempt.samples[-1]["idle"]} if attempt.samples else {}
    if attempt.is_init:
        return released
    return released | {
        "evidence": attempt.evidence,
        "expectation_failures": attempt.failures,
        "ownership": attempt.ownership,
        "measures": measures_of(attempt),
    }
