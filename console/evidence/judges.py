"""What checking a bundle needs from the suites, and what it finds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

from console.evidence.verdict import CaseVerdict, Judge, Verdict
from probes.records import Record


class Judges(Protocol):
    def judge_of(self, suite: str) -> Judge:
        """Raise BadInput for a suite that is not installed."""

    def suite_of(self, folder: Path) -> str | None:
        """The suite in whose format a batch tool wrote this folder."""

    def summary_entries(self, suite: str, bundle: Path) -> Sequence[Mapping[str, Any]] | None:
        """A bundle's cases for the published summary, where the suite has a form of its own."""


class Verification(Record):
    verdict: Verdict
    bundle: str
    findings: tuple[str, ...]
    kind: Literal["labdeck", "batch", "published"]
    suite: str | None
    intact: bool
    """No file contradicts a digest."""
    cases: tuple[CaseVerdict, ...]
    uncovered: tuple[str, ...]
    """Files that no digest covers: a change to one may go unseen."""
