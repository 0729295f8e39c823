"""Who blocks whom on a table's definition, on the whole server, or on a named lock."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from probes.looks import MAX_ROWS, text
from probes.mysql import queries as sql
from probes.mysql.asking import Asker, why_unread
from probes.mysql.connection import Rows, StatementFailed
from probes.mysql.row_locks import NEEDS_PERFORMANCE_SCHEMA
from probes.records import LockWait, Session

_GLOBAL, _FLUSH = "global read lock", "table flush"
_KINDS = {
    "Waiting for global read lock": _GLOBAL,
    "Waiting for commit lock": _GLOBAL,
    "Waiting for backup lock": _GLOBAL,
    "User lock": "named lock",
    "Waiting for table flush": _FLUSH,
    "Waiting for table level lock": "table lock",
}
_WRITES = ("SHARED_WRITE", "SHARED_WRITE_LOW_PRIO")
_ALTERS = ("SHARED_UPGRADABLE", "SHARED_NO_WRITE")
# Beside these, EXCLUSIVE excludes all.
_EXCLUDES = {
    "INTENTION_EXCLUSIVE": ("SHARED",),
    "SHARED_UPGRADABLE": _ALTERS,
    "SHARED_READ_ONLY": _WRITES,
    "SHARED_NO_WRITE": (*_WRITES, *_ALTERS),
    "SHARED_NO_READ_WRITE": (
        "SHARED_READ", *_WRITES, *_ALTERS, "SHARED_READ_ONLY", "SHARED_NO_READ_WRITE",
    ),
}  # fmt: skip
# MariaDB's one global lock: its FLUSH and BACKUP STAGE modes stop its writers' modes.
_STOPPERS = ("BACKUP_FTWRL", "BACKUP_START", "BACKUP_FLUSH", "BACKUP_WAIT", "BACKUP_BLOCK")
_Object = tuple[str, str | None]


class _Lock(NamedTuple):
    session: int
    """0 if its session has gone, as a prepared transaction's may have."""
    mode: str
    is_granted: bool


def awaited_lock(state: str | None) -> str | None:
    """The kind of lock that a session in this state waits for."""
    return _KINDS.get(state or "", "metadata lock" if "metadata lock" in (state or "") else None)


def conflict(one: str, other: str) -> bool:
    if one.startswith("BACKUP_"):
        stoppers = [it for it in (one, other) if it.startswith(_STOPPERS)]
        if len(stoppers) == 2:
            return not any("FTWRL" in it for it in stoppers)
        return bool(stoppers) and ("FTWRL" in stoppers[0] or "BACKUP_TRANS_DML" not in (one, other))
    if "EXCLUSIVE" in (one, other):
        return True
    return other in _EXCLUDES.get(one, ()) or one in _EXCLUDES.get(other, ())


class MetadataLocks:
    def __init__(self, *, has_performance_schema: bool) -> None:
        self._is_visible = has_performance_schema
        self._locks: dict[_Object, list[_Lock]] = {}
        self.gap: str | None = None

    async def read(self, asker: Asker) -> None:
        if not self._is_visible:
            self.gap = f"the holder of a metadata lock is not visible: {NEEDS_PERFORMANCE_SCHEMA}"
        elif asker.look.pace.is_due("metadata locks"):
            locks, threads = (await asker.ask(sql.METADATA_LOCKS)).values()
            asker.look.pace.took(
                "metadata locks", asker.seconds["locks"] + asker.seconds["threads"]
            )
            self._take(locks, threads)

    def _take(self, locks: Rows | StatementFailed, threads: Rows | StatementFailed) -> None:
        self._locks, self.gap = defaultdict(list), None
        if isinstance(locks, StatementFailed) or isinstance(threads, StatementFailed):
            failure = next(it for it in (locks, threads) if isinstance(it, StatementFailed))
            self.gap = why_unread("metadata locks", failure, "SELECT ON performance_schema.*")
            return
        if not locks:  # This very statement holds one.
            self.gap = (
                "the holder of a metadata lock is not visible: that needs "
                "performance_schema_instrument='wait/lock/metadata/sql/mdl=ON'"
            )
        elif len(locks) >= MAX_ROWS:
            self.gap = f"the list of metadata locks was cut at {MAX_ROWS:,} rows"
        sessions = {row[0]: row[1] for row in threads}
        for kind, schema, name, mode, status, thread in locks:
            if status in (b"GRANTED", b"PENDING"):
                named = ".".join(text(it) for it in (schema, name) if it) or None
                mode = text(mode) or "SHARED_READ_ONLY"  # MariaDB leaves this one unnamed.
                lock = _Lock(sessions.get(thread, 0), mode, status == b"GRANTED")
                self._locks[text(kind), named].append(lock)

    def table_users(self) -> dict[str, set[int]]:
        return {
            name: {it.session for it in locks if it.is_granted}
            for (kind, name), locks in self._locks.items()
            if kind == "TABLE" and name and not self.gap
        }

    def waits(
        self, waiters: Mapping[int, str], sessions: Mapping[int, Session]
    ) -> Iterator[LockWait]:
        """`waiters` has the kind of lock that each waits for."""
        unexplained = dict(waiters)
        for (_, name), locks in self._locks.items():
            locks = [it for it in locks if not it.session or it.session in sessions]
            blockers: dict[str, list[_Lock]] = {}
            for wanted in (it for it in locks if not it.is_granted and it.session in waiters):
                if wanted.mode not in blockers:
                    blockers[wanted.mode] = _in_the_way_of(wanted.mode, locks)
                for held in blockers[wanted.mode]:
                    if held.session != wanted.session:
                        unexplained.pop(wanted.session, None)
                        what = waiters[wanted.session]
                        yield LockWait(
                            wanted.session, held.session, what, name, wanted.mode, held.mode
                        )
        pending = {it.session for each in self._locks.values() for it in each if not it.is_granted}
        users = self.table_users() if _FLUSH in unexplained.values() else {}
        for waiter, what in unexplained.items():
            found = list(_unflushed(sessions[waiter], users, sessions)) if what == _FLUSH else []
            yield from found
            # Whoever is missing from a whole list has had its lock since.
            if not found and (self.gap or waiter in pending or what in (_FLUSH, "table lock")):
                yield LockWait(waiter, None, what)


def _in_the_way_of(mode: str, locks: list[_Lock]) -> list[_Lock]:
    """Holders; else a stronger request that waits ahead, as an ALTER does of every SELECT."""
    granted = [it for it in locks if it.is_granted]
    ahead = [it for it in locks if not it.is_granted and it.mode != mode]
    found = (
        [it for it in granted if conflict(mode, it.mode)]
        or [it for it in ahead if conflict(mode, it.mode)][:1]
        # Some servers go on showing a lock's first mode after it was upgraded.
        or [it for it in granted if it.mode in _ALTERS]
    )
    return list({it.session: it for it in found}.values())


def _unflushed(
    waiter: Session, users: dict[str, set[int]], sessions: Mapping[int, Session]
) -> Iterator[LockWait]:
    """A flush waits for the statements that had a table open before it began."""
    own = [table for table, numbers in users.items() if waiter.id in numbers]
    for table in own or users:
        for other in filter(None, map(sessions.get, users[table])):
            is_at_work = other.info and awaited_lock(other.state) != _FLUSH
            if is_at_work and other.seconds >= waiter.seconds:
                yield LockWait(waiter.id, other.id, _FLUSH, table)
