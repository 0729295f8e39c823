"""What a run will do, as its suite planned it."""

from pathlib import Path
from typing import Literal

from console.watch.snapshot import Cell
from probes.records import Engine, Record

Observe = Literal["inside", "outside"]


class PlannedCase(Record):
    name: str
    folder: str = "{name}"
    """Its folder in the bundle. `{name}` and `{slot}` are filled in."""
    lane: int | None = None
    """Cases of one lane run in order on one slot. None deals the cases out to the slots in turn."""
    steps: tuple[str, ...] = ()
    """Parts that share this case's workers, and are shown in its place."""
    observe: Observe = "inside"
    """`outside`: while it runs, labdeck makes no connection to its servers."""
    cell: Cell | None = None


class Plan(Record):
    cases: tuple[PlannedCase, ...]
    max_slots: int
    """0 for a suite that needs none. With fewer slots at hand, lanes share them in order."""
    candidate: Path | None = None
    engine: Engine | None = None
    """Refuse to start on any other kind of server."""
    name: str = ""
    """For a run that was given none."""
