"""Following one origin: its newest snapshot, and a capped history for the graphs."""

import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import aclosing
from typing import NamedTuple

from console.base.errors import LabError, as_lab_error
from console.watch.origin import Origin
from console.watch.snapshot import Snapshot
from screens.player import Player

HISTORY = 240
"""Points kept for each graph."""

Series = tuple[float | None, ...]


class Frame(NamedTuple):
    """All that a view draws from. It never changes, so pausing is keeping one."""

    snapshot: Snapshot
    history: Mapping[Hashable, Series]

    def series(self, *key: Hashable) -> Series:
        return self.history.get(key, ())


def next_frame(before: Frame | None, snapshot: Snapshot) -> Frame:
    """What has gone takes its history with it, and going back in time starts afresh."""
    if before and before.snapshot.taken_ns == snapshot.taken_ns:
        return Frame(snapshot, before.history)
    onward = before is not None and before.snapshot.taken_ns < snapshot.taken_ns
    past = before.history if before and onward else {}
    return Frame(
        snapshot,
        {key: (*past.get(key, ())[1 - HISTORY :], value) for key, value in _readings(snapshot)},
    )


def _readings(snapshot: Snapshot) -> Iterator[tuple[Hashable, float | None]]:
    for worker in snapshot.workers:
        yield ("rss", worker.pid, worker.start), worker.rss
        yield ("cpu", worker.pid, worker.start), worker.cpu
    for work in snapshot.rule_work:
        yield ("rule", work.id), work.rss
    watched = [server for server in snapshot.servers if server.state == "watched"]
    for server in snapshot.servers:
        fresh = server.state == "watched"
        yield ("queries", server.name), server.queries_per_second if fresh else None
    for total, values in (
        ("queries", [server.queries_per_second for server in watched]),
        ("connected", [server.connected for server in watched]),
        ("running", [server.running for server in watched]),
        ("transactions", [len(server.transactions) for server in watched]),
    ):
        known = [value for value in values if value is not None]
        yield (total,), sum(known) if known else None


class Feed:
    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.player = origin if isinstance(origin, Player) else None
        self.frame: Frame | None = None
        self.failure: LabError | None = None
        """What ended the snapshots, or stopped a replay."""
        self.on_change: Callable[[], None] = lambda: None
        self._arrived = time.monotonic()

    async def follow(self) -> None:
        self.origin.focus(())  # Else the first sample would trace every session to its process.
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
