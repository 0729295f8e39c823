"""What checking a bundle needs from the suites, and what it finds."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

from console.evidence.verdict import CaseVerdict, Judgement, Verdict
from probes.records import Record


class Judged(Protocol):
    """The part of a suite that reads bundles."""

    def judge(self, bundle: Path, /) -> Judgement: ...
    def summary_entries(self, bundle: Path, /) -> Sequence[Mapping[str, Any]] | None: ...


Judges = Callable[[str], Judged]
"""From a suite's name. It raises BadInput for one that is not installed."""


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
