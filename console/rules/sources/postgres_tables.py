"""What the worker and the SQL back end both need to know of a PostgreSQL table."""

from collections.abc import Iterable

import asyncpg

from console.base.errors import BadInput
from console.rules.sources.datasets import Table
from console.rules.sources.matching import Stored, check_order, tie_notes
from probes.postgres.connection import Connection
from probes.records import Record

_KINDS: dict[str, Stored] = {
    "int2": "integer",
    "int4": "integer",
    "int8": "integer",
    "numeric": "decimal",
    "money": "decimal",
    "float4": "float",
    "float8": "float",
    "bool": "bool",
    "date": "local",
    "timestamp": "local",
    "timestamptz": "instant",
}
_COLUMNS = """
    WITH RECURSIVE listed(name, type, place) AS (
        SELECT attname, atttypid, attnum FROM pg_attribute
        WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT name, typbasetype, place
        FROM listed JOIN pg_type ON pg_type.oid = type WHERE typtype = 'd'
    )
    SELECT name, typname FROM listed JOIN pg_type ON pg_type.oid = type WHERE typtype <> 'd'
    ORDER BY place
"""


class RowsHidden(BadInput):
    def __init__(self) -> None:
        super().__init__(
            "row-level security may hide some of its rows from this account; to check only those "
            "that it sees, add accept_row_security = true to the dataset's binding"
        )


class Described(Record):
    name: str
    """Quoted, for a statement."""
    columns: dict[str, tuple[Stored, str]]
    """Each column's kind and type. Types without a kind of their own are read as their text."""


def quoted(*names: str | None) -> str:
    return ".".join('"' + name.replace('"', '""') + '"' for name in names if name is not None)


async def describe(connection: Connection, table: Table) -> Described:
    name = quoted(table.schema, table.table)
    listed = await connection.fetch(_COLUMNS, name)
    if not listed:
        raise BadInput(f"there is no table {name}")
    if not table.accept_row_security:
        try:  # With this off, the server refuses what a policy would filter, even under a view.
            await connection.execute(f"SET LOCAL row_security = off; SELECT FROM {name} LIMIT 0")
        except asyncpg.InsufficientPrivilegeError as error:
            if getattr(error, "server_source_function", None) == "check_enable_rls":
                raise RowsHidden from error
            raise
    return Described(name, {it: (_KINDS.get(kind, "text"), kind) for it, kind in listed})


async def order_of(
    connection: Connection, table: Table, described: Described, read: Iterable[str]
) -> tuple[str, tuple[str, ...]]:
    """A list for ORDER BY under which only rows that are read alike tie, and any finding."""
    check_order(table.order_by, described.columns)
    terms = [f"source.{quoted(column)}" for column in table.order_by]
    order = ", ".join(terms)
    tie = (
        f"SELECT true FROM {described.name} AS source GROUP BY {order} HAVING count(*) > 1 LIMIT 1"
    )
    if terms and not await connection.fetchval(tie):
        return order, ()
    for name in read:
        kind, column = described.columns[name][0], f"source.{quoted(name)}"
        terms += [] if kind == "text" else [column]
        if kind in ("text", "decimal", "float"):  # 1.0 and 1.00 are equal, and so are 0 and -0.
            terms.append(f'{column}::text COLLATE "C"')
    return ", ".join(terms), tie_notes(table.order_by)


def without_values(error: asyncpg.PostgresError) -> str:
    """An error's message, unless it is of a class whose messages can quote a cell."""
    state = error.sqlstate or ""
    if state[:2] in ("08", "25", "28", "3D", "3F", "40", "42", "53", "54", "55", "57"):
        return f"{error.args[0]} (SQLSTATE {state})"
    return f"the server answered {type(error).__name__} (SQLSTATE {state})"
