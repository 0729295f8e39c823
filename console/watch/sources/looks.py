"""A watcher's latest look at a slot, which other watchers take in place of their own."""

import os
import time
from contextlib import suppress
from typing import Literal

from msgspec.structs import replace

from console.base.slates import read_slate, write_slate
from console.lab.pool import Slot
from console.lab.slots.idle import ServerCheck
from console.lab.slots.turns import looks_folder
from console.watch.snapshot import Reading
from probes.records import Record


class Look(Record):
    version: Literal[1]
    at: float
    """By the monotonic clock, which all processes share."""
    lease: str | None
    checks: tuple[ServerCheck, ...]
    shown: Reading
    by: int = 0
    interval_seconds: float = 1.0
    keeps_out: bool = False
    """The job asked to be observed from the outside."""

    def is_younger_than(self, seconds: float) -> bool:
        return 0 <= time.monotonic() - self.at < seconds


class SharedLooks:
    def __init__(self, slot: Slot) -> None:
        folder = looks_folder(slot)
        self._path = folder / f"{slot.id}.look" if folder else None
        self._latest: Look | None = None

    def of_another(self, lease: str | None) -> Look | None:
        look = self._latest = (self._path and read_slate(self._path, Look)) or self._latest
        return look if look and look.lease == lease and look.by != os.getpid() else None

    def offer(self, look: Look) -> None:
        if self._path:
            checks = tuple(map(_without_statements, look.checks))
            write_slate(self._path, replace(look, by=os.getpid(), checks=checks))

    def withdraw(self) -> None:
        if self._path and (look := read_slate(self._path, Look)) and look.by == os.getpid():
            with suppress(OSError):
                self._path.unlink()


def _without_statements(check: ServerCheck) -> ServerCheck:
    """Those that are shown have been redacted, and these have not."""
    if check.reading is None:
        return check
    sessions = tuple(replace(it, info=None, last_statement=None) for it in check.reading.sessions)
    return replace(
        check, reading=replace(check.reading, sessions=sessions, lock_waits=(), deadlock=None)
    )
