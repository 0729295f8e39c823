"""Every statement that the MySQL observer sends. Where servers differ, it tries each variant."""

from collections.abc import Sequence

# Each observer holds one of these named locks, which is how observers recognise one another.
# A fixed set makes that one cheap question, however many sessions there are.
OBSERVER_LOCKS = tuple(f"'labdeck.observer.{number}'" for number in range(32))
_TAKE_A_LOCK = " ".join(f"WHEN GET_LOCK({name}, 0) THEN 1" for name in OBSERVER_LOCKS)
_LOCK_HOLDERS = (
    f"SELECT CONCAT_WS(',', {', '.join(f'IS_USED_LOCK({name})' for name in OBSERVER_LOCKS)})"
)

_ON_JOINING = {
    "observer lock": f"SELECT CASE {_TAKE_A_LOCK} END",
    "self": "SELECT CONNECTION_ID(), @@version, @@hostname, @@port, @@datadir",
    # InnoDB gives a transaction's start in the system's zone, and NOW() must match.
    "zone": "SET time_zone = 'SYSTEM'",
    "uuid": "SELECT @@server_uuid",
}
# MariaDB has no UUID that follows its data.
MARKER = "SELECT uuid FROM labdeck.identity"

_SAMPLE = {
    "status": "SHOW GLOBAL STATUS WHERE Variable_name IN "
    "('Uptime', 'Questions', 'Threads_connected', 'Threads_running')",
    # Before and after, because an observer may leave or arrive while the list is read.
    "observers before": _LOCK_HOLDERS,
    # The information_schema table fails on MySQL 9 while any statement holds an emoji.
    "sessions": "SHOW FULL PROCESSLIST",
    "observers after": _LOCK_HOLDERS,
    # After the list: a session that prepares an XA and leaves is then caught by one or the other.
    "transactions": "SELECT CAST(trx_id AS CHAR), trx_state, trx_mysql_thread_id, "
    "TIMESTAMPDIFF(SECOND, trx_started, NOW()), trx_rows_locked, trx_rows_modified "
    "FROM information_schema.INNODB_TRX",
    "prepared": "XA RECOVER",
}


def on_joining(idle_limit_seconds: int | None) -> dict[str, str]:
    if idle_limit_seconds is None:
        return _ON_JOINING
    return {**_ON_JOINING, "idle limit": f"SET SESSION wait_timeout = {idle_limit_seconds:d}"}


def sample(quoted_lock_names: Sequence[str]) -> dict[str, str]:
    if not quoted_lock_names:
        return _SAMPLE
    holders = ", ".join(f"IS_USED_LOCK({name})" for name in quoted_lock_names)
    return {**_SAMPLE, "named locks": f"SELECT {holders}"}


_ROW_LOCK_WAITS = (
    "SELECT DISTINCT r.trx_mysql_thread_id, b.trx_mysql_thread_id FROM {table} w "
    "JOIN information_schema.INNODB_TRX r ON r.trx_id = w.requesting_{id} "
    "JOIN information_schema.INNODB_TRX b ON b.trx_id = w.blocking_{id}"
)
ROW_LOCK_WAITS = (
    _ROW_LOCK_WAITS.format(table="performance_schema.data_lock_waits", id="engine_transaction_id"),
    _ROW_LOCK_WAITS.format(table="information_schema.INNODB_LOCK_WAITS", id="trx_id"),
)

PERFORMANCE_SCHEMA_IS_ON = "SELECT @@performance_schema"

METADATA_WAIT_STATES = frozenset({"Waiting for table metadata lock", "User lock"})
METADATA_LOCK_WAITS = (
    "SELECT DISTINCT r.processlist_id, b.processlist_id FROM performance_schema.metadata_locks w "
    "JOIN performance_schema.metadata_locks h ON h.object_type = w.object_type "
    "AND h.object_schema <=> w.object_schema AND h.object_name <=> w.object_name "
    "JOIN performance_schema.threads r ON r.thread_id = w.owner_thread_id "
    "JOIN performance_schema.threads b ON b.thread_id = h.owner_thread_id "
    "WHERE w.lock_status = 'PENDING' AND h.lock_status = 'GRANTED' "
    "AND r.processlist_id <> b.processlist_id",
)
