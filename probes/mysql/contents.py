"""Telling whether a server's data has changed, and what a restart would undo."""

import re
from collections.abc import Callable

from probes.looks import text
from probes.mysql.fingerprint import PLAIN_SQL, SYSTEM_SCHEMAS, Select, read_part
from probes.mysql.queries import quoted_name
from probes.records import Record

_WRITES = re.compile(
    r"Com_(insert|update|delete|replace|load|truncate|create|alter|drop|rename|import|xa_commit"
    r"|grant|revoke).*|gtid_(executed|binlog_pos)"
)
_COLUMNS = (
    "SELECT table_schema, table_name, column_name, data_type FROM information_schema.columns "
    "WHERE table_schema NOT IN {schemas} ORDER BY ordinal_position"
)
_TABLES = (
    "SELECT table_schema, table_name, table_type FROM information_schema.tables "
    "WHERE table_schema NOT IN {schemas} AND table_type NOT IN ('VIEW', 'TEMPORARY') "
    "AND engine NOT IN ('FEDERATED', 'SPIDER', 'CONNECT', 'MEMORY')"
)
_SET_WHILE_RUNNING = {
    "mysql": "SELECT variable_name FROM performance_schema.variables_info "
    "JOIN performance_schema.global_variables USING (variable_name) "
    "WHERE variable_source = 'DYNAMIC'",
    "mariadb": "SELECT LOWER(variable_name) FROM information_schema.system_variables "
    "WHERE global_value_origin = 'SQL'",
}


class WarmState(Record):
    """What a restart would undo."""

    globals: dict[str, str | None]
    """Those that SET GLOBAL has set."""
    replicas_stopped: bool = False


async def write_counts(select: Select) -> list[str]:
    """Cheap. While the server runs on and these stay the same, nothing was written."""
    rows = [
        *await select("SHOW GLOBAL STATUS LIKE 'Com%'"),
        *await select("SHOW GLOBAL VARIABLES LIKE 'gtid%'"),
    ]
    return [text(value) for name, value in rows if _WRITES.fullmatch(text(name))]


async def row_digests(select: Select, skip: Callable[[str, str], bool]) -> dict[str, str]:
    """For each table, a value that is the same for the same rows. It reads them all."""
    await select(PLAIN_SQL)
    columns: dict[tuple[str, str], list[str]] = {}
    for row in await select(_COLUMNS.format(schemas=SYSTEM_SCHEMAS)):
        schema, table, column, kind = map(text, row)
        # A FLOAT's own text has only six digits.
        value = quoted_name(column) + (" + 0e0" if kind == "float" else "")
        columns.setdefault((schema, table), []).append(f"QUOTE(CAST({value} AS BINARY))")
    digests = {}
    for row in await select(_TABLES.format(schemas=SYSTEM_SCHEMAS)):
        schema, table, kind = map(text, row)
        if skip(schema, table):
            continue
        whole = ", ',', ".join(columns.get((schema, table), ["NULL"]))
        digest = f"CAST(CONV(LEFT(SHA2(CONCAT({whole}), 256), 16), 16, 10) AS UNSIGNED)"
        history = " FOR SYSTEM_TIME ALL" if kind == "SYSTEM VERSIONED" else ""
        # A row too long to join has no digest, and must then equal nothing.
        [totals] = await select(
            f"SELECT COUNT(*), CAST(SUM(IFNULL({digest}, UUID_SHORT())) AS CHAR) "
            f"FROM {quoted_name(schema, table)}{history}"
        )
        digests[f"{schema}.{table}"] = " ".join(map(text, totals))
    return digests


async def read_warm_state(select: Select, engine: str) -> WarmState:
    names = [text(name) for (name,) in await select(_SET_WHILE_RUNNING[engine])]
    values = await global_values(select, [it for it in names if not it.startswith("gtid_")])
    channels = (await read_part(select, engine, "replication")).values()
    is_running = any({"receiver running", "applier running"} & {*it} for it in channels)
    return WarmState(values, replicas_stopped=bool(channels) and not is_running)


async def global_values(select: Select, names: list[str]) -> dict[str, str | None]:
    if not names:
        return {}
    [values] = await select("SELECT " + ", ".join(f"@@GLOBAL.{quoted_name(it)}" for it in names))
    texts = (None if it is None else text(it) for it in values)
    return dict(zip(names, texts, strict=True))
