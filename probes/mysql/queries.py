"""Every statement that the MySQL observer sends. Where servers differ, it tries each variant."""

from collections.abc import Iterable

from probes.looks import MAX_ROWS, MAX_STATEMENTS, MAX_WAITS

# Each observer holds one of these named locks, which is how observers recognise one another.
# A fixed set makes that one cheap question, however many sessions there are.
OBSERVER_LOCKS = tuple(f"'labdeck.observer.{number}'" for number in range(32))
_TAKE_A_LOCK = " ".join(f"WHEN GET_LOCK({name}, 0) THEN 1" for name in OBSERVER_LOCKS)
LOCK_HOLDERS = (
    f"SELECT CONCAT_WS(',', {', '.join(f'IS_USED_LOCK({name})' for name in OBSERVER_LOCKS)})"
)

_USUAL_IDLE_LIMIT_SECONDS = 8 * 3600


def bounded(statement: str, seconds: float) -> str:
    """With a deadline that the server keeps. Each engine takes the other's for a comment."""
    if statement.startswith("SELECT "):
        statement = f"SELECT /*+ MAX_EXECUTION_TIME({seconds * 1000:.0f}) */{statement[6:]}"
    elif not statement.startswith("SHOW "):
        return statement
    return f"/*M! SET STATEMENT max_statement_time = {seconds:.3f} FOR */ {statement}"


def quoted_name(*parts: str | None) -> str:
    return ".".join("`" + it.replace("`", "``") + "`" for it in parts if it is not None)


def on_joining(idle_limit_seconds: int | None) -> dict[str, str]:
    return {
        "observer lock": f"SELECT CASE {_TAKE_A_LOCK} END LIMIT 1",
        # InnoDB gives a transaction's start in the system's zone, and NOW() must match.
        "settings": "SET time_zone = 'SYSTEM', sql_select_limit = 18446744073709551615, "
        "lock_wait_timeout = 1, "
        f"wait_timeout = {idle_limit_seconds or _USUAL_IDLE_LIMIT_SECONDS:d}",
        "self": "SELECT CONNECTION_ID(), @@version, @@hostname, @@port, @@datadir, "
        "@@performance_schema",
        "uuid": "SELECT @@server_uuid",
    }


# MariaDB has no UUID that follows its data.
MARKER = "SELECT uuid FROM labdeck.identity LIMIT 2"

LISTING = {
    "status": "SHOW GLOBAL STATUS WHERE Variable_name IN ('Uptime', 'Questions', "
    "'Threads_connected', 'Threads_running', 'Aborted_clients', 'Aborted_connects', "
    "'Connection_errors_max_connections')",
    # Before and after, because an observer may leave or arrive while the list is read.
    "observers before": f"{LOCK_HOLDERS}, @@max_connections, @@event_scheduler",
    # The information_schema table fails on MySQL 9 while any statement holds an emoji.
    "sessions": "SHOW FULL PROCESSLIST",
    "observers after": LOCK_HOLDERS,
}
PREPARED = "XA RECOVER"
LOCK_COUNTS = (
    "SELECT name, count FROM information_schema.INNODB_METRICS "
    "WHERE name IN ('lock_deadlocks', 'lock_timeouts') LIMIT 2"
)
INNODB_STATUS = "SHOW ENGINE INNODB STATUS"
EVENTS = (
    "SELECT event_schema, event_name FROM information_schema.EVENTS "
    "WHERE status = 'ENABLED' LIMIT 100"
)
REPLICAS = ("SHOW ALL SLAVES STATUS", "SHOW REPLICA STATUS", "SHOW SLAVE STATUS")
STAMP = "labdeck look "


def named_locks(quoted_names: Iterable[str]) -> str:
    return f"SELECT {', '.join(f'IS_USED_LOCK({name})' for name in quoted_names)}"


def transactions(stamp: str | None) -> dict[str, str]:
    """With a stamp, the observer opens a transaction of its own, to find in a fresh list."""
    listing = (
        f"SELECT '{STAMP}{stamp}' IS NULL, CAST(trx_id AS CHAR), trx_state, trx_mysql_thread_id, "
        "TIMESTAMPDIFF(SECOND, trx_started, NOW()), trx_rows_locked, trx_rows_modified, "
        "trx_lock_structs, trx_requested_lock_id, "
        "TIMESTAMPDIFF(MICROSECOND, trx_wait_started, NOW(6)), "
        "IF(trx_lock_structs = 0, LEFT(trx_query, 160), NULL) "
        f"FROM information_schema.INNODB_TRX LIMIT {MAX_ROWS}"
    )
    if stamp is None:
        return {"transactions": listing}
    return {
        "begin": "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
        "transactions": listing,
        "end": "COMMIT AND NO CHAIN NO RELEASE",
    }


def row_waits(is_mariadb: bool, of_locks: str | None) -> str:
    """Never joined: the server would fill its lock tables anew for each row."""
    if is_mariadb:
        table, wanted = "information_schema.INNODB_LOCK_WAITS", "requested_lock_id"
        blocker = "CAST(blocking_trx_id AS CHAR), blocking_lock_id"
    else:
        table, wanted = "performance_schema.data_lock_waits", "requesting_engine_lock_id"
        blocker = "CAST(blocking_engine_transaction_id AS CHAR), blocking_engine_lock_id"
    chosen = f" WHERE {wanted} IN ({of_locks})" if of_locks else ""
    return f"SELECT {wanted}, {blocker} FROM {table}{chosen} LIMIT {MAX_WAITS}"


def row_locks(is_mariadb: bool, locks: str) -> str:
    if is_mariadb:
        return (
            "SELECT lock_id, lock_table, lock_mode, lock_type "
            f"FROM information_schema.INNODB_LOCKS WHERE lock_id IN ({locks}) LIMIT {MAX_WAITS}"
        )
    return (
        "SELECT engine_lock_id, CONCAT(object_schema, '.', object_name), lock_mode, lock_type "
        "FROM performance_schema.data_locks "
        f"WHERE engine = 'INNODB' AND engine_lock_id IN ({locks}) LIMIT {MAX_WAITS}"
    )


METADATA_LOCKS = {
    "locks": "SELECT object_type, object_schema, object_name, lock_type, lock_status, "
    f"owner_thread_id FROM performance_schema.metadata_locks LIMIT {MAX_ROWS}",
    "threads": "SELECT thread_id, processlist_id FROM performance_schema.threads "
    f"WHERE processlist_id IS NOT NULL LIMIT {MAX_ROWS}",
}


def last_statements(sessions: Iterable[int]) -> str:
    return (
        "SELECT t.processlist_id, s.sql_text, s.timer_wait FROM performance_schema.threads t "
        "JOIN performance_schema.events_statements_current s ON s.thread_id = t.thread_id "
        f"WHERE t.processlist_id IN ({', '.join(map(str, sessions))}) "
        "AND s.nesting_event_level = 0 LIMIT 200"
    )


APPLICATIONS = (
    "SELECT processlist_id, attr_name, attr_value FROM performance_schema.session_connect_attrs "
    f"WHERE attr_name IN ('program_name', '_client_name') LIMIT {MAX_ROWS}"
)
STATEMENTS = (
    "SELECT digest, schema_name, LEFT(digest_text, 1000), count_star, sum_timer_wait, "
    "sum_rows_sent + sum_rows_affected FROM performance_schema.events_statements_summary_by_digest "
    f"LIMIT {MAX_STATEMENTS}"
)
