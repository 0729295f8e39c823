"""What a run will do, as its suite planned it."""

import re
from pathlib import Path
from typing import Literal

from console.watch.snapshot import Cell
from probes.records import Engine, Record

Observe = Literal["inside", "outside"]
MAX_CASE_ID_BYTES = 150


def case_id_fault(name: str) -> str | None:
    """Why a name that a user gave cannot be a case's, and so its folder's."""
    if not re.fullmatch(r"[\w-]+", name):
        return "a case id is letters, digits, - and _"
    is_long = len(name.encode()) > MAX_CASE_ID_BYTES
    return f"a case id is at most {MAX_CASE_ID_BYTES} bytes" if is_long else None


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
    max_free_slots: int | None = None
    """A lower limit, on slots that the caller neither named nor holds."""
