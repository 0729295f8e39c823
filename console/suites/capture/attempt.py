"""One case as it was saved, whether labdeck ran it or the batch runner did."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from console.base.documents import read_json
from console.batch.bundles import RESOURCES_NAME, RESULT_NAME
from console.suites.capture import saved
from console.suites.capture.cases import Fault, Outcome, Tls, without_round
from console.suites.capture.ownership import Ownership, ownership_of
from console.suites.capture.verifier import Evidence, Expectation, evidence_of, expectation_failures
from probes.records import Record


class Result(Record):
    """The part of result.json that says what was run, and what its runner saw."""

    case: str
    heartbeat_ms: int
    witness: bool
    source_sha256: str = ""
    started_ns: int | None = None
    finished_ns: int | None = None
    exit_code: int | None = None
    evidence: dict[str, Any] | None = None
    expectation_failures: list[str] | None = None
    # The rest is labdeck's own.
    version: Literal[1] | None = None
    tls: Tls = "preferred"
    fault: Fault | None = None
    fault_ns: int | None = None
    expected_outcome: Outcome | None = None
    error: str | None = None
    timed_out: bool = False
    predicted_idle_ns: int | None = None


@dataclass(frozen=True)
class Attempt:
    result: Result
    events: list[saved.Event]
    samples: list[saved.SavedSnapshot]

    @property
    def is_init(self) -> bool:
        return without_round(self.result.case).endswith("-init")

    @property
    def expected(self) -> Expectation:
        result = self.result
        return Expectation(result.heartbeat_ms > 0, result.witness, result.case.startswith("sdk-"))

    @cached_property
    def evidence(self) -> Evidence:
        return evidence_of(self.events, self.samples)

    @cached_property
    def ownership(self) -> Ownership:
        return ownership_of(self.events, self.samples)

    @cached_property
    def failures(self) -> list[str]:
        return expectation_failures(self.events, self.evidence, self.expected)


def read_attempt(folder: Path) -> Attempt:
    return Attempt(
        read_json(folder / RESULT_NAME, Result),
        saved.read_events(folder / saved.EVENTS_FILE),
        saved.read_samples(folder / RESOURCES_NAME),
    )


def case_folders(bundle: Path) -> list[Path]:
    """Those that have a result, in the order in which they started."""
    folders = sorted(path.parent for path in bundle.glob(f"*/{RESULT_NAME}"))
    return sorted(folders, key=lambda it: read_json(it / RESULT_NAME, Result).started_ns or 0)
