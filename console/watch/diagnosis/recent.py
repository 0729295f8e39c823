"""What a rule may look at: this snapshot, and a bounded outline of those before it."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from console.watch.snapshot import Diagnosis, Snapshot

KEPT_SECONDS = 600
MAX_KEPT = 120


class Recent(NamedTuple):
    now: Snapshot
    past: tuple[Snapshot, ...] = ()
    """Outlines, oldest first. The last minute's are all there; older ones are thinned out."""

    def within(self, seconds: float) -> list[Snapshot]:
        """Oldest first, and `now` last."""
        start_ns = self.now.taken_ns - seconds * 1e9
        return [*(it for it in self.past if it.taken_ns >= start_ns), self.now]

    def followed_by(self, snapshot: Snapshot) -> "Recent":
        if snapshot.taken_ns <= self.now.taken_ns:
            return Recent(snapshot)  # The clock was set back, so no rate can be trusted.
        start_ns = snapshot.taken_ns - KEPT_SECONDS * 10**9
        past = [it for it in (*self.past, _outline(self.now)) if it.taken_ns >= start_ns]
        if len(past) > MAX_KEPT:
            crowded = min(
                range(1, MAX_KEPT // 2),
                key=lambda at: past[at + 1].taken_ns - past[at - 1].taken_ns,
            )
            del past[crowded]
        return Recent(snapshot, tuple(past))


Rule = Callable[[Recent], Iterable[Diagnosis]]


def _outline(snapshot: Snapshot) -> Snapshot:
    """Workers, diagnoses and each server's figures. Long lists would cost too much memory."""
    servers = tuple(replace(it, transactions=(), lock_waits=()) for it in snapshot.servers)
    return replace(snapshot, servers=servers, sessions=(), slots=(), runs=(), queue=())
