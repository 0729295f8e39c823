"""Connections to the ledger."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

import asyncpg
import msgspec

from console.base.errors import LabError, Unknown
from probes.postgres import connection as postgres
from probes.records import Address, ProbeError

if TYPE_CHECKING:
    from asyncpg.pool import PoolConnectionProxy

    Connection = asyncpg.Connection[Any] | PoolConnectionProxy[Any]
else:
    Connection = asyncpg.Connection

T = TypeVar("T")
MAX_CONNECTIONS = 4
PATIENCE_SECONDS = 30
DRIVER_ERRORS = (
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    OSError,
    ProbeError,
)


class LedgerTrouble(Unknown):
    """The ledger did not answer. A write may or may not have happened."""


@contextmanager
def troubles_as(kind: type[LabError], who: str) -> Iterator[None]:
    try:
        yield
    except DRIVER_ERRORS as error:
        cause = str(error).partition("\n")[0] or "no answer in time"
        raise kind(f"{who}: {cause}") from error


def nanoseconds(column: str) -> str:
    return f"(extract(epoch FROM {column}) * 1e9)::bigint"


def as_json(value: object) -> str | None:
    return None if value is None else msgspec.json.encode(value).decode()


async def records(
    connection: Connection, kind: type[T], select: str, *arguments: object
) -> list[T]:
    """The rows of a query, as records with fields named like its columns."""
    rows = await connection.fetch(f"SELECT row_to_json(it) FROM ({select}) it", *arguments)
    return [msgspec.json.decode(row[0], type=kind) for row in rows]


class Ledger:
    """A few connections, opened as they are needed. Every time in it is the server's own."""

    def __init__(self, pool: "asyncpg.Pool[Any]") -> None:
        self._pool = pool

    @classmethod
    async def open(cls, address: Address, **arguments: Any) -> "Ledger":
        async def keep_session(_: object) -> None:
            """Nothing changes a session's state, so a reset would waste a round trip."""

        pool = asyncpg.create_pool(
            min_size=0,
            max_size=MAX_CONNECTIONS,
            connect=lambda *_, **__: postgres.connect(
                address, timeout=PATIENCE_SECONDS, **arguments
            ),
            reset=keep_session,
        )
        return cls(await pool)

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        with troubles_as(LedgerTrouble, "the ledger"):
            async with self._pool.acquire(timeout=PATIENCE_SECONDS) as connection:
                try:
                    async with asyncio.timeout(PATIENCE_SECONDS):
                        yield connection
                except (TimeoutError, asyncio.CancelledError):
                    # Handing it back would wait on a server that may be hung.
                    with suppress(asyncpg.InterfaceError):
                        connection.terminate()
                    raise

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        async with self.connection() as connection:
            # Whatever the server's default: what follows a lock must see what its holder wrote.
            await connection.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
            try:
                yield connection
            except Exception:
                with suppress(*DRIVER_ERRORS):
                    await connection.execute("ROLLBACK")
                raise
            await connection.execute("COMMIT")

    async def records(self, kind: type[T], select: str, *arguments: object) -> list[T]:
        async with self.connection() as connection:
            return await records(connection, kind, select, *arguments)

    async def values(self, sql: str, *arguments: object) -> list[Any]:
        """The first column of every row."""
        async with self.connection() as connection:
            return [row[0] for row in await connection.fetch(sql, *arguments)]

    async def close(self) -> None:
        with suppress(*DRIVER_ERRORS):
            await asyncio.wait_for(self._pool.close(), 2)
