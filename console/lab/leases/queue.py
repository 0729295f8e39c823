"""The first-come queue. A waiter locks its ticket, so a dead one leaves by itself."""

import math
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

from console.base.documents import read_or_none, write_state
from console.base.locks import is_locked, locked
from console.lab.pool import Pool
from probes.records import Record

_LAST_TRY_SECONDS = 2.0


class Ticket(Record):
    version: Literal[1]
    number: int
    """The order of arrival, which no change of the clock can upset."""
    owner: str
    slot: str | None
    since_ns: int
    reason: str = ""
    lapses: float | None = None
    """By the monotonic clock. A waiter that is suspended loses its place then."""

    @property
    def stands(self) -> bool:
        return self.lapses is None or time.monotonic() < self.lapses


def waiters(pool: Pool) -> list[Ticket]:
    tickets = (read_or_none(path, Ticket) for path in _ticket_files(pool) if is_locked(path))
    return sorted((it for it in tickets if it and it.stands), key=lambda ticket: ticket.number)


@contextmanager
def waiting(
    pool: Pool, owner: str, slot: str | None, reason: str, seconds: float
) -> Iterator[Ticket]:
    with ExitStack() as held:
        with pool.lock():
            for path in _ticket_files(pool):
                if not is_locked(path):
                    path.unlink(missing_ok=True)
            number = max((int(path.stem) for path in _ticket_files(pool)), default=0) + 1
            lapses = time.monotonic() + min(seconds, 1e9) + _LAST_TRY_SECONDS
            ticket = Ticket(1, number, owner, slot, time.time_ns(), reason, lapses)
            path = pool.state_folder / "queue" / f"{number}.json"
            write_state(path, ticket, durable=False)
            held.enter_context(locked(path))
            held.callback(path.unlink)
        yield ticket


def ahead_of(pool: Pool, ticket: Ticket | None) -> list[Ticket]:
    place = ticket.number if ticket and ticket.stands else math.inf
    return [it for it in waiters(pool) if it.number < place]


def spoken_for(pool: Pool, ticket: Ticket | None, free: Collection[str]) -> dict[str, Ticket]:
    """Which of these free slots go to people who came before `ticket` (or before a newcomer)."""
    given: dict[str, Ticket] = {}
    for waiter in ahead_of(pool, ticket):
        for slot in free:
            if slot not in given and waiter.slot in (None, slot):
                given[slot] = waiter
                break
    return given


def _ticket_files(pool: Pool) -> list[Path]:
    return [it for it in (pool.state_folder / "queue").glob("*.json") if it.stem.isdecimal()]
