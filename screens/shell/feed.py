"""Following one origin: its newest snapshot, and a capped history for the graphs."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager

from console.base.errors import LabError, as_lab_error
from console.base.waiting import stopped
from console.watch.origins.origin import Origin
from console.watch.origins.replay import ReplayOrigin
from console.watch.snapshot import Snapshot
from screens.views.frame import HISTORY, Frame, next_frame


class Feed:
    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.player = origin if isinstance(origin, ReplayOrigin) else None
        self.frame: Frame | None = None
        self.failure: LabError | None = None
        """What ended the snapshots, or stopped a replay."""
        self.on_change: Callable[[], None] = lambda: None
        self._arrived = time.monotonic()
        self._reading: asyncio.Task[None] | None = None
        self._may_read = asyncio.Lock()

    async def follow(self) -> None:
        self.origin.focus(())  # Else the first sample would trace every session to its process.
        while True:
            async with self._may_read:
                reading = self._reading = asyncio.create_task(self._read())
            try:
                await asyncio.wait([reading])
            finally:
                await stopped(reading)
            if not reading.cancelled():
                return reading.result()

    @asynccontextmanager
    async def resting(self) -> AsyncIterator[None]:
        """Hold no connection to any server within the block."""
        async with self._may_read:
            if self._reading:
                await stopped(self._reading)
            yield

    async def _read(self) -> None:
        while True:
            try:
                async with aclosing(self.origin.snapshots()) as snapshots:
                    async for snapshot in snapshots:
                        self._take(snapshot)
                return
            except (LabError, OSError) as error:
                self.failure = as_lab_error(error)
                self.on_change()
                if not (self.player and self.player.playing):
                    return
                self.player.toggle()  # Pause before the damage; the operator can seek past it.

    def _take(self, snapshot: Snapshot) -> None:
        if self.player and not self.frame:
            for earlier in self.player.lead_up(HISTORY):
                self.frame = next_frame(self.frame, earlier)
        if self._late:
            self.break_history()
        if self.frame and self.frame.snapshot.taken_ns != snapshot.taken_ns:
            self.failure = None
        self.frame = next_frame(self.frame, snapshot)
        self._arrived = time.monotonic()
        self.on_change()

    def break_history(self) -> None:
        """Mark a gap in every graph: the next snapshot does not follow on from the last."""
        if self.frame:
            history = {key: (*series, None) for key, series in self.frame.history.items()}
            self.frame = self.frame._replace(history=history)

    @property
    def _late(self) -> bool:
        return not self.player and self.age > 2 * self.origin.interval_seconds + 3

    @property
    def age(self) -> float:
        return time.monotonic() - self._arrived

    @property
    def trouble(self) -> str | None:
        """Why the newest snapshot cannot be taken for the present."""
        if self.failure:
            return str(self.failure)
        return self.origin.trouble or ("no new snapshot has arrived" if self._late else None)
