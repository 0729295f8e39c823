"""What a rule may look at: this snapshot, and a bounded outline of those before it."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from console.watch.snapshot import Diagnosis, ServerStatus, Snapshot

KEPT_SECONDS = 600
MAX_KEPT = 120
_WAITS_KEPT = 20


class Recent(NamedTuple):
    now: Snapshot
    past: tuple[Snapshot, ...] = ()
    """Outlines, oldest first. The last minute's are all there; older ones are thinned out."""

    def within(self, seconds: float) -> list[Snapshot]:
        """Oldest first, and `now` last."""
        start_ns = self.now.taken_ns - seconds * 1e9
        return [*(it for it in self.past if it.taken_ns >= start_ns), self.now]

    def of(self, server: str, seconds: float) -> list[ServerStatus]:
        return [it for each in self.within(seconds) for it in each.servers if it.name == server]

    def by_server(self, seconds: float) -> dict[str, list[ServerStatus]]:
        """`of` for every server, in one pass."""
        found: dict[str, list[ServerStatus]] = defaultdict(list)
        for snapshot in self.within(seconds):
            for server in snapshot.servers:
                found[server.name].append(server)
        return found

    def told(self, kind: str, server: str) -> list[Diagnosis]:
        """What the last snapshot said."""
        last = self.past[-1].diagnoses if self.past else ()
        return [it for it in last if (it.kind, it.server) == (kind, server)]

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
    """Workers, diagnoses, lent slots and each server's figures. Long lists cost too much memory."""
    servers = tuple(
        replace(
            it,
            transactions=(),
            lock_waits=tuple(heapq.nlargest(_WAITS_KEPT, it.lock_waits, lambda it: it.seconds)),
            statements=(),
        )
        for it in snapshot.servers
    )
    lent = tuple(it for it in snapshot.slots if it.lease and it.lease.lent)
    return replace(snapshot, servers=servers, sessions=(), slots=lent, runs=(), queue=())
