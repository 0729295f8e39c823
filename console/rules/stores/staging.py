"""Artifacts as tables, in the PostgreSQL database that the rows came from."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import asyncpg

from console.rules.bindings import database_of
from console.rules.ledger.database import PATIENCE_SECONDS, troubles_as
from console.rules.plans.compiled import ROW
from console.rules.sources.datasets import Dataset, Table
from console.rules.stores.base import Store, StoreTrouble
from console.rules.tasks import digest_of
from probes.postgres.connection import Connection, connect
from probes.records import Address

# A row's text depends on these.
_FIXED_TEXT = """
    SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; SET LOCAL extra_float_digits = 1
"""
_EXISTS = "SELECT to_regclass($1) IS NOT NULL"


class StagingStore(Store):
    """A key is a table's name. The transaction that makes it holds an advisory lock on the name,
    so whoever gets that lock knows that the transaction's fate is decided.
    """

    def __init__(self, address: Address, schema: str, scan_seconds: float) -> None:
        self._scan_seconds = scan_seconds
        self.address = address
        self.schema = schema
        self.location = f"{database_of(address)}/{schema}"

    def reaches(self, dataset: Dataset) -> bool:
        return (
            isinstance(dataset, Table)
            and dataset.engine == "postgresql"
            and database_of(dataset.address) == database_of(self.address)
        )

    def table(self, key: str) -> Table:
        return Table("postgresql", self.address, key, (ROW,), self.schema)

    @asynccontextmanager
    async def writing(
        self, keys: list[str], timeout_seconds: float, lease_seconds: float
    ) -> AsyncIterator[Connection]:
        """A transaction in which to make these tables. It rolls back unless it is committed."""
        async with self._connection(patience=None) as connection:
            if not await connection.fetchval("SELECT to_regnamespace($1)", self.schema):
                with suppress(asyncpg.UniqueViolationError):
                    await connection.execute(f'CREATE SCHEMA IF NOT EXISTS "{self.schema}"')
            # The server itself ends the transaction of a runner that hangs or vanishes.
            await connection.execute(f"""
                SET statement_timeout = {min(int(timeout_seconds * 1000) + 1000, 2**31 - 1)};
                SET idle_in_transaction_session_timeout = {int(lease_seconds * 1000)}
            """)
            async with self._cancelling(connection):
                await connection.transaction(isolation="repeatable_read").start()
                for key in keys:
                    await connection.execute("SELECT pg_advisory_xact_lock(hashtext($1))", key)
                yield connection

    async def measure(self, connection: Connection, key: str) -> tuple[str, int]:
        """A table's digest and size. Each row has its number, so their order counts too."""
        await connection.execute(_FIXED_TEXT)
        ((count, total, size),) = await connection.fetch(
            f"""
            SELECT count(*), sum(hashtextextended(ROW(staged.*)::text, 0))::text,
                pg_table_size($1::text::regclass)
            FROM {self._quoted(key)} staged
            """,
            self._quoted(key),
        )
        return digest_of(count, total), size

    async def discard(self, connection: Connection, key: str) -> None:
        await connection.execute(f"DROP TABLE IF EXISTS {self._quoted(key)}")

    async def holds(self, key: str) -> bool:
        async with self._connection() as connection:
            return bool(await connection.fetchval(_EXISTS, self._quoted(key)))

    async def digest_of(self, key: str) -> str | None:
        async with self._connection(self._scan_seconds) as connection:
            await self._await_decision(connection, key)
            # Closing ends it. A ROLLBACK would wait for ever on a server that has gone silent.
            await connection.execute("BEGIN READ ONLY")
            if not await connection.fetchval(_EXISTS, self._quoted(key)):
                return None
            return (await self.measure(connection, key))[0]

    async def remove(self, key: str) -> None:
        async with self._connection() as connection:
            await self._await_decision(connection, key)
            await self.discard(connection, key)

    async def keys(self, older_than: float, batch: int) -> AsyncIterator[list[str]]:
        """A table has no age. It needs none, as it appears only after its row in the ledger."""
        select = """
            SELECT tablename::text FROM pg_tables WHERE schemaname = $1 AND tablename > $2
            ORDER BY tablename LIMIT $3
        """
        found = [""]
        while found:
            async with self._connection() as connection:
                rows = await connection.fetch(select, self.schema, found[-1], batch)
            yield (found := [row[0] for row in rows])

    async def _await_decision(self, connection: Connection, key: str) -> None:
        await connection.execute("SET lock_timeout = '5s'")
        try:
            await connection.execute("SELECT pg_advisory_xact_lock_shared(hashtext($1))", key)
        except asyncpg.LockNotAvailableError as error:
            raise StoreTrouble("the staging database has yet to decide a commit") from error

    def _quoted(self, key: str) -> str:
        return ".".join('"{}"'.format(name.replace('"', '""')) for name in (self.schema, key))

    @asynccontextmanager
    async def _cancelling(self, connection: Connection) -> AsyncIterator[None]:
        """A closed socket does not stop a statement, so let the driver's cancel request land."""
        try:
            yield
        except asyncio.CancelledError:
            with suppress(Exception):
                await asyncio.wait_for(connection.execute("ROLLBACK"), 5)
            raise

    @asynccontextmanager
    async def _connection(
        self, patience: float | None = PATIENCE_SECONDS
    ) -> AsyncIterator[Connection]:
        with troubles_as(StoreTrouble, "the staging database"):
            connection = await connect(
                self.address, timeout=PATIENCE_SECONDS, command_timeout=patience
            )
            try:
                yield connection
            finally:
                connection.terminate()
