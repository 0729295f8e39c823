"""The observer of one MySQL or MariaDB server."""

import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

from asyncmy.connection import Connection
from msgspec.structs import replace

from probes.looks import Look, Pace, statement_text, text
from probes.mysql import extras as extra
from probes.mysql import queries as sql
from probes.mysql.asking import Answer, Asker, is_late, required, why_unread
from probes.mysql.background import Replicas, enabled_events
from probes.mysql.connection import Rows, StatementFailed, connect, disconnect, rows
from probes.mysql.deadlocks import latest_deadlock
from probes.mysql.transactions import Transactions, prepared_names
from probes.mysql.waits import Waits
from probes.records import (
    Address,
    Deadlock,
    Extra,
    ProbeError,
    ServerFull,
    ServerIdentity,
    ServerReading,
    Session,
)

_UNKNOWN_VARIABLE = 1193
_TOO_MANY_CONNECTIONS = 1040
_COUNTERS = {
    "Questions": "queries",
    "Threads_connected": "connected",
    "Threads_running": "running",
    "Aborted_clients": "aborted",
    "Aborted_connects": "failed logins",
    "Connection_errors_max_connections": "refused",
    "lock_deadlocks": "deadlocks",
    "lock_timeouts": "lock timeouts",
}
_NO_CLIENT = (b"", b"connecting host", None)


class _Joined(NamedTuple):
    connection: Connection
    own_id: int
    identity: ServerIdentity
    has_performance_schema: bool
    waits: Waits
    at: float


