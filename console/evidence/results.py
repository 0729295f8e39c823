"""What `archive`, `report` and `diff` return. Every start-up imports this, so it stays light."""

from console.evidence.verdict import Verdict
from probes.records import Record


class Archived(Record):
    output: str
    verdict: Verdict
    """The worst of the bundles' verdicts."""
    files: tuple[str, ...]
    scan: str
    """What the credential scan covered, or that there was none."""
    notes: tuple[str, ...]


class Reported(Record):
    report: str
    verdict: Verdict


class Change(Record):
    """None on one side: only the other bundle has it."""

    name: str
    before: str | None
    after: str | None


class Timing(Record):
    name: str
    before_seconds: float | None
    after_seconds: float | None


class Side(Record):
    bundle: str
    verdict: Verdict
    intact: bool


class Difference(Record):
    before: Side
    after: Side
    candidate: tuple[Change, ...]
    sources: tuple[Change, ...] | None
    """Digests by file. None if the sources differ and a bundle does not list its own."""
    environment: tuple[Change, ...]
    options: tuple[Change, ...]
    verdicts: tuple[Change, ...]
    timings: tuple[Timing, ...]
    tests: tuple[Change, ...] = ()
    """Named `CASE: TEST`. Each side is the outcome, with a failure's message."""
    cells: tuple[Change, ...] = ()
    """Of a sweep's matrix."""
    heaps: tuple[Change, ...] = ()
    """Named like `CASE: peak heap`."""
    patch: str | None = None
    """Between the sources, if it was asked for."""
