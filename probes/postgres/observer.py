"""The observer of one PostgreSQL server."""

import asyncio
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import asyncpg
from msgspec.structs import replace

from probes.looks import MAX_ROWS, MAX_STATEMENTS, Look, Pace, a_cycle, statement_text, text
from probes.postgres import queries as sql
from probes.postgres.connection import OBSERVER_NAME, Connection, connect, translated
from probes.postgres.locks import lock_waits, locks_statement
from probes.records import (
    Address,
    Deadlock,
    Extra,
    LockWait,
    Party,
    ProbeError,
    Replica,
    ServerFull,
    ServerIdentity,
    ServerReading,
    Session,
    StatementTotal,
    Transaction,
)

_MISSING_GRANT = (
    "other accounts' statements, transactions and waits are hidden: "
    "the account needs GRANT pg_read_all_stats"
)
# A session reports its deadlock to the server's count only some time after its rollback.
_COUNT_LAG_NS = 30 * 10**9
Rows = Sequence[Any]


class _Setting(NamedTuple):
    identity: ServerIdentity
    joined_at: float
    is_pooled: bool
    """Behind a pooler nothing may be left on the connection, which others use next."""
    max_connections: int
    reserved: int
    has_session_counts: bool
    has_wait_start: bool


class Observer:
    """Reads one server over at most one connection, which stays open until `close`."""

    def __init__(self, name: str, address: Address) -> None:
        self.name = name
        self.address = address
        self._connection: Connection | None = None
        self._setting: _Setting | None = None
        self._prepared: dict[str, Any] = {}
        self._pace = Pace()
        self._waits: list[LockWait] = []
        self._waits_gap: str | None = None
        self._waits_at = 0.0
        self._deadlock: Deadlock | None = None
        self._deadlocks: int | None = None
        self._circle: list[int] = []
        self._own_transactions = self._others_transactions = 0

    @property
    def connected(self) -> bool:
        return self._connection is not None

    async def read(
        self, named_locks: Sequence[str] = (), seconds: float = 3.0, extras: Collection[Extra] = ()
    ) -> ServerReading:
        """Raises ProbeError. After that or a cancellation, the next read connects afresh.

        PostgreSQL has no locks by name, so `named_locks` gives nothing.
        """
        look = Look(seconds, self._pace)
        try:
            with translated():
                if self._connection is None or self._setting is None:
                    self._setting = await self._join(look)
                return await self._read(self._setting, look, extras)
        except BaseException:
            await self.close()
            raise

    @property
    def connection(self) -> Connection:
        """That of the last `read`, for more read-only statements."""
        if self._connection is None:
            raise ProbeError("not connected")
        return self._connection

    async def close(self) -> None:
        connection, self._connection, self._prepared = self._connection, None, {}
        if connection:
            connection.terminate()  # It says goodbye, and waits for no answer.

    async def _join(self, look: Look) -> _Setting:
        named = {"application_name": OBSERVER_NAME}
        try:
            connection = await connect(self.address, server_settings=named, statement_cache_size=0)
        except ProbeError as error:
            if isinstance(error.__cause__, asyncpg.TooManyConnectionsError):
                raise ServerFull(str(error)) from error
            raise
        self._connection, self._others_transactions = connection, 0
        self._own_transactions = 0
        ((version, host, port, datadir, pid, *rest),) = await connection.fetch(sql.SETTING)
        if connection.get_settings().server_encoding == "SQL_ASCII":
            # Else the server checks every byte as UTF-8, and one bad one fails the whole reading.
            await connection.execute("SET client_encoding = SQL_ASCII")
        if not (is_pooled := pid != connection.get_server_pid()):
            await connection.execute(sql.own_limits(look.part_seconds))
        identity = ServerIdentity("postgresql", version, None, host, port, datadir)
        return _Setting(identity, look.began, is_pooled, *rest)

    async def _fetch(self, look: Look, statement: str, *arguments: object) -> Rows:
        connection = self.connection
        look.statements += 1
        self._own_transactions += 1
        if self._setting and self._setting.is_pooled:
            await connection.execute(sql.begin_with_deadline(look.part_seconds))
            try:
                return await connection.fetch(statement, *arguments)
            finally:
                if not (task := asyncio.current_task()) or not task.cancelling():
                    await connection.execute("COMMIT")
        if statement not in self._prepared:
            name = f"labdeck_{len(self._prepared)}_{time.monotonic_ns()}"
            self._prepared[statement] = await connection.prepare(statement, name=name)
        rows: Rows = await self._prepared[statement].fetch(*arguments)
        return rows

    async def _part(self, look: Look, part: str, statement: str, *arguments: object) -> Rows | None:
        """What fails or is late is a gap in this part alone."""
        began = time.monotonic()
        try:
            if look.seconds_left > 0:
                async with asyncio.timeout(look.seconds_left):
                    return await self._fetch(look, statement, *arguments)
        except (TimeoutError, asyncpg.QueryCanceledError):
            pass  # The driver has asked the server to cancel it.
        except (asyncpg.SyntaxOrAccessError, asyncpg.ObjectNotInPrerequisiteStateError) as error:
            look.gap(part, f"{part} could not be read: {error}")
            return None
        finally:
            self._pace.took(part, time.monotonic() - began)
        look.gap(part, f"the server was too slow to list its {part}")
        return None

    async def _read(
        self, setting: _Setting, look: Look, extras: Collection[Extra]
    ) -> ServerReading:
        rows = await self._fetch(look, sql.sample(has_session_counts=setting.has_session_counts))
        server = next(row for row in rows if row[0] is None)
        uptime, prepared = server[5], server[-2]
        finished, deadlocks, aborted, is_standby = server[-1]
        sessions, transactions = self._listed(rows)
        look.cut("sessions", len(sessions), MAX_ROWS)
        waits = await self._lock_waits(setting, look, sessions, transactions)
        involved = {number for it in waits for number in (it.waiting, it.blocking)}
        listed = [
            it for it in sessions.values() if not it.own_thread or it.info or it.id in involved
        ]
        clients = [it for it in listed if not it.own_thread]
        # The server counts the observer's own a little late, which must not turn the total back.
        others = max(self._others_transactions, finished - self._own_transactions)
        self._others_transactions = others
        counters = {"queries": others, "connected": len(clients), "deadlocks": deadlocks}
        counters |= {"aborted": aborted} if setting.has_session_counts else {}
        if hidden := any(it.command == "hidden" for it in clients):
            look.gap("sessions", _MISSING_GRANT)
        else:
            counters["running"] = sum(it.command == "active" for it in clients)
        taken = 1 + sum(it.command != "replication" for it in clients)
        return ServerReading(
            identity=setting.identity,
            uptime_seconds=uptime,
            sessions=tuple(listed),
            transactions=None if hidden else tuple(transactions),
            prepared=tuple(map(text, prepared)),
            named_locks={},
            lock_waits=tuple(waits) if waits or not hidden else None,
            counters=counters,
            gaps=look.gaps,
            replicas=await self._replicas(look) if is_standby else (),
            deadlock=self._last_deadlock(deadlocks, waits, sessions),
            max_connections=setting.max_connections,
            room=max(0, setting.max_connections - setting.reserved - taken),
            statements=await self._statements(look) if "statements" in extras else None,
            asked_at=look.began,
            joined_at=setting.joined_at,
            cost=look.cost(),
        )

    def _listed(self, rows: Rows) -> tuple[dict[int, Session], list[Transaction]]:
        sessions, transactions = {}, []
        for pid, user, host, db, state, seconds, wait, query, xid, age, program, own, _, _ in rows:
            if pid is None:
                continue
            info, escaped = statement_text(query) if query else (None, False)
            sessions[pid] = session = Session(
                self.name,
                pid,
                text(user or b""),
                host or "",
                db and text(db),
                state or "hidden",
                max(0, seconds or 0),
                wait,
                info,
                None,
                escaped,
                application=program or None,
                own_thread=own,
            )
            if xid is not None:
                is_waiting = _awaited(session) is not None
                phase = "LOCK WAIT" if is_waiting else "RUNNING" if state == "active" else state
                transactions.append(Transaction(xid or f"pid {pid}", phase, pid, max(0, age or 0)))
        return sessions, transactions

    async def _lock_waits(
        self,
        setting: _Setting,
        look: Look,
        sessions: dict[int, Session],
        transactions: list[Transaction],
    ) -> list[LockWait]:
        waiters = {it.id: kind for it in sessions.values() if it.state and (kind := _awaited(it))}
        if not waiters:
            self._waits, self._waits_gap = [], None
        elif self._pace.is_due("locks"):
            statement = locks_statement(has_wait_start=setting.has_wait_start)
            rows = await self._part(look, "locks", statement, [*{"tuple", *waiters.values()}])
            look.cut("locks", len(rows or ()), MAX_ROWS)
            self._waits = lock_waits(rows or (), sessions)
            self._waits_gap, self._waits_at = look.gaps.pop("locks", None), time.monotonic()
        else:
            age = look.began - self._waits_at
            self._waits = list(_still_so(self._waits, age, sessions, transactions))
        waits = [
            it
            for it in self._waits
            if it.waiting in waiters and (not it.blocking or it.blocking in sessions)
        ]
        if self._waits_gap:
            look.gap("lock waits", self._waits_gap)
            for number in waiters.keys() - {it.waiting for it in waits}:
                waits.append(LockWait(number, None, "lock", seconds=sessions[number].seconds))
        for holder in filter(None, map(sessions.get, {it.blocking or 0 for it in waits})):
            if holder.is_idle and holder.info:
                sessions[holder.id] = replace(holder, last_statement=holder.info)
        return waits

    def _last_deadlock(
        self, count: int, waits: list[LockWait], sessions: dict[int, Session]
    ) -> Deadlock | None:
        """The server keeps only a count. But it lets a circle stand for a second, to be seen."""
        now, known = time.time_ns(), self._deadlock
        # It can undo a circle that runs through a table's queue, by changing the order.
        certain = [it for it in waits if it.what != "relation lock"]
        if circle := sorted(a_cycle(certain)):
            parties = tuple(Party(it, sessions[it].info) for it in circle)
            names = dict.fromkeys(it.on for it in certain if it.waiting in circle and it.on)
            if circle != self._circle:
                self._deadlock = Deadlock(now, parties, None, " and ".join(names) or None)
        elif self._deadlocks is not None and count > self._deadlocks:
            was_seen = known and known.parties and now < known.at_ns + _COUNT_LAG_NS
            self._deadlock = known if was_seen else Deadlock(now)
        self._deadlocks, self._circle = count, circle
        return self._deadlock

    async def _replicas(self, look: Look) -> tuple[Replica, ...] | None:
        if (rows := await self._part(look, "replicas", sql.STANDBY)) is None:
            return None
        ((source, receiving, is_paused, lag, position),) = rows
        error = "its replay is paused; pg_wal_replay_resume() goes on" if is_paused else None
        return (Replica("", source, receiving, not is_paused, True, lag, position, error),)

    async def _statements(self, look: Look) -> tuple[StatementTotal, ...] | None:
        if not self._pace.is_due("statements"):
            return None
        if (rows := await self._part(look, "statements", sql.STATEMENTS)) is None:
            look.gap("statements", sql.NEEDS_STATEMENTS)
            return None
        look.cut("statements", len(rows), MAX_STATEMENTS)
        return tuple(
            StatementTotal(digest, db and text(db), text(query), *figures)
            for digest, db, query, *figures in rows
        )


def _still_so(
    waits: list[LockWait], age: float, sessions: dict[int, Session], transactions: list[Transaction]
) -> Iterator[LockWait]:
    """Of waits read `age` seconds ago, those of the same statement behind the same transaction."""
    lasting = {it.session for it in transactions if it.seconds >= int(age)}
    for wait in waits:
        is_held = not wait.blocking or wait.blocking in lasting or wait.what == "advisory lock"
        if is_held and wait.waiting in sessions and sessions[wait.waiting].seconds >= int(age):
            yield wait


def _awaited(session: Session) -> str | None:
    """The type of lock that it waits for."""
    state = session.state or ""
    return state.removeprefix("Lock: ") if state.startswith("Lock: ") else None
