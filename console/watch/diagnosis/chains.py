"""A server's lock waits as trees, each from the holder that waits for nobody."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from probes.looks import a_cycle
from probes.records import LockWait


class Link(NamedTuple):
    depth: int
    wait: LockWait


class Chain(NamedTuple):
    root: int | None
    """As `LockWait.blocking`."""
    links: list[Link]
    """Everybody behind the root, once, each after the one that it waits for."""
    is_circle: bool = False
    """The root waits too, for one of these."""

    @property
    def first(self) -> LockWait:
        """The longest wait for the root itself."""
        return self.links[0].wait


def chains(waits: Sequence[LockWait]) -> list[Chain]:
    """The one that blocks most comes first."""
    behind: dict[int | None, list[LockWait]] = defaultdict(list)
    for wait in sorted(waits, key=lambda it: (-int(it.seconds), it.waiting)):
        behind[wait.blocking].append(wait)
    waiting = {it.waiting for it in waits}
    found = [Chain(root, list(_links(root, behind))) for root in behind if root not in waiting]
    reached = {link.wait.waiting for chain in found for link in chain.links}
    while circle := a_cycle(it for it in waits if it.waiting not in reached):
        found.append(Chain(min(circle), list(_links(min(circle), behind)), is_circle=True))
        reached |= {*circle, *(link.wait.waiting for link in found[-1].links)}
    return sorted((it for it in found if it.links), key=lambda it: (-len(it.links), it.root or 0))


def _links(root: int | None, behind: dict[int | None, list[LockWait]]) -> Iterator[Link]:
    seen = {root}

    def next_behind(session: int | None, depth: int) -> list[Link]:
        new = {it.waiting: it for it in behind.get(session, ()) if it.waiting not in seen}
        seen.update(new)
        return [Link(depth, it) for it in reversed(new.values())]

    pending = next_behind(root, 1)
    while pending:
        yield (link := pending.pop())
        pending += next_behind(link.wait.waiting, link.depth + 1)
