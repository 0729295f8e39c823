"""What a server is set up with: settings, accounts, definitions and scheduled work. No rows.

No statement here selects a password or its hash. A stored program's text may hold one, so only
its digest is read.
"""

import re
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from probes.looks import text
from probes.mysql.connection import Rows, StatementFailed
from probes.records import Record

Select = Callable[[str], Awaitable[Rows]]
Items = dict[str, tuple[str, ...]]
"""Each thing's name, and what is so of it."""

PLAIN_SQL = "SET SESSION sql_mode = 0"
"""A leftover global sql_mode would change what the statements here mean."""
SYSTEM_SCHEMAS = "('mysql', 'sys', 'information_schema', 'performance_schema')"
# These move with every commit or start, or differ between any two servers. Nobody sets them.
_MOVING = re.compile(
    r"gtid_(executed|owned|purged|(binlog|current|slave)_pos|binlog_state)|init_file|server_uid"
    r"|innodb_buffer_pool_(dump|load)_now|skip_(replica|slave)_start"
)
_SECRET = re.compile(r".*(password|pwd|_auth|secret|token)")


def _digest(column: str) -> str:
    return f"CONCAT('text ', LEFT(SHA2({column}, 256), 12))"


def _of_tables(view: str, facts: str, schema: str = "table_schema") -> str:
    return (
        f"SELECT CONCAT({schema}, '.', table_name), {facts} FROM information_schema.{view} "
        f"WHERE {schema} NOT IN {SYSTEM_SCHEMAS}"
    )


def _of_programs(kind: str, facts: str) -> str:
    return (
        f"SELECT CONCAT({kind}_schema, '.', {kind}_name), {facts} "
        f"FROM information_schema.{kind}s WHERE {kind}_schema <> 'sys'"
    )


def _privileges(level: str, scope: str, privilege: str = "privilege_type") -> str:
    return (
        f"SELECT CONCAT(grantee, ' on ', {scope}), {privilege}, "
        f"IF(is_grantable = 'YES', 'GRANT OPTION', NULL) FROM information_schema.{level}_privileges"
    )


_ACCOUNT = "CONCAT(QUOTE(user), '@', QUOTE(host))"
_TABLE = "table_schema, '.', table_name"
# A row is a name, then facts about it.
_BOTH = {
    "variable": ["SHOW GLOBAL VARIABLES"],
    "account": [
        f"SELECT {_ACCOUNT}, plugin, CONCAT('requires ', NULLIF(ssl_type, '')), "
        "IF(password_expired = 'Y', 'expired', NULL), "
        "CONCAT('at most ', NULLIF(max_user_connections, 0), ' connections') FROM mysql.user"
    ],
    "grant": [
        _privileges("user", "'*.*'") + " WHERE privilege_type <> 'USAGE'",
        _privileges("schema", "table_schema, '.*'"),
        _privileges("table", _TABLE),
        _privileges("column", _TABLE, "CONCAT(privilege_type, ' (', column_name, ')')"),
        f"SELECT CONCAT({_ACCOUNT}, ' on ', db, '.', routine_name), proc_priv "
        "FROM mysql.procs_priv",
    ],
    "schema": ["SELECT schema_name, default_collation_name FROM information_schema.schemata"],
    "table": [
        _of_tables("tables", "LOWER(NULLIF(table_type, 'BASE TABLE')), engine, table_collation"),
        _of_tables(
            "columns",
            "CONCAT_WS(' ', CONCAT('column ', ordinal_position), column_name, column_type, "
            "collation_name, IF(is_nullable = 'NO', 'not null', NULL), "
            "CONCAT('default ', NULLIF(column_default, 'NULL')), NULLIF(extra, ''), "
            "NULLIF(generation_expression, ''))",
        ),
        _of_tables(
            "statistics",
            "CONCAT_WS(' ', IF(non_unique, 'index', 'unique index'), index_name, "
            "CONCAT('part ', seq_in_index), column_name, sub_part)",
        ),
        _of_tables(
            "referential_constraints",
            "CONCAT_WS(' ', 'foreign key', constraint_name, 'to', referenced_table_name, "
            "'on update', update_rule, 'on delete', delete_rule)",
            "constraint_schema",
        ),
        _of_tables("table_constraints", "CONCAT('check ', constraint_name)")
        + " AND constraint_type = 'CHECK'",
        _of_tables("views", _digest("view_definition")),
    ],
    "routine": [_of_programs("routine", f"LOWER(routine_type), {_digest('routine_definition')}")],
    "trigger": [
        _of_programs(
            "trigger",
            "CONCAT_WS(' ', action_timing, event_manipulation, 'on', event_object_table), "
            + _digest("action_statement"),
        )
    ],
    "event": [
        _of_programs(
            "event",
            "LOWER(status), CONCAT('every ', interval_value, ' ', LOWER(interval_field)), "
            f"CONCAT('at ', execute_at), {_digest('event_definition')}",
        )
    ],
    "plugin": ["SELECT name, dl FROM mysql.plugin"],
}
_MYSQL = {
    "persisted variable": ["SELECT * FROM performance_schema.persisted_variables"],
    "account": [f"SELECT {_ACCOUNT}, 'locked' FROM mysql.user WHERE account_locked = 'Y'"],
    "grant": [
        "SELECT CONCAT(QUOTE(to_user), '@', QUOTE(to_host), ' roles'), from_user "
        "FROM mysql.role_edges"
    ],
    "replication": [
        "SELECT CONCAT('channel ', QUOTE(channel_name)), "
        "CONCAT('from ', user, '@', host, ':', port) "
        "FROM performance_schema.replication_connection_configuration",
        "SELECT CONCAT('channel ', QUOTE(channel_name)), CONCAT('receiver ', "
        "IF(service_state = 'OFF', 'stopped', 'running')) "
        "FROM performance_schema.replication_connection_status",
        "SELECT CONCAT('channel ', QUOTE(channel_name)), CONCAT('applier ', "
        "IF(service_state = 'OFF', 'stopped', 'running')) "
        "FROM performance_schema.replication_applier_status",
        "SELECT CONCAT('channel ', QUOTE(channel_name)), CONCAT(filter_name, ' ', filter_rule) "
        "FROM performance_schema.replication_applier_filters",
    ],
}
_MARIADB = {
    "account": [
        f"SELECT {_ACCOUNT}, 'locked' FROM mysql.global_priv "
        "WHERE JSON_EXTRACT(priv, '$.account_locked') = true"
    ],
    "grant": [f"SELECT CONCAT({_ACCOUNT}, ' roles'), role FROM mysql.roles_mapping"],
}
_OF_ENGINE = {"mysql": _MYSQL, "mariadb": _MARIADB}


