"""Every kind of wait for a lock, with how long it has lasted and what its holder last did."""

import time
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from probes.looks import only_table_in, text
from probes.mysql import queries as sql
from probes.mysql.asking import Asker
from probes.mysql.connection import StatementFailed
from probes.mysql.metadata_locks import MetadataLocks, awaited_lock
from probes.mysql.row_locks import READER, RowLocks
from probes.mysql.transactions import Open
from probes.records import LockWait, Session

_MOST_LOOKED_UP = 20
_PICOSECONDS = 1e12


class Waits:
    """Asks only while somebody waits: the tables of locks are costly to read."""

    def __init__(self, *, is_mariadb: bool, has_performance_schema: bool) -> None:
        self._rows = RowLocks(is_mariadb=is_mariadb, has_performance_schema=has_performance_schema)
        self._metadata = MetadataLocks(has_performance_schema=has_performance_schema)
        self._keeps_statements = has_performance_schema
        self._fresh_at = 0.0
        # MySQL's list counts ticks of the clock, so its 1 may be a millisecond.
        self._overcount = 0 if is_mariadb else 1

    async def read(
        self,
        asker: Asker,
        sessions: dict[int, Session],
        transactions: Sequence[Open],
        prepared: Sequence[str],
        *,
        is_fresh: bool,
    ) -> tuple[LockWait, ...]:
        """Gives idle holders in `sessions` their last statements."""
        waiters = {
            it.id: what for it in sessions.values() if it.state and (what := awaited_lock(it.state))
        }
        await self._rows.read(asker, transactions, is_fresh=is_fresh)
        has_readers = self._rows.needs_table_users()
        if waiters or has_readers:
            await self._metadata.read(asker)
        users = self._metadata.table_users() if has_readers else {}
        waits = [it for it in self._rows.waits(transactions, users) if _is_at_work(it, sessions)]
        if is_fresh:
            self._fresh_at = time.monotonic()
        else:  # The statement that waited may have ended since, and another begun.
            age = asker.look.began - self._fresh_at
            waits = [it for it in waits if sessions[it.waiting].seconds + 1 >= age]
        if has_readers and any(it.blocking is None for it in waits):
            asker.look.gap("lock waits", _among_readers(transactions))
        if waiters:
            waits += self._metadata.waits(waiters, sessions)
            if self._metadata.gap:
                asker.look.gap("lock waits", self._metadata.gap)
        running = await self._look_up(asker, waits, sessions) if waits else {}
        listed = {
            it.waiting: max(0, sessions[it.waiting].seconds - self._overcount) for it in waits
        }
        running = listed | running
        return tuple(_completed(it, sessions[it.waiting], running, prepared) for it in waits)

    async def _look_up(
        self, asker: Asker, waits: list[LockWait], sessions: dict[int, Session]
    ) -> dict[int, float]:
        """For how long new waiters' statements have run, finer than the list says."""
        holders = [sessions[it] for it in {w.blocking for w in waits} if it in sessions]
        idle = [it.id for it in holders if it.is_idle][:_MOST_LOOKED_UP]
        waiters = sorted({w.waiting for w in waits}, key=lambda it: -sessions[it].seconds)
        young = [it for it in waiters if 1 <= sessions[it].seconds <= 2][:_MOST_LOOKED_UP]
        pace = asker.look.pace
        if not (self._keeps_statements and (idle or young) and pace.is_due("last statements")):
            return {}
        answer = await asker.one("last", sql.last_statements(idle + young))
        pace.took("last statements", asker.seconds["last"])
        running = {}
        for number, statement, picoseconds in () if isinstance(answer, StatementFailed) else answer:
            if number in idle and statement:
                sessions[number] = replace(sessions[number], last_statement=text(statement))
            elif picoseconds:
                running[number] = min(picoseconds / _PICOSECONDS, sessions[number].seconds + 1)
        return running


def _is_at_work(wait: LockWait, sessions: dict[int, Session]) -> bool:
    """The list of transactions may be older or newer than that of sessions."""
    return wait.waiting in sessions and not sessions[wait.waiting].is_idle


def _among_readers(transactions: Sequence[Open]) -> str:
    readers = [it.shown.session for it in transactions if it.shown.id == READER and it.locks]
    return (
        "MariaDB does not say which read-only transaction holds a shared row lock: it is among "
        f"sessions {', '.join(map(str, sorted(filter(None, readers))[:_MOST_LOOKED_UP]))}"
    )


def _completed(
    wait: LockWait, waiter: Session, running: Mapping[int, float], prepared: Sequence[str]
) -> LockWait:
    seconds = running[waiter.id]
    if wait.seconds:
        # An applier's time is that of the event which it applies.
        seconds = max(wait.seconds - 1, 0 if waiter.own_thread else min(seconds, wait.seconds))
    is_of_table = wait.what in ("row lock", "table lock", "metadata lock")
    return replace(
        wait,
        blocking=None if wait.blocking == 0 and not prepared else wait.blocking,
        on=wait.on or (only_table_in(waiter.info) if is_of_table else None),
        seconds=round(seconds, 1),
        prepared=prepared[0] if wait.blocking == 0 and len(prepared) == 1 else None,
    )
