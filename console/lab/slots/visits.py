"""When labdeck was connected beside a job, for whoever wonders what that job counted."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from console.base.drafts import put_in_place
from console.base.files import open_private
from probes.records import Record

VISITS_NAME = "visits.jsonl"


class Visit(Record):
    version: Literal[1]
    server: str
    session: int | None
    from_ns: int
    to_ns: int


def note_visit(path: Path, visit: Visit, most_bytes: int | None = None) -> None:
    """Past `most_bytes`, the file becomes NAME.1."""
    with suppress(OSError):
        with open_private(path) as stream:
            stream.write(msgspec.json.encode(visit) + b"\n")
            size = stream.tell()
        if most_bytes and size > most_bytes:
            put_in_place(path, path.with_name(f"{path.name}.1"))