class ServerFingerprint(Record):
    parts: dict[str, Items]
    """By kind: variable, account, table and so on."""
    gaps: dict[str, str] = {}  # noqa: RUF012 (msgspec copies it)
    """Each kind that could not be read, and why."""


async def read_fingerprint(select: Select, engine: str) -> ServerFingerprint:
    """Raises ProbeError if the connection fails. A refused statement costs only its kind."""
    await select(PLAIN_SQL)
    parts, gaps = {}, {}
    for kind in {**_BOTH, **_OF_ENGINE[engine], "replication": ()}:
        try:
            parts[kind] = await read_part(select, engine, kind)
        except StatementFailed as failure:
            gaps[kind] = str(failure)
    return ServerFingerprint(parts, gaps)


async def read_part(select: Select, engine: str, kind: str) -> Items:
    if (kind, engine) == ("replication", "mariadb"):
        return _items(list(map(_mariadb_channel, await select("SHOW ALL SLAVES STATUS"))))
    statements = [*_BOTH.get(kind, ()), *_OF_ENGINE[engine].get(kind, ())]
    rows = [row for statement in statements for row in await select(statement)]
    return _items(list(_settings(rows)) if "variable" in kind else rows)


def _mariadb_channel(row: tuple[Any, ...]) -> tuple[str, ...]:
    name, _, _, host, user, port, *_, receiver, applier = map(text, row[:14])
    return (
        f"channel '{name}'",
        f"from {user}@{host}:{port}",
        f"receiver {'stopped' if receiver == 'No' else 'running'}",
        f"applier {'stopped' if applier == 'No' else 'running'}",
    )


def _settings(rows: Rows) -> Iterator[tuple[str, str]]:
    for name, value in ((text(name), text(value or "")) for name, value in rows):
        if not _MOVING.fullmatch(name):
            is_secret = _SECRET.fullmatch(name) and value not in ("", "ON", "OFF")
            yield name, "(set)" if is_secret else value


def _items(rows: Rows) -> Items:
    found: dict[str, set[str]] = {}
    for name, *facts in rows:
        found.setdefault(text(name), set()).update(text(it) for it in facts if it is not None)
    return {name: tuple(sorted(facts)) for name, facts in sorted(found.items())}
