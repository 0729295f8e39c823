"""A server outside the pool, as a source of snapshots."""

import asyncio
import time
from collections.abc import Sequence
from typing import Protocol

from console.config import Watch
from console.watch.readings import ServerTracker
from console.watch.snapshot import Part
from probes.records import Address, ProbeError, ServerReading, Unreachable

_LONGEST_PAUSE_SECONDS = 8.0


class ServerObserver(Protocol):
    """The shape of the MySQL and PostgreSQL observers."""

    name: str
    address: Address

    async def read(self, named_locks: Sequence[str] = ()) -> ServerReading: ...

    async def close(self) -> None: ...


class ServerSource:
    """Stays connected, and after a failure tries again less and less often."""

    def __init__(
        self, observer: ServerObserver, settings: Watch, *, tunnelled: bool = False
    ) -> None:
        address = observer.address
        self.name = observer.name
        self._observer = observer
        self._settings = settings
        self._tracker = ServerTracker(
            observer.name,
            address.unix_socket or f"{address.host}:{address.port}",
            local=address.is_local and not tunnelled,
        )
        self._failure: Part | None = None
        self._pause = 0.0
        self._next_try = 0.0

    async def read(self) -> Part:
        if self._failure and time.monotonic() < self._next_try:
            return self._failure
        deadline = self._settings.deadline_seconds
        try:
            async with asyncio.timeout(deadline):
                reading = await self._observer.read(self._settings.named_locks)
        except TimeoutError:
            self._failure = self._tracker.lost("unknown", f"no answer within {deadline:g} s")
        except Unreachable as error:
            self._failure = self._tracker.lost("down", str(error))
        except ProbeError as error:
            self._failure = self._tracker.lost("unknown", str(error))
        else:
            self._failure, self._pause = None, 0.0
            return self._tracker.seen(reading)
        self._next_try = time.monotonic() + self._pause
        self._pause = min(2 * self._pause + 0.5, _LONGEST_PAUSE_SECONDS)
        return self._failure

    async def close(self) -> None:
        await self._observer.close()