class Observer:
    """Reads one server over at most one connection, which stays open until `close`.

    `idle_limit_seconds` is for a slot: the server drops the connection if this process stalls or
    is suspended for that long. A slot's events are read too.
    """

    def __init__(self, name: str, address: Address, idle_limit_seconds: int | None = None) -> None:
        self.name = name
        self.address = address
        self._idle_limit = idle_limit_seconds
        self._used_at = 0.0
        self._statements_sent = 0
        self._joined: _Joined | None = None
        self._own_port: int | None = None
        self._had_company = False
        self._pace = Pace()
        self._transactions = Transactions()
        self._replicas = Replicas()
        self._deadlock: tuple[int, Deadlock | None] = (0, None)
        self._applications: dict[int, str] = {}

    @property
    def connected(self) -> bool:
        is_due = self._idle_limit and time.monotonic() - self._used_at > self._idle_limit - 1
        return self._joined is not None and not is_due

    @property
    def session(self) -> tuple[int, int] | None:
        """Its own connection's id and local TCP port, once it has read the list."""
        return (self._joined.own_id, self._own_port) if self._joined and self._own_port else None

    async def read(
        self, named_locks: Sequence[str] = (), seconds: float = 3.0, extras: Collection[Extra] = ()
    ) -> ServerReading:
        """Raises ProbeError. After that or a cancellation, the next read connects afresh.

        The caller should give up after `seconds`. Before that, what is late becomes a gap.
        """
        look = Look(seconds, self._pace)
        try:
            if not self.connected:
                await self.close()
            self._used_at = time.monotonic()
            self._joined = self._joined or await self._join(look)
            asker = Asker(self._joined.connection, look)
            reading = await self._read(self._joined, asker, named_locks, extras)
            if asker.is_broken:
                self._joined = None
            return reading
        except BaseException:
            if self._joined:
                self._joined.connection.close()
            self._joined = None
            raise
        finally:
            self._statements_sent += look.statements

    async def select(self, statement: str, seconds: float = 60) -> Rows:
        """One more read-only statement on the connection of the last `read`. Text is bytes."""
        if self._joined is None:
            raise ProbeError("not connected")
        self._statements_sent += 1
        return await rows(self._joined.connection, sql.bounded(statement, seconds))

    async def close(self) -> None:
        joined, self._joined = self._joined, None
        if joined:
            self._statements_sent += 1  # The goodbye counts as one.
            await disconnect(joined.connection)

    async def _join(self, look: Look) -> _Joined:
        self._own_port = None
        try:
            connection = await connect(self.address, raw_text=True)
        except StatementFailed as error:
            if error.code == _TOO_MANY_CONNECTIONS:
                raise ServerFull(str(error)) from error
            raise
        try:
            asker, statements = Asker(connection, look), sql.on_joining(self._idle_limit)
            answers = await asker.ask(statements, required=len(statements))
            own_id, version, host, port, datadir, has_schema = required(answers["self"])[0]
            uuid = answers["uuid"]
            is_mariadb = isinstance(uuid, StatementFailed) and uuid.code == _UNKNOWN_VARIABLE
            if is_mariadb:
                uuid = (await asker.ask({"marker": sql.MARKER}, required=1))["marker"]
            # A table that is locked is not a table that is missing.
            if self._idle_limit and isinstance(uuid, StatementFailed) and is_late(uuid):
                raise uuid
        except BaseException:
            connection.close()
            raise
        identity = ServerIdentity(
            engine="mariadb" if is_mariadb else "mysql",
            version=text(version),
            uuid=None if isinstance(uuid, StatementFailed) or len(uuid) != 1 else text(uuid[0][0]),
            host=text(host),
            port=port,
            datadir=text(datadir),
        )
        waits = Waits(is_mariadb=is_mariadb, has_performance_schema=bool(has_schema))
        return _Joined(connection, own_id, identity, bool(has_schema), waits, look.began)

    async def _read(
        self, joined: _Joined, asker: Asker, locks: Sequence[str], extras: Collection[Extra]
    ) -> ServerReading:
        look, sent_before = asker.look, self._statements_sent + asker.look.statements
        # On a server in use, all goes in one round trip.
        rest = self._rest(asker, locks, has_company=True) if self._had_company else {}
        answers = await asker.ask(sql.LISTING | rest, required=len(sql.LISTING))
        before, limit, scheduler = required(answers["observers before"])[0]
        holders = f"{text(before)},{text(required(answers['observers after'])[0][0])}"
        observers = {joined.own_id, *(int(it) for it in holders.split(",") if it)}
        sessions, threads = self._sessions(required(answers.pop("sessions")))
        watching = {it: sessions.pop(it) for it in observers if it in sessions}
        self._note_self(watching.pop(joined.own_id, None), look)
        self._had_company = len(sessions) > len(threads)
        if not rest or ("transactions" not in rest and not self._had_company):
            answers |= await asker.ask(self._rest(asker, locks, has_company=self._had_company))
        opened = await self._transactions.read(
            asker, answers.get("transactions"), sessions, observers
        )
        prepared = _prepared(answers["prepared"], look)
        waits = await joined.waits.read(
            asker, sessions, opened or (), prepared or (), is_fresh=self._transactions.is_fresh
        )
        involved = {it.shown.session for it in opened or ()} if threads else set()
        involved |= {number for it in waits for number in (it.waiting, it.blocking)}
        for thread in threads:
            if not thread.info and thread.id not in involved:
                del sessions[thread.id]
        status = _figures(required(answers["status"])) | _figures(answers["lock counts"])
        running = 1 + (scheduler == b"ON")  # The server counts it even at rest.
        own_share = {"queries": sent_before + 1, "connected": len(observers), "running": running}
        counters = {
            ours: max(0, status[name] - own_share.get(ours, 0))
            for name, ours in _COUNTERS.items()
            if name in status
        }
        has_events = self._idle_limit and scheduler == b"ON"
        has_replica = any(it.user == "system user" for it in threads)
        is_kept = joined.has_performance_schema
        if "applications" in extras and is_kept:
            await self._name_applications(asker, sessions)
        return ServerReading(
            identity=joined.identity,
            uptime_seconds=status.get("Uptime", 0),
            sessions=tuple(sessions.values()),
            transactions=None if opened is None else tuple(it.shown for it in opened),
            prepared=prepared,
            named_locks=_named_locks(locks, answers.get("named locks", [()]), look),
            lock_waits=waits if waits or opened is not None else None,
            counters=counters,
            gaps=look.gaps,
            observers=tuple(watching.values()),
            events=await enabled_events(asker) if has_events else (),
            replicas=await self._replicas.read(asker, has_threads=has_replica),
            deadlock=await self._last_deadlock(asker, counters.get("deadlocks")),
            max_connections=limit,
            room=max(0, limit - status.get("Threads_connected", 0)),
            statements=await extra.statement_totals(asker, is_kept=is_kept)
            if "statements" in extras
            else None,
            asked_at=look.began,
            joined_at=joined.at,
            cost=look.cost(),
        )

    def _rest(self, asker: Asker, locks: Sequence[str], *, has_company: bool) -> dict[str, str]:
        """After the list, so that a session that prepares an XA and leaves is caught by one."""
        named = {"named locks": sql.named_locks(map(asker.quoted, locks))} if locks else {}
        return {
            **named,
            "lock counts": sql.LOCK_COUNTS,
            "prepared": sql.PREPARED,
            **self._transactions.statements(asker, has_company=has_company),
        }

    def _note_self(self, own: Session | None, look: Look) -> None:
        if own is None:
            look.gap(
                "sessions",
                "the list lacks labdeck's own session, so it is partial; with performance_schema "
                "off, performance_schema_show_processlist must be off too",
            )
        elif (port := own.host.rpartition(":")[2]).isdigit():
            self._own_port = int(port)

    async def _last_deadlock(self, asker: Asker, count: int | None) -> Deadlock | None:
        """InnoDB's status is long, so it is read only when the count has moved."""
        if count == 0:
            self._deadlock = 0, None
        elif count and count != self._deadlock[0] and self._pace.is_due("deadlocks"):
            answer = await asker.one("deadlocks", sql.INNODB_STATUS)
            self._pace.took("deadlocks", asker.seconds["deadlocks"])
            if isinstance(answer, StatementFailed):
                asker.look.gap("deadlocks", why_unread("deadlocks", answer, "PROCESS"))
            else:
                self._deadlock = count, latest_deadlock(text(answer[0][2]))
        return self._deadlock[1]

    async def _name_applications(self, asker: Asker, sessions: dict[int, Session]) -> None:
        is_any_new = sessions.keys() - self._applications.keys()
        if is_any_new and (names := await extra.applications(asker)) is not None:
            self._applications = {number: names.get(number, "") for number in sessions}
        for number, session in sessions.items():
            sessions[number] = replace(session, application=self._applications.get(number) or None)

    def _sessions(self, listed: Rows) -> tuple[dict[int, Session], list[Session]]:
        """All, and the server's own threads. Thousands of rows share the texts that they repeat."""
        server, sessions, threads, shared = self.name, {}, [], _Texts()
        for row in listed:
            user, host, db, seconds, state = shared[row[1]], row[2], row[3], row[5], row[6]
            info, escaped = (None, False) if row[7] is None else statement_text(row[7])
            sessions[row[0]] = session = Session(
                server,
                row[0],
                user,
                host.decode("utf-8", "backslashreplace") if host else "",
                shared[db] if db else None,
                shared[row[4]],
                seconds if seconds and seconds > 0 else 0,  # A session can set its own clock.
                shared[state] if state else None,
                info,
                None,
                escaped,
            )
            if user == "event_scheduler" and session.command == "Daemon":
                del sessions[session.id]
            # An account may have this name too, but its clients have a host.
            elif user == "system user" and host in _NO_CLIENT:
                threads.append(replace(session, own_thread=True))
                sessions[session.id] = threads[-1]
        return sessions, threads


class _Texts(dict[bytes | None, str]):
    def __missing__(self, raw: bytes | None) -> str:
        self[raw] = decoded = text(raw or b"")
        return decoded


def _figures(answer: Answer) -> dict[str, int]:
    listed = () if isinstance(answer, StatementFailed) else answer
    return {text(name): int(value) for name, value in listed}


def _prepared(answer: Answer, look: Look) -> tuple[str, ...] | None:
    if not isinstance(answer, StatementFailed):
        return prepared_names(answer)
    if is_late(answer):
        look.gap("prepared", why_unread("prepared transactions", answer, ""))
    else:
        look.gap("prepared", f"XA RECOVER failed; it needs GRANT XA_RECOVER_ADMIN: {answer}")
    return None


def _named_locks(names: Sequence[str], answer: Answer, look: Look) -> dict[str, int | None]:
    if isinstance(answer, StatementFailed):
        look.gap("named locks", str(answer))
        return {}
    return dict(zip(names, answer[0], strict=True))
