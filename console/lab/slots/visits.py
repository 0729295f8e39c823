"""When labdeck was connected beside a job, for whoever wonders what that job counted."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from console.base.files import append
from probes.records import Record

VISITS_NAME = "visits.jsonl"


class Visit(Record):
    version: Literal[1]
    server: str
    session: int | None
    from_ns: int
    to_ns: int


def note_visit(path: Path, visit: Visit, most_bytes: int | None = None) -> None:
    with suppress(OSError):
        append(path, msgspec.json.encode(visit) + b"\n", most_bytes=most_bytes)
