"""The statements of the PostgreSQL observer. Where servers differ, it asks what they have."""

from functools import cache

from probes.looks import MAX_ROWS, MAX_STATEMENTS
from probes.postgres.connection import OBSERVER_NAME

_HAS_COLUMN = "EXISTS (SELECT FROM pg_attribute WHERE attrelid = '{}'::regclass AND attname = '{}')"
SETTING = f"""
SELECT current_setting('server_version'), coalesce(host(inet_server_addr()), ''),
       current_setting('port')::int,
       coalesce((SELECT setting FROM pg_settings WHERE name = 'data_directory'), ''),
       pg_backend_pid(), current_setting('max_connections')::int,
       current_setting('superuser_reserved_connections')::int
       + coalesce(current_setting('reserved_connections', true)::int, 0),
       {_HAS_COLUMN.format("pg_stat_database", "sessions_abandoned")},
       {_HAS_COLUMN.format("pg_locks", "waitstart")}
"""


def own_limits(seconds: float) -> str:
    return (
        f"SET statement_timeout = {seconds * 1000:.0f}; SELECT set_config(name, '0', false) "
        "FROM pg_settings WHERE name = 'idle_session_timeout' LIMIT 1"
    )


def begin_with_deadline(seconds: float) -> str:
    return f"BEGIN READ ONLY; SET LOCAL statement_timeout = {seconds * 1000:.0f}"


@cache
def sample(*, has_session_counts: bool) -> str:
    """One round trip. The server's own row has no pid, and its checkpointer dates a crash.

    Text is read as bytes: it is in the encoding of its own database, which may not be ours.
    """
    aborted = "sum(sessions_abandoned + sessions_fatal)" if has_session_counts else "0"
    return f"""
(SELECT pid, textsend(coalesce(usename, backend_type)),
       CASE WHEN client_port = -1 THEN 'localhost'
            ELSE host(client_addr) || ':' || client_port END,
       textsend(datname),
       CASE WHEN backend_type = 'walsender' THEN 'replication'
            WHEN backend_type = 'startup' THEN 'replay'
            WHEN backend_type IS NOT NULL THEN coalesce(state, 'starting') END,
       floor(date_part('epoch', now() - coalesce(state_change, backend_start)))::int,
       CASE WHEN wait_event_type = 'Lock' OR state <> 'idle' AND wait_event <> 'ClientRead'
            THEN wait_event_type || ': ' || wait_event END,
       CASE WHEN state <> 'idle' THEN textsend(query) END,
       CASE WHEN xact_start IS NOT NULL OR backend_xid IS NOT NULL
            THEN coalesce(backend_xid::text, '') END,
       date_part('epoch', now() - xact_start)::int,
       application_name,
       coalesce(backend_type NOT IN ('client backend', 'walsender'), false),
       NULL::bytea[], NULL::bigint[]
FROM pg_stat_activity
WHERE application_name <> '{OBSERVER_NAME}'
  AND (backend_type IN ('client backend', 'walsender', 'startup')
       OR datid IS NOT NULL AND (backend_type IS NOT NULL OR usesysid IS NOT NULL))
ORDER BY backend_start LIMIT {MAX_ROWS})
UNION ALL
SELECT NULL, NULL, NULL, NULL, NULL,
       floor(date_part('epoch', now() - coalesce(
           (SELECT max(backend_start) FROM pg_stat_get_activity(NULL)
            WHERE backend_type = 'checkpointer'), pg_postmaster_start_time())))::int,
       NULL, NULL, NULL, NULL, NULL, NULL,
       ARRAY(SELECT textsend(gid) FROM pg_prepared_xacts ORDER BY prepared LIMIT {MAX_ROWS}),
       (SELECT ARRAY[sum(xact_commit + xact_rollback), sum(deadlocks), {aborted},
                     pg_is_in_recovery()::int]::bigint[] FROM pg_stat_database)
"""


# One that is fed from an archive has no receiver, and needs none.
STANDBY = """
SELECT coalesce((SELECT sender_host || ':' || sender_port FROM pg_stat_wal_receiver), 'its source'),
       EXISTS (SELECT FROM pg_stat_wal_receiver WHERE coalesce(status, 'streaming') = 'streaming')
       OR NOT EXISTS (SELECT FROM pg_settings WHERE name = 'primary_conninfo' AND setting <> ''),
       pg_is_wal_replay_paused(),
       CASE WHEN pg_last_wal_receive_lsn() <= pg_last_wal_replay_lsn() THEN 0
            WHEN pg_last_xact_replay_timestamp() IS NOT NULL
            THEN greatest(0, date_part('epoch', now() - pg_last_xact_replay_timestamp()
                 - coalesce(current_setting('recovery_min_apply_delay', true), '0')::interval))::int
       END,
       coalesce(pg_last_wal_replay_lsn()::text, '')
LIMIT 1
"""
STATEMENTS = f"""
SELECT queryid || ' ' || userid, textsend(datname), textsend(left(min(query), 1000)),
       sum(calls)::bigint, sum(total_exec_time) / 1000, sum(rows)::bigint
FROM pg_stat_statements LEFT JOIN pg_database ON pg_database.oid = dbid
WHERE queryid IS NOT NULL AND query !~ 'pg_(stat_|locks|settings)|statement_timeout'
GROUP BY queryid, userid, datname LIMIT {MAX_STATEMENTS}
"""
NEEDS_STATEMENTS = (
    "that needs shared_preload_libraries = 'pg_stat_statements', "
    "and CREATE EXTENSION pg_stat_statements in the URL's database"
)
