"""What happened in the lab: one JSON line an event, read from the newest back."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, Protocol

import msgspec

from console.base.files import PRIVATE, append, private_folder, publish
from console.base.redaction import SECRETS
from console.lab.actions.registry import query
from console.lab.context import Lab
from probes.records import Record

_BLOCK_BYTES = _RESERVE_BYTES = 1 << 16
MAX_DETAIL_LENGTH = 2000


EventKind = Literal[
    "acquired", "renewed", "released", "release forced", "draining", "expired", "abandoned",
    "taken over", "quarantined", "cleared", "server started", "server stopped", "server killed",
    "binlogs archived", "run started", "stop asked", "run ended", "demo cut short",
    "checkpoint saved", "checkpoint removed", "reset", "server mended", "pruned", "threads dumped",
    "session killed",
]  # fmt: skip


class Leased(Protocol):
    """What an event keeps of a lease."""

    @property
    def id(self) -> str: ...
    @property
    def slot(self) -> str: ...
    @property
    def owner(self) -> str: ...
    @property
    def run(self) -> str | None: ...


class Event(Record):
    version: Literal[1]
    at_ns: int
    kind: EventKind
    by: str
    """Who did it."""
    detail: str = ""
    slot: str | None = None
    lease: str | None = None
    owner: str | None = None
    """Whose lease or run it concerns."""
    run: str | None = None
    suite: str | None = None
    verdict: str | None = None
    job: str | None = None
    """The case of that run which asked for it."""


class HistoryPage(Record):
    events: tuple[Event, ...]
    """Newest first."""
    before: int | None
    """Pass this to get the next, older page. None at the start of history."""


def record(
    lab: Lab,
    kind: EventKind,
    detail: str = "",
    *,
    lease: Leased | None = None,
    slot: str | None = None,
    run: str | None = None,
    owner: str | None = None,
    suite: str | None = None,
    verdict: str | None = None,
    job: str | None = None,
) -> None:
    """On a full disk it takes room kept for this. It never fails what is done, such as a stop."""
    if lease:
        slot, owner, run = lease.slot, lease.owner, run or lease.run
    detail = SECRETS.text(detail)[:MAX_DETAIL_LENGTH]
    about = (slot, lease.id if lease else None, owner, run, suite, verdict, job)
    event = Event(1, time.time_ns(), kind, lab.owner, detail, *about)
    # The newline comes first, so a line torn by a kill or a full disk spoils only itself.
    line, path = b"\n" + msgspec.json.encode(event), _path(lab)
    reserve = path.with_suffix(".reserve")
    try:
        try:
            _append(path, line)
        except OSError:
            reserve.unlink()
            _append(path, line)
        else:
            with suppress(OSError):
                if not reserve.exists():
                    publish(reserve, os.urandom(_RESERVE_BYTES), PRIVATE)  # Zeros may compress.
    except OSError:
        with suppress(OSError):
            lab.progress(f"{path} cannot be written, so it lacks this: {kind} {detail}".strip())


def _append(path: Path, line: bytes) -> None:
    append(private_folder(path.parent) / path.name, line, durable=True)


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


async def events_since(lab: Lab, since_ns: int, slot: str | None = None) -> list[Event]:
    """All of them, oldest first."""
    page = await read_history(lab, limit=sys.maxsize, slot=slot, since_ns=since_ns)
    return list(reversed(page.events))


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
