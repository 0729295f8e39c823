"""Saved snapshots by position, whatever file they come from."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from console.watch.recording.events import events_between
from console.watch.snapshot import Snapshot


def is_moment(*moments_ns: int) -> bool:
    """Whether numbers from a file can be times, which clocks and floats must be able to hold."""
    return all(0 <= moment < 1 << 63 for moment in moments_ns)


class Tape(ABC):
    """At least one snapshot."""

    cut: str | None = None
    """Why it stops before its subject did."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def at(self, position: int) -> Snapshot: ...

    def around(self, moment_ns: int) -> range:
        """The positions worth searching for a moment."""
        return range(len(self))

    def may_be_eventful(self, position: int) -> bool:
        return True

    def __iter__(self) -> Iterator[Snapshot]:
        return map(self.at, range(len(self)))

    def position_at(self, moment_ns: int) -> int:
        """The snapshot that was on screen at a moment."""
        near = self.around(moment_ns)
        passed = bisect_right(near, moment_ns, key=lambda position: self.at(position).taken_ns)
        return near[max(0, passed - 1)]

    def next_event(self, position: int, direction: int) -> tuple[int, str] | None:
        """The nearest event after a position, or before it if `direction` is negative."""
        ahead = range(position + 1, len(self)) if direction > 0 else range(position - 1, 0, -1)
        for candidate in filter(self.may_be_eventful, ahead):
            if events := events_between(self.at(candidate - 1), self.at(candidate)):
                return candidate, "; ".join(events)
        return None


class ListTape(Tape):
    def __init__(self, snapshots: Sequence[Snapshot]) -> None:
        self._snapshots = snapshots

    def __len__(self) -> int:
        return len(self._snapshots)

    def at(self, position: int) -> Snapshot:
        return self._snapshots[position]
