"""Connections to PostgreSQL, and the observer that reads its sessions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import asyncpg

from probes.records import (
    Address,
    LockWait,
    ProbeError,
    ServerIdentity,
    ServerReading,
    Session,
    Transaction,
    Unreachable,
)
from probes.tls import refuse_if_untrusted, tls_context, with_tls_decided

if TYPE_CHECKING:
    Connection = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

OBSERVER_NAME = "labdeck observer"

_IDENTITY = """
SELECT current_setting('server_version'), coalesce(host(inet_server_addr()), ''),
       current_setting('port')::int,
       coalesce((SELECT setting FROM pg_settings WHERE name = 'data_directory'), '')
"""

# One statement, so one round trip. The server's own row has no pid.
# Text is read as bytes: it is in the encoding of its own database, which may not be ours.
# pg_blocking_pids() stalls the lock manager, so it runs only for sessions that wait on a lock.
_SAMPLE = f"""
SELECT pid, textsend(usename),
       CASE WHEN client_port = -1 THEN 'localhost'
            ELSE host(client_addr) || ':' || client_port END,
       textsend(datname),
       CASE WHEN backend_type = 'walsender' THEN 'replication'
            WHEN backend_type IS NOT NULL THEN coalesce(state, 'starting') END,
       date_part('epoch', now() - coalesce(state_change, backend_start))::int,
       CASE WHEN wait_event_type = 'Lock' OR state <> 'idle' AND wait_event <> 'ClientRead'
            THEN wait_event_type || ': ' || wait_event END,
       CASE WHEN state <> 'idle' THEN textsend(query) END,
       CASE WHEN xact_start IS NOT NULL OR backend_xid IS NOT NULL
            THEN coalesce(backend_xid::text, '') END,
       date_part('epoch', now() - xact_start)::int,
       CASE WHEN wait_event_type = 'Lock' THEN pg_blocking_pids(pid) END,
       NULL::bytea[], NULL::bigint
FROM pg_stat_activity
WHERE usesysid IS NOT NULL AND application_name <> '{OBSERVER_NAME}'
  AND coalesce(backend_type IN ('client backend', 'walsender'), datid IS NOT NULL)
UNION ALL
SELECT NULL, NULL, NULL, NULL, NULL, date_part('epoch', now() - pg_postmaster_start_time())::int,
       NULL, NULL, NULL, NULL, NULL,
       ARRAY(SELECT textsend(gid) FROM pg_prepared_xacts ORDER BY prepared),
       (SELECT sum(xact_commit + xact_rollback)::bigint FROM pg_stat_database)
"""
_MISSING_GRANT = (
    "other accounts' statements, transactions and waits are hidden: "
    "the account needs GRANT pg_read_all_stats"
)


class LoginRefused(ProbeError):
    """The password is wrong or missing."""


def connection_arguments(address: Address) -> dict[str, Any]:
    """For `asyncpg.connect` or `create_pool`. All is spelt out, so PG* variables change nothing."""
    folder = address.unix_socket and address.unix_socket.partition("/.s.PGSQL.")[0]
    return {
        "host": folder or address.host,
        "port": address.port,
        "user": address.user,
        "password": address.password,
        "database": address.database or "postgres",
        "ssl": tls_context(address) or False,
        "direct_tls": False,
        "target_session_attrs": "any",
        "server_settings": {"application_name": "labdeck"},
    }


async def connect(address: Address, **arguments: Any) -> Connection:
    """Log in. It can hang on a stopped server: give it a deadline."""
    arguments = connection_arguments(await with_tls_decided(address, postgres=True)) | arguments
    with translated():
        try:
            connection: Connection = await asyncpg.connect(**arguments)
        except OSError as error:
            refuse_if_untrusted(address, error)
            raise
    return connection


@contextmanager
def translated() -> Iterator[None]:
    """Turn the driver's errors into ProbeError."""
    try:
        yield
    except (ConnectionRefusedError, FileNotFoundError) as error:
        raise Unreachable("connection refused") from error
    except asyncpg.InvalidPasswordError as error:
        raise LoginRefused(str(error)) from error
    except (asyncpg.PostgresError, asyncpg.InterfaceError, OSError) as error:
        raise ProbeError(str(error) or "the connection was lost") from error
    except asyncpg.InternalClientError as error:
        raise ProbeError(f"the server does not answer as PostgreSQL does: {error}") from error


