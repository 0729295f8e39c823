"""What happened in the lab: one JSON line an event, read from the newest back."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from console.base.files import open_private, private_folder
from console.base.redaction import SECRETS
from console.lab.actions import query
from console.lab.context import Lab
from console.lab.lease_files import Lease
from probes.records import Record

_BLOCK_BYTES = 1 << 16
MAX_DETAIL_LENGTH = 2000


class Event(Record):
    version: Literal[1]
    at_ns: int
    kind: str
    by: str
    """Who did it."""
    detail: str = ""
    slot: str | None = None
    lease: str | None = None
    owner: str | None = None
    """Whose lease or run it concerns."""
    run: str | None = None


class HistoryPage(Record):
    events: tuple[Event, ...]
    """Newest first."""
    before: int | None
    """Pass this to get the next, older page. None at the start of history."""


def record(
    lab: Lab,
    kind: str,
    detail: str = "",
    *,
    lease: Lease | None = None,
    slot: str | None = None,
    run: str | None = None,
    owner: str | None = None,
) -> None:
    """A full disk costs the line. It must not keep a run from stopping, or fail what is done."""
    if lease:
        slot, owner, run = lease.slot, lease.owner, run or lease.note.run
    detail = SECRETS.text(detail)[:MAX_DETAIL_LENGTH]
    event = Event(
        1, time.time_ns(), kind, lab.owner, detail, slot, lease.id if lease else None, owner, run
    )
    path = _path(lab)
    with suppress(OSError), open_private(private_folder(path.parent) / path.name) as stream:
        # The newline comes first, so a line torn by a kill or a full disk spoils only itself.
        stream.write(b"\n" + msgspec.json.encode(event))


@query
async def read_history(
    lab: Lab,
    *,
    limit: int = 100,
    before: int | None = None,
    slot: str | None = None,
    since_ns: int | None = None,
) -> HistoryPage:
    events: list[Event] = []
    for offset, line in _lines_backwards(_path(lab), before):
        try:
            event = msgspec.json.decode(line, type=Event)
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue
        if since_ns is not None and event.at_ns < since_ns:
            break
        if slot in (None, event.slot):
            events.append(event)
        if len(events) >= limit:
            return HistoryPage(tuple(events), offset if offset > 1 else None)
    return HistoryPage(tuple(events), None)


def _path(lab: Lab) -> Path:
    return lab.pool.state_folder / "history.jsonl"


def _lines_backwards(path: Path, before: int | None) -> Iterator[tuple[int, bytes]]:
    if not path.exists():
        return
    with path.open("rb") as stream:
        position = stream.seek(0, os.SEEK_END) if before is None else before
        rest = b""
        while position > 0:
            size = min(_BLOCK_BYTES, position)
            position = stream.seek(position - size)
            block = stream.read(size) + rest
            end = position + len(block)
            rest, *lines = block.split(b"\n")
            for line in reversed(lines):
                yield end - len(line), line
                end -= len(line) + 1
        yield 0, rest
