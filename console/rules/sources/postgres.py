"""PostgreSQL tables, copied out as text in one snapshot. No driver gets to convert a value."""

from dataclasses import replace

import asyncpg
import polars as pl

from console.rules.sources.datasets import Table
from console.rules.sources.matching import match
from console.rules.sources.postgres_tables import describe, order_of, quoted, without_values
from console.rules.sources.rows import BATCH_BYTES, Rows, Spool, Wanted
from probes.postgres.connection import Connection, connect
from probes.records import ProbeError

_SETTINGS = """
    SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL extra_float_digits = 3
"""
_WIDENED = {"money": "::numeric", "bpchar": "::text"}  # That drops the padding of a char(n).


async def read_postgres(table: Table, wanted: Wanted) -> Rows:
    connection = await connect(table.address)
    try:
        await connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        rows = await _copy(connection, table, wanted)
        await connection.close()
    except asyncpg.PostgresError as error:
        raise ProbeError(without_values(error)) from error
    except (asyncpg.InterfaceError, ConnectionError) as error:
        raise ProbeError("the connection was lost") from error
    finally:
        connection.terminate()
    return rows


async def _copy(connection: Connection, table: Table, wanted: Wanted) -> Rows:
    await connection.execute(_SETTINGS)
    described = await describe(connection, table)
    found = match(wanted.columns, described.columns)
    wanted, read, notes = replace(wanted, columns=found.columns), found.names.values(), found.notes
    columns = (quoted(it) + _WIDENED.get(described.columns[it][1], "") for it in read)
    # The leading 0 keeps a row of one NULL from being a blank line.
    statement = f"SELECT 0, {', '.join(columns)} FROM {described.name} AS source"
    if wanted.ordered:
        order, ties = await order_of(connection, table, described, read)
        statement, notes = f"{statement} ORDER BY {order}", notes + ties
    spool, pending = Spool(wanted), bytearray()

    def flush() -> None:
        schema = {"lead": pl.String, **spool.schema}
        spool.add(pl.read_csv(bytes(pending), has_header=False, schema=schema).drop("lead"))
        pending.clear()

    async def receive(whole_rows: bytes) -> None:
        pending.extend(whole_rows)
        if len(pending) >= BATCH_BYTES:
            flush()

    status = await connection.copy_from_query(statement, output=receive, format="csv")
    if pending:
        flush()
    assert status == f"COPY {spool.count}"
    return spool.rows(found.typed, notes)
