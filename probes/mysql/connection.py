"""Connections to MySQL and MariaDB, with the driver's errors as ProbeError."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from asyncmy.connection import Connection
from asyncmy.cursors import Cursor
from asyncmy.errors import MySQLError

from probes.records import Address, LoginRefused, ProbeError, Unreachable
from probes.tls import refuse_if_untrusted, tls_context, with_tls_decided

Rows = Sequence[tuple[Any, ...]]
_ACCESS_DENIED = 1045
_CLIENT_ERRORS = range(2000, 3000)  # The connection failed, not just the statement.


class _QuietCursor(Cursor):
    """SHOW PROCESSLIST always warns; fetching that would cost a round trip and a log line."""

    async def _show_warnings(self, conn: Connection) -> None:
        return None


async def connect(address: Address, *, raw_text: bool = False) -> Connection:
    """Log in, with autocommit on. It can hang on a stopped server: give it a deadline."""
    address = await with_tls_decided(address, postgres=False)
    connection = Connection(
        host=address.host,
        port=address.port,
        unix_socket=address.unix_socket,
        user=address.user,
        password=address.password.encode(),
        database=address.database,
        ssl=tls_context(address),
        charset="utf8mb4",
        use_unicode=not raw_text,
        autocommit=True,
        cursor_cls=_QuietCursor,
        program_name="labdeck",
        # Asking an unverified peer for its key is safe only where nobody can sit in between.
        allow_public_key_retrieval=address.is_local,
    )
    try:
        await connection.connect()
    except BaseException as error:
        connection.close()
        if isinstance(error, MySQLError | OSError):
            refuse_if_untrusted(address, error)
            raise as_probe_error(error) from error
        raise
    return connection


async def rows(connection: Connection, statement: str, arguments: Sequence[object] = ()) -> Rows:
    """Run one statement. Values go in `arguments`, for its `%s` marks."""
    try:
        cursor = connection.cursor()
        await cursor.execute(statement, tuple(arguments) or None)
        return tuple(await cursor.fetchall())
    except (MySQLError, OSError) as error:
        raise as_probe_error(error) from error


async def disconnect(connection: Connection) -> None:
    """Say goodbye, so that the server logs no aborted connection."""
    try:
        with suppress(MySQLError, OSError):
            await connection.ensure_closed()
    finally:
        connection.close()


class StatementFailed(ProbeError):
    """The server answered with an error, and the connection still works."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"{message} (error {code})")
        self.code = code


class _AccessDenied(StatementFailed, LoginRefused):
    pass


def as_probe_error(error: MySQLError | OSError) -> ProbeError:
    for cause in (error, error.__cause__, error.__context__):
        if isinstance(cause, ConnectionRefusedError | FileNotFoundError):
            return Unreachable("connection refused")
    if isinstance(error, MySQLError) and len(error.args) == 2:
        code, message = error.args
        if isinstance(code, int) and code >= 1000 and code not in _CLIENT_ERRORS:
            kind = _AccessDenied if code == _ACCESS_DENIED else StatementFailed
            return kind(code, str(message))
        return ProbeError(str(message) or "the connection was lost")
    return ProbeError(str(error) or "the connection was lost")