class Observer:
    """Reads one server over at most one connection, which stays open until `close`."""

    def __init__(self, name: str, address: Address) -> None:
        self.name = name
        self.address = address
        self._connection: Connection | None = None
        self._identity: ServerIdentity | None = None

    @property
    def connected(self) -> bool:
        return self._connection is not None

    async def read(self, named_locks: Sequence[str] = ()) -> ServerReading:
        """Raises ProbeError. After that or a cancellation, the next read connects afresh.

        PostgreSQL has no locks by name, so `named_locks` gives nothing.
        """
        try:
            with translated():
                if self._connection is None or self._identity is None:
                    self._connection = await connect(
                        self.address, server_settings={"application_name": OBSERVER_NAME}
                    )
                    self._identity = await _identify(self._connection)
                return self._reading(self._identity, await self._connection.fetch(_SAMPLE))
        except BaseException:
            if self._connection:
                self._connection.terminate()
            self._connection = None
            raise

    @property
    def connection(self) -> Connection:
        """That of the last `read`, for more read-only statements."""
        if self._connection is None:
            raise ProbeError("not connected")
        return self._connection

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.terminate()  # It says goodbye, and waits for no answer.

    def _reading(self, identity: ServerIdentity, rows: Sequence[Any]) -> ServerReading:
        sessions, transactions = [], []
        waits: list[LockWait] = []
        running = hidden = 0
        for row in rows:
            pid, user, host, db, state, seconds, wait, text, xid, age, blockers, _, _ = row
            if pid is None:
                uptime, prepared, finished = seconds, row[-2], row[-1]
                continue
            if state is None:
                state, hidden = "hidden", hidden + 1
            running += state == "active"
            info, escaped = (None, False) if text is None else _statement(text)
            seconds = max(0, seconds or 0)
            user, db = _name(user or b""), db and _name(db)
            sessions.append(
                Session(
                    self.name, pid, user, host or "", db, state, seconds, wait, info, None, escaped
                )
            )
            if xid is not None:
                phase = "LOCK WAIT" if blockers else "RUNNING" if state == "active" else state
                transactions.append(Transaction(xid or f"pid {pid}", phase, pid, max(0, age or 0)))
            if blockers:
                waits += (_lock_wait(pid, holder, wait) for holder in dict.fromkeys(blockers))
        return ServerReading(
            identity=identity,
            uptime_seconds=uptime,
            sessions=tuple(sessions),
            transactions=None if hidden else tuple(transactions),
            prepared=tuple(map(_name, prepared)),
            named_locks={},
            lock_waits=tuple(waits) if waits or not hidden else None,
            counters={"queries": finished, "connected": len(sessions)}
            | ({} if hidden else {"running": running}),
            gaps={"sessions": _MISSING_GRANT} if hidden else {},
        )


async def _identify(connection: Connection) -> ServerIdentity:
    ((version, host, port, datadir),) = await connection.fetch(_IDENTITY)
    if connection.get_settings().server_encoding == "SQL_ASCII":
        # Else the server checks every byte as UTF-8, and one bad one fails the whole reading.
        await connection.execute("SET client_encoding = SQL_ASCII")
    return ServerIdentity("postgresql", version, None, host, port, datadir)


def _name(raw: bytes) -> str:
    return raw.decode("utf-8", "backslashreplace")


def _statement(text: bytes) -> tuple[str | None, bool]:
    try:
        return text.decode() or None, False
    except UnicodeDecodeError:
        return text.replace(b"\\", b"\\\\").decode(errors="backslashreplace"), True


def _lock_wait(waiting: int, holder: int, event: str) -> LockWait:
    kind = event.removeprefix("Lock: ")
    what = "row lock" if kind in ("transactionid", "tuple") else f"{kind} lock"
    return LockWait(waiting, holder, what if holder else f"{what} of a prepared transaction")
