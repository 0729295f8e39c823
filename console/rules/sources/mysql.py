"""MySQL and MariaDB tables, streamed as text in one snapshot. No driver gets to convert a value."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

import polars as pl
from asyncmy.connection import Connection
from asyncmy.cursors import SSCursor
from asyncmy.errors import MySQLError

from console.base.errors import BadInput, Unknown
from console.databases.mysql import mysql_client
from console.rules.plans.format import Column
from console.rules.sources.datasets import Table
from console.rules.sources.matching import Stored, check_order, match, tie_notes
from console.rules.sources.rows import BATCH_BYTES, Rows, Spool, Wanted, raw_name
from probes.mysql import connection as mysql
from probes.mysql.queries import quoted_name
from probes.records import LoginRefused, ProbeError

_FETCH_ROWS = 500
_LONGEST_VERBATIM = 16384
_NO_SUCH_TABLE = (1046, 1049, 1146)
_SETTINGS = (
    "SET NAMES utf8mb4",  # A server's init_connect can undo what the handshake chose.
    # A server's own sql_select_limit would drop rows, and its max_sort_length would leave ties.
    "SET time_zone = '+00:00', sql_mode = '', sql_select_limit = 18446744073709551615,"
    " max_sort_length = 16384, sort_buffer_size = 4194304, net_write_timeout = 600",
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
    "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
)
_KINDS: dict[Stored, str] = {
    "integer": "tinyint smallint mediumint int bigint year bit",
    "decimal": "decimal",
    "float": "float double",
    "local": "date datetime",
    "instant": "timestamp",
    "text": "char varchar tinytext text mediumtext longtext enum set json time uuid inet4 inet6",
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}
# A FLOAT prints only six digits, a BIT as bytes, and a TIMESTAMP without its zone.
_SPELLED = {
    "float": "CAST({} AS DOUBLE)",
    "double": "CAST({} AS DOUBLE)",
    "bit": "CAST({} AS UNSIGNED)",
    "timestamp": "CONCAT({}, 'Z')",
}


async def read_mysql(table: Table, wanted: Wanted) -> Rows:
    async with _in_a_snapshot(table) as connection:
        return await _stream(connection, table, wanted)


async def column_kinds(table: Table) -> dict[str, Stored]:
    async with _in_a_snapshot(table) as connection:
        types = await _types(connection, quoted_name(table.schema, table.table))
    return {column: _KIND_OF.get(kind, "other") for column, kind in types.items()}


async def read_verbatim(table: Table, columns: Sequence[str], wanted: Wanted) -> Spool:
    """These columns whatever their types, in any order. Bytes come as `0x` and their digits.

    A long value comes as its digest: in digits, the server would cut it to NULL.
    """
    name = quoted_name(table.schema, table.table)
    async with _in_a_snapshot(table) as connection:
        types = await _types(connection, name)
        spool = Spool(replace(wanted, columns=dict.fromkeys(columns, Column("text"))))
        listed = ", ".join(_verbatim(quoted_name(it), types[it]) for it in columns)
        await _fill(spool, connection, f"SELECT {listed} FROM {name}")
    return spool


@asynccontextmanager
async def _in_a_snapshot(table: Table) -> AsyncIterator[Connection]:
    try:
        async with mysql_client("its server", table.address) as client:
            try:
                for statement in _SETTINGS:
                    await mysql.rows(client.connection, statement)
                yield client.connection
            except BaseException:
                client.connection.close()  # A goodbye would wait behind the rows still to come.
                raise
    except Unknown as error:
        kind = LoginRefused if isinstance(error.__cause__, LoginRefused) else ProbeError
        raise kind(str(error.__cause__)) from error
    except (MySQLError, ConnectionError) as error:
        # While rows are being made, a server's message can quote one.
        code = next((it for it in error.args if isinstance(it, int)), "unknown")
        raise ProbeError(f"reading stopped with error {code}") from error


async def _types(connection: Connection, name: str) -> dict[str, str]:
    try:
        listed = await mysql.rows(connection, f"SHOW COLUMNS FROM {name}")
    except mysql.StatementFailed as error:
        if error.code in _NO_SUCH_TABLE:
            raise BadInput(str(error)) from error
        raise
    spelled = ((row[0], row[1] if isinstance(row[1], str) else row[1].decode()) for row in listed)
    return {column: kind.replace("(", " ").split()[0] for column, kind in spelled}


async def _stream(connection: Connection, table: Table, wanted: Wanted) -> Rows:
    name = quoted_name(table.schema, table.table)
    types = await _types(connection, name)
    stored = {column: (_KIND_OF.get(kind, "other"), kind) for column, kind in types.items()}
    found = match(wanted.columns, stored)
    wanted, read, notes = replace(wanted, columns=found.columns), found.names.values(), found.notes
    listed = ", ".join(_as_text(quoted_name(it), types[it]) for it in read)
    statement = f"SELECT {listed} FROM {name}"
    if wanted.ordered:
        check_order(table.order_by, types)
        order = list(map(quoted_name, table.order_by))
        tie = f"SELECT 1 FROM {name} GROUP BY {', '.join(order)} HAVING COUNT(*) > 1 LIMIT 1"
        if not order or await mysql.rows(connection, tie):
            order += (term for it in read for term in _by_value(quoted_name(it), stored[it][0]))
            notes += tie_notes(table.order_by)
        statement += f" ORDER BY {', '.join(order)}"
    spool = Spool(wanted)
    await _fill(spool, connection, statement)
    rows = spool.rows(found.typed, notes)
    # As PostgreSQL and Parquet give it: the shortest spelling that is this FLOAT and no other.
    floats = pl.col([raw_name(at) for at, it in enumerate(read) if types[it] == "float"])
    shortest = floats.cast(pl.Float64).cast(pl.Float32).cast(pl.String)
    return replace(rows, frame=rows.frame.with_columns(shortest))


def _by_value(column: str, kind: Stored) -> Iterator[str]:
    """Terms that order as PostgreSQL's do. A collation or a long common start would leave ties."""
    yield f"{column} IS NULL"
    if kind == "text":
        yield f"CAST(CONVERT(LEFT({column}, 100) USING utf8mb4) AS BINARY)"
        yield f"UNHEX(SHA2({column}, 256))"
    else:
        yield column


def _as_text(column: str, kind: str) -> str:
    return f"CONVERT({_SPELLED.get(kind, '{}').format(column)} USING utf8mb4)"


def _verbatim(column: str, kind: str) -> str:
    if kind not in _KIND_OF:
        value, text = f"CAST({column} AS BINARY)", f"CONCAT('0x', HEX({column}))"
    else:
        value = text = _as_text(column, kind)
    if _KIND_OF.get(kind, "text") != "text":
        return text
    digest = f"CONCAT('(long, with SHA-256 ', SHA2({value}, 256), ')')"
    return f"IF(LENGTH({value}) > {_LONGEST_VERBATIM}, {digest}, {text})"


async def _fill(spool: Spool, connection: Connection, statement: str) -> None:
    cursor = connection.cursor(SSCursor)
    await cursor.execute(statement)
    pending = pl.DataFrame(schema=spool.schema)
    while fetched := await cursor.fetchmany(_FETCH_ROWS):
        by_column = list(zip(*fetched, strict=True))
        pending.vstack(pl.DataFrame(by_column, spool.schema, orient="col"), in_place=True)
        if pending.estimated_size() >= BATCH_BYTES or pending.n_chunks() >= 100:
            spool.add(pending)
            pending = pending.clear()
    spool.add(pending)
