"""labdeck's processes take turns at a slot's server, and note which sessions are theirs.

So none meets another in mid-login, which would look like a client, and together they never read
InnoDB's table of transactions so often that it stops being refreshed.
"""

import os
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from console.base.files import open_private, private_folder
from console.base.locks import try_lock
from console.base.slates import read_slate, write_slate
from console.base.waiting import Tries
from console.lab.pool import Role, Slot
from probes.host import processes, sockets
from probes.records import ProbeError, Record, ServerReading, Session

_REST_SECONDS = 0.11
_MOST_SESSIONS = 32
# A server has dropped an observer that was silent for this long.
_SOCKET_SECONDS = 8.0
_OWN_PROGRAMS = {"labdeck", "console.cli"}


class _Notes(Record):
    """Times are by the monotonic clock, which all processes share."""

    version: Literal[1]
    began: float = 0.0
    read: float = 0.0
    reader: int = 0
    sessions: tuple[tuple[int, int, float], ...] = ()
    """The id and client port of each of labdeck's latest sessions, and when it last read."""


def looks_folder(slot: Slot) -> Path | None:
    """Looking must not make the runtime root of a pool that has none."""
    folder = slot.state_folder
    return folder / "looks" if folder and folder.parent.is_dir() else None


class Turns:
    def __init__(self, slot: Slot, role: Role) -> None:
        folder = looks_folder(slot)
        self._path = folder / f"{slot.id}-{role}.turn" if folder else None
        self._port = slot.instance(role).port
        self._traced: dict[tuple[int, str], bool] = {}
        self._seen_gone: set[tuple[int, int, float]] = set()

    @asynccontextmanager
    async def taken(self, seconds: float) -> AsyncIterator[None]:
        """It goes ahead all the same after `seconds`, or past a holder that is stuck."""
        async with AsyncExitStack() as held:
            with suppress(OSError):
                if self._path:
                    private_folder(self._path.parent)
                    stream = held.enter_context(open_private(self._path))
                    if notes := await self._wait_for(stream.fileno(), seconds):
                        await self._rest(notes)
            yield

    async def _wait_for(self, descriptor: int, seconds: float) -> _Notes | None:
        async for _ in Tries(seconds, every=0.01):
            if try_lock(descriptor):
                self._save(notes := replace(self._notes(), began=time.monotonic()))
                return notes
            notes = self._notes()
            if notes.began > notes.read and time.monotonic() - notes.began > seconds / 2:
                break
        return None

    async def _rest(self, notes: _Notes) -> None:
        if notes.reader != os.getpid():
            async for _ in Tries(_REST_SECONDS, every=0.02):
                if not 0 <= time.monotonic() - notes.read < _REST_SECONDS:
                    break

    def note_reading(self, own: tuple[int, int] | None) -> None:
        """`own` is the id and port of the session that read."""
        notes, now = self._notes(), time.monotonic()
        sessions = [it for it in notes.sessions if it[:2] != own] + ([(*own, now)] if own else [])
        self._save(_Notes(1, notes.began, now, os.getpid(), tuple(sessions[-_MOST_SESSIONS:])))

    def own_sessions_are_gone(self) -> bool:
        """Whether the server has closed each of labdeck's connections. Raises ProbeError."""
        now, sessions = time.monotonic(), self._notes().sessions
        recent = {it for it in sessions if 0 <= now - it[2] < _SOCKET_SECONDS}
        if sockets.still_served(self._port, {port for _, port, _ in recent - self._seen_gone}):
            return False
        self._seen_gone = recent
        return True

    def own_ports(self) -> set[int]:
        now = time.monotonic()
        return {port for _, port, at in self._notes().sessions if 0 <= now - at < _SOCKET_SECONDS}

    def without_own(self, reading: ServerReading) -> tuple[Session, ...]:
        """Anyone can take an observer's lock, so that proves nothing until its process is seen."""
        sessions, lock_holders = reading.sessions, reading.observers
        if not (sessions or lock_holders):
            return ()
        # After a restart, a client can get both the id and the port that labdeck once had.
        started = reading.asked_at - reading.uptime_seconds - 1
        noted = {it[:2] for it in self._notes().sessions if started <= it[2] <= time.monotonic()}

        def is_noted(session: Session) -> bool:
            client = sockets.client_endpoint(session)
            return client is not None and (session.id, client[1]) in noted

        unproven = [it for it in lock_holders if not is_noted(it)]
        self._traced = {
            (it.id, it.host): self._traced.get((it.id, it.host)) or self._is_labdeck(it)
            for it in unproven
        }
        impostors = (it for it in unproven if not self._traced[it.id, it.host])
        return (*(it for it in sessions if not is_noted(it)), *impostors)

    def _is_labdeck(self, session: Session) -> bool:
        """Such as `top`, which knows nothing of slots."""
        with suppress(ProbeError):
            table = sockets.sockets_on([self._port])
            for pid in sockets.client_pids(table, [session], self._port).values():
                return any(Path(it).name in _OWN_PROGRAMS for it in processes.command_line(pid)[:4])
        return False

    def _notes(self) -> _Notes:
        return (self._path and read_slate(self._path, _Notes)) or _Notes(1)

    def _save(self, notes: _Notes) -> None:
        if self._path:
            write_slate(self._path, notes)
