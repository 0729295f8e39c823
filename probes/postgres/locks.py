"""Who blocks whom on PostgreSQL, from one plain read of its locks.

pg_blocking_pids() would take the whole lock manager once for each waiter.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from probes.looks import MAX_ROWS, only_table_in, text
from probes.records import LockWait, Session

_MODES = (
    "AccessShare", "RowShare", "RowExclusive", "ShareUpdateExclusive",
    "Share", "ShareRowExclusive", "Exclusive", "AccessExclusive",
)  # fmt: skip
_CONFLICTS = {
    f"{mode}Lock": {f"{_MODES[int(other)]}Lock" for other in others}
    for mode, others in zip(
        _MODES, ("7", "67", "4567", "34567", "23567", "234567", "1234567", "01234567"), strict=True
    )
}
_KINDS = {"transactionid": "row lock", "tuple": "row lock", "virtualxid": "transaction's end"}


def locks_statement(*, has_wait_start: bool) -> str:
    """$1 is the types of lock that somebody waits for. A relation has a name only at home."""
    waited = "date_part('epoch', now() - waitstart)" if has_wait_start else "NULL::float8"
    return f"""
SELECT locktype, concat_ws(' ', database, relation, page, tuple, virtualxid, transactionid,
                           classid, objid, objsubid),
       pid, mode, granted, {waited},
       CASE WHEN (locktype = 'tuple' OR NOT granted) AND database =
                 (SELECT oid FROM pg_database WHERE datname = current_database())
            THEN textsend(relation::regclass::text) END,
       CASE WHEN pid IS NULL THEN (SELECT textsend(gid) FROM pg_prepared_xacts
            WHERE virtualtransaction = '-1/' || transaction OR transaction = transactionid
            LIMIT 1) END
FROM pg_locks WHERE locktype = ANY($1::text[]) OR NOT granted LIMIT {MAX_ROWS}
"""


class _Lock(NamedTuple):
    session: int
    mode: str
    waited: float | None
    table: str | None
    prepared: str | None


def lock_waits(rows: Iterable[Sequence[Any]], sessions: Mapping[int, Session]) -> list[LockWait]:
    held: dict[tuple[str, str], list[_Lock]] = defaultdict(list)
    queues: dict[tuple[str, str], list[_Lock]] = defaultdict(list)
    tables: dict[int, str] = {}
    for kind, tag, pid, mode, granted, waited, table, prepared in rows:
        lock = _Lock(pid or 0, mode, waited, table and text(table), prepared and text(prepared))
        (held if granted else queues)[kind, tag].append(lock)
        if lock.table:  # Who waits for a transaction holds the tuple that it is after.
            tables[lock.session] = lock.table
    waits = []
    for (kind, tag), queue in queues.items():
        queue.sort(key=lambda it: -(it.waited or 0))
        for wanted, blocker in _pairs(queue, held[kind, tag]):
            if waiter := sessions.get(wanted.session):
                on = tables.get(waiter.id) or only_table_in(waiter.info)
                seconds = max(0, waiter.seconds - 0.5 if wanted.waited is None else wanted.waited)
                waits.append(
                    LockWait(
                        waiter.id,
                        blocker.session,
                        _KINDS.get(kind, f"{kind} lock"),
                        _advisory_key(tag) if kind == "advisory" else on,
                        wanted.mode,
                        blocker.mode,
                        round(seconds, 1),
                        blocker.prepared,
                    )
                )
    return waits


def _pairs(queue: list[_Lock], held: list[_Lock]) -> Iterator[tuple[_Lock, _Lock]]:
    """Each waiter with the holders in its way; else with the first in its way in the queue."""
    holders = {
        mode: {it.session: it for it in held if it.mode in _CONFLICTS.get(mode, ())}
        for mode in {it.mode for it in queue}
    }
    for wanted in queue:
        found = [it for it in holders[wanted.mode].values() if it.session != wanted.session]
        ahead = (it for it in queue if it is not wanted and it.mode in _CONFLICTS[wanted.mode])
        if not found and holders.keys() != {wanted.mode} and (first := next(ahead, None)):
            found = [first]
        yield from ((wanted, it) for it in found)


def _advisory_key(tag: str) -> str:
    """As the application wrote it: one number of 64 bits, or two of 32."""
    high, low, form = map(int, tag.split()[-3:])
    if form == 1:
        return f"key {_signed(high << 32 | low, 64)}"
    return f"key ({_signed(high, 32)}, {_signed(low, 32)})"


def _signed(number: int, bits: int) -> int:
    return number - (1 << bits) if number >> bits - 1 else number
