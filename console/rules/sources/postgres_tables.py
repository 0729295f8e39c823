"""What the worker and the SQL back end both need to know of a PostgreSQL table."""

import asyncpg

from console.base.errors import BadInput
from console.rules.sources.datasets import Table
from console.rules.sources.matching import Stored, check_order, order_not_unique
from probes.postgres import Connection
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
    WITH RECURSIVE listed(name, type) AS (
        SELECT attname, atttypid FROM pg_attribute
        WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
        UNION ALL
        SELECT name, typbasetype FROM listed JOIN pg_type ON pg_type.oid = type WHERE typtype = 'd'
    )
    SELECT name, typname FROM listed JOIN pg_type ON pg_type.oid = type WHERE typtype <> 'd'
"""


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
    return Described(name, {it: (_KINDS.get(kind, "text"), kind) for it, kind in listed})


async def checked_order(connection: Connection, table: Table, described: Described) -> str:
    """The list for ORDER BY, once it is known to leave no tie."""
    check_order(table.order_by, described.columns)
    order = ", ".join(f"source.{quoted(column)}" for column in table.order_by)
    tie = (
        f"SELECT true FROM {described.name} AS source GROUP BY {order} HAVING count(*) > 1 LIMIT 1"
    )
    if await connection.fetchval(tie):
        raise order_not_unique(table.order_by)
    return order


def without_values(error: asyncpg.PostgresError) -> str:
    """An error's message, unless it is of a class whose messages can quote a cell."""
    state = error.sqlstate or ""
    if state[:2] in ("08", "25", "28", "3D", "3F", "40", "42", "53", "54", "55", "57"):
        return f"{error.args[0]} (SQLSTATE {state})"
    return f"the server answered {type(error).__name__} (SQLSTATE {state})"
