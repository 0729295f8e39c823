"""The first-come queue. A waiter locks its ticket, so a dead one leaves by itself."""

import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

from console.base.documents import read_state, write_state
from console.base.locks import is_locked, locked
from console.lab.pool import Pool
from probes.records import Record


class Ticket(Record):
    version: Literal[1]
    number: int
    """The order of arrival, which no change of the clock can upset."""
    owner: str
    slot: str | None
    since_ns: int
    reason: str = ""


def waiters(pool: Pool) -> list[Ticket]:
    tickets = (read_state(path, Ticket) for path in _ticket_files(pool) if is_locked(path))
    return sorted(filter(None, tickets), key=lambda ticket: ticket.number)


@contextmanager
def waiting(pool: Pool, owner: str, slot: str | None, reason: str) -> Iterator[Ticket]:
    with ExitStack() as held:
        with pool.lock():
            for path in _ticket_files(pool):
                if not is_locked(path):
                    path.unlink(missing_ok=True)
            number = max((ticket.number for ticket in waiters(pool)), default=0) + 1
            ticket = Ticket(1, number, owner, slot, time.time_ns(), reason)
            path = pool.state_folder / "queue" / f"{number}.json"
            write_state(path, ticket)
            held.enter_context(locked(path))
            held.callback(path.unlink)
        yield ticket


def spoken_for(pool: Pool, ticket: Ticket | None, free: Collection[str]) -> dict[str, Ticket]:
    """Which of these free slots go to people who came before `ticket` (or before a newcomer)."""
    given: dict[str, Ticket] = {}
    for waiter in waiters(pool):
        if ticket and waiter.number >= ticket.number:
            break
        for slot in free:
            if slot not in given and waiter.slot in (None, slot):
                given[slot] = waiter
                break
    return given


def _ticket_files(pool: Pool) -> list[Path]:
    return list((pool.state_folder / "queue").glob("[0-9]*.json"))
