"""What a view draws from: a snapshot, and a capped history for the graphs."""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from console.watch.snapshot import Snapshot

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
    yield ("moments",), snapshot.taken_ns / 1e9
    for worker in snapshot.workers:
        yield ("rss", worker.pid, worker.start), worker.rss
        yield ("cpu", worker.pid, worker.start), worker.cpu
        for jvm in worker.jvms:
            yield ("heap", worker.start, jvm.pid), jvm.heap_used
            yield ("survived", worker.start, jvm.pid), jvm.survived
            yield ("gc", worker.start, jvm.pid), jvm.gc_share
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
        ("transactions", [it.count_of("transactions", len(it.transactions)) for it in watched]),
    ):
        known = [value for value in values if value is not None]
        yield (total,), sum(known) if known else None
