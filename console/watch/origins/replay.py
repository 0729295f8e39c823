"""Saved snapshots as an origin, with the controls of a player."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress
from pathlib import Path

from console.watch.origins.origin import Origin
from console.watch.snapshot import Snapshot

MIN_SPEED, MAX_SPEED = 0.25, 1024.0
_SHORTEST_WAIT_SECONDS = 0.1
_LONGEST_WAIT_SECONDS = 3.0


class ReplayOrigin(Origin):
    """Each control makes `snapshots()` yield. While paused it yields nothing, and is not stale."""

    def __init__(self, path: Path) -> None:
        from console.watch.recording.opening import open_tape  # Every console imports this class.

        self._tape = open_tape(path)
        self._changed = asyncio.Event()
        self.name = f"replay of {path.absolute().name}"
        self.bundle = path if path.is_dir() else None
        self.cut = self._tape.cut
        self.count = len(self._tape)
        self.end_ns = self._tape.at(self.count - 1).taken_ns
        self.position = 0
        self.current = self._tape.at(0)
        self.start_ns = self._clock_ns = self.current.taken_ns
        self.has_lab = bool(self.current.slots or self.current.runs or not self.current.servers)
        self.playing = self.count > 1
        self.speed = 1.0

    async def snapshots(self) -> AsyncGenerator[Snapshot]:
        while True:
            self._changed.clear()
            yield self.current
            while not self._changed.is_set():
                await self._play_on()

    def lead_up(self, count: int) -> Iterator[Snapshot]:
        """Those just before the current one, for the graphs of a replay that starts midway."""
        return map(self._tape.at, range(max(0, self.position - count), self.position))

    def toggle(self) -> None:
        """Pause or play. Playing from the end starts over."""
        self.playing = not self.playing
        self._go(0 if self.playing and self.position == self.count - 1 else self.position)

    def set_speed(self, speed: float) -> None:
        self.speed = min(max(speed, MIN_SPEED), MAX_SPEED)
        self._changed.set()

    def step(self, count: int) -> None:
        """Pause, and move by whole snapshots."""
        self.playing = False
        self._go(self.position + count)

    def seek(self, moment_ns: int) -> None:
        self._go(self._tape.position_at(moment_ns))

    def jump(self, direction: int) -> str | None:
        """Pause at the next (1) or previous (-1) event, and say what it is. None: there is none."""
        found = self._tape.next_event(self.position, direction)
        if found is None:
            return None
        self.step(found[0] - self.position)
        return found[1]

    def _go(self, position: int) -> None:
        position = min(max(position, 0), self.count - 1)
        self.current = self._tape.at(position)
        self.position, self._clock_ns = position, self.current.taken_ns
        self.playing = self.playing and position < self.count - 1
        self._changed.set()

    async def _play_on(self) -> None:
        if not self.playing:
            await self._changed.wait()
            return
        due_ns = self._tape.at(self.position + 1).taken_ns
        seconds = (due_ns - self._clock_ns) / 1e9 / self.speed
        wait = min(max(seconds, _SHORTEST_WAIT_SECONDS), _LONGEST_WAIT_SECONDS)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), wait)
        if self._changed.is_set():
            return
        # At high speed, skip snapshots rather than draw more than ten a second.
        if 0 <= seconds < wait:
            clock_ns = self._clock_ns + round(wait * self.speed * 1e9)
            ahead = self._tape.position_at(clock_ns)
            # Where the recorder's clock was set back, a search by time may land anywhere.
            if ahead > self.position and self._tape.at(ahead).taken_ns >= due_ns:
                self._go(ahead)
                self._clock_ns = clock_ns
                return
        self._go(self.position + 1)
