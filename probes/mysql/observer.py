"""The observer of one MySQL or MariaDB server."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from asyncmy.connection import Connection
from asyncmy.errors import MySQLError

from probes.mysql import queries as sql
from probes.mysql.connection import Rows, StatementFailed, as_probe_error, connect, disconnect, rows
from probes.records import (
    Address,
    LockWait,
    ProbeError,
    ServerIdentity,
    ServerReading,
    Session,
    Transaction,
)

_NEEDS_PRIVILEGE = 1227
_UNKNOWN_VARIABLE = 1193
_COUNTERS = {"Questions": "queries", "Threads_connected": "connected", "Threads_running": "running"}
Answers = dict[str, Rows | StatementFailed]


async def _ask(connection: Connection, statements: Mapping[str, str]) -> Answers:
    """Send statements in one round trip. One that fails costs another, not the rest."""
    answers: Answers = {}
    while pending := [name for name in statements if name not in answers]:
        cursor = connection.cursor()
        try:
            await cursor.execute(";".join(statements[name] for name in pending))
            for name in pending:
                answers[name] = await cursor.fetchall()
                await cursor.nextset()
        except (MySQLError, OSError) as error:
            failure = as_probe_error(error)
            if not isinstance(failure, StatementFailed):
                raise failure from error
            answers[next(name for name in pending if name not in answers)] = failure
    return answers


def _required(answer: Rows | StatementFailed) -> Rows:
    if isinstance(answer, StatementFailed):
        raise answer
    return answer


def _text(value: bytes | str) -> str:
    return value if isinstance(value, str) else value.decode(errors="backslashreplace")


class Observer:
    """Reads one server over at most one connection, which stays open until `close`.

    With `idle_limit_seconds`, the server drops the connection if this process stalls or is
    suspended for that long.
    """

    def __init__(self, name: str, address: Address, idle_limit_seconds: int | None = None) -> None:
        self.name = name
        self.address = address
        self._idle_limit = idle_limit_seconds
        self._used_at = 0.0
        self._statements_sent = 0
        self._joined: tuple[Connection, int, ServerIdentity] | None = None

    @property
    def connected(self) -> bool:
        is_due = self._idle_limit and time.monotonic() - self._used_at > self._idle_limit - 1
        return self._joined is not None and not is_due

    async def read(self, named_locks: Sequence[str] = ()) -> ServerReading:
        """Raises ProbeError. After that or a cancellation, the next read connects afresh."""
        try:
            if not self.connected:
                await self.close()
            self._used_at = time.monotonic()
            self._joined = self._joined or await self._join()
            return await self._read(*self._joined, named_locks)
        except BaseException:
            if self._joined:
                self._joined[0].close()
            self._joined = None
            raise

    async def select(self, statement: str) -> Rows:
        """One more read-only statement on the connection of the last `read`. Text is bytes."""
        if self._joined is None:
            raise ProbeError("not connected")
        return await rows(self._joined[0], statement)

    async def close(self) -> None:
        joined, self._joined = self._joined, None
        if joined:
            self._statements_sent += 1  # The goodbye counts as one.
            await disconnect(joined[0])

    async def _ask(self, connection: Connection, statements: Mapping[str, str]) -> Answers:
        self._statements_sent += len(statements)
        return await _ask(connection, statements)

    async def _join(self) -> tuple[Connection, int, ServerIdentity]:
        connection = await connect(self.address, raw_text=True)
        try:
            answers = await self._ask(connection, sql.on_joining(self._idle_limit))
            own_id, version, host, port, datadir = _required(answers["self"])[0]
            uuid = answers["uuid"]
            is_mariadb = isinstance(uuid, StatementFailed) and uuid.code == _UNKNOWN_VARIABLE
            if is_mariadb:
                uuid = (await self._ask(connection, {"marker": sql.MARKER}))["marker"]
        except BaseException:
            connection.close()
            raise
        identity = ServerIdentity(
            engine="mariadb" if is_mariadb else "mysql",
            version=_text(version),
            uuid=None if isinstance(uuid, StatementFailed) or len(uuid) != 1 else _text(uuid[0][0]),
            host=_text(host),
            port=port,
            datadir=_text(datadir),
        )
        return connection, own_id, identity

    async def _read(
        self, connection: Connection, own_id: int, identity: ServerIdentity, locks: Sequence[str]
    ) -> ServerReading:
        sent_before = self._statements_sent
        answers = await self._ask(
            connection, sql.sample([connection.escape(name) for name in locks])
        )
        gaps = _gaps(answers)
        status = {_text(name): int(value) for name, value in _required(answers["status"])}
        holders_listed = (
            _text(_required(answers[when])[0][0])
            for when in ("observers before", "observers after")
        )
        observers = {
            own_id,
            *(int(holder) for holder in ",".join(holders_listed).split(",") if holder),
        }
        sessions = self._sessions(_required(answers["sessions"]), observers)
        own_share = {"queries": sent_before + 1, "connected": len(observers), "running": 1}
        counters = {
            ours: max(0, status[name] - own_share[ours])
            for name, ours in _COUNTERS.items()
            if name in status
        }
        open_rows, xa_rows = answers["transactions"], answers["prepared"]
        holders = answers.get("named locks", [()])
        transactions = None if isinstance(open_rows, StatementFailed) else _transactions(open_rows)
        return ServerReading(
            identity=identity,
            uptime_seconds=status.get("Uptime", 0),
            sessions=sessions,
            transactions=transactions,
            prepared=None
            if isinstance(xa_rows, StatementFailed)
            else tuple(_text(row[3]) for row in xa_rows),
            named_locks={}
            if isinstance(holders, StatementFailed)
            else dict(zip(locks, holders[0], strict=True)),
            lock_waits=await _lock_waits(connection, sessions, transactions or (), gaps),
            counters=counters,
            gaps=gaps,
        )

    def _sessions(self, listed: Rows, observers: set[int]) -> tuple[Session, ...]:
        server, sessions = self.name, []
        for row in listed:
            number, user, host, db, command, seconds, state, info = row[:8]
            if number in observers or user == b"system user":
                continue
            if user == b"event_scheduler" and command == b"Daemon":
                continue
            escaped = False
            if info is not None:
                try:
                    info = info.decode()
                except UnicodeDecodeError:
                    info, escaped = _text(info.replace(b"\\", b"\\\\")), True
            # Written out, not through `_text`: this runs for thousands of rows a second.
            sessions.append(
                Session(
                    server,
                    number,
                    user.decode("utf-8", "backslashreplace") if user else "",
                    host.decode("utf-8", "backslashreplace") if host else "",
                    db.decode("utf-8", "backslashreplace") if db else None,
                    command.decode() if command else "",
                    seconds or 0,
                    state.decode("utf-8", "backslashreplace") if state else None,
                    info,
                    None,
                    escaped,
                )
            )
        return tuple(sessions)


def _transactions(listed: Rows) -> tuple[Transaction, ...]:
    return tuple(
        Transaction(_text(name), _text(state), session or None, seconds or 0, locked, modified)
        for name, state, session, seconds, locked, modified in listed
    )


def _gaps(answers: Answers) -> dict[str, str]:
    gaps = {name: str(it) for name, it in answers.items() if isinstance(it, StatementFailed)}
    transactions = answers["transactions"]
    # Without PROCESS the list silently shrinks to one's own sessions; only this error tells.
    if isinstance(transactions, StatementFailed) and transactions.code == _NEEDS_PRIVILEGE:
        del gaps["transactions"]
        gaps["sessions"] = (
            "the list is partial and transactions are hidden: the account needs GRANT PROCESS"
        )
    if "prepared" in gaps:
        gaps["prepared"] = f"XA RECOVER failed; it needs GRANT XA_RECOVER_ADMIN: {gaps['prepared']}"
    return gaps


async def _lock_waits(
    connection: Connection,
    sessions: Sequence[Session],
    transactions: Sequence[Transaction],
    gaps: dict[str, str],
) -> tuple[LockWait, ...] | None:
    """Ask who blocks whom only while somebody waits: these tables are costly to read."""
    wanted: dict[str, Sequence[str]] = {}
    if any(transaction.state == "LOCK WAIT" for transaction in transactions):
        wanted["row lock"] = sql.ROW_LOCK_WAITS
    if any(session.state in sql.METADATA_WAIT_STATES for session in sessions):
        wanted["metadata lock"] = sql.METADATA_LOCK_WAITS
    waits: list[LockWait] = []
    for what, variants in wanted.items():
        for statement in variants:
            with suppress(StatementFailed):
                found = await rows(connection, statement)
                waits += (LockWait(waiting, blocking, what) for waiting, blocking in found)
                # Switched off, performance_schema answers with no rows and no error.
                may_be_off = not found and "performance_schema" in statement
                if not may_be_off or (await rows(connection, sql.PERFORMANCE_SCHEMA_IS_ON))[0][0]:
                    break
        else:
            gaps["lock waits"] = (
                f"the holder of a {what} is not visible: that needs performance_schema on, "
                "and GRANT SELECT on it"
            )
    return tuple(waits) if waits or "lock waits" not in gaps else None
