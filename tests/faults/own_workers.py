"""Events and replicas: writers inside a server, with no session. Each row says when it arrived."""

import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pymysql

from tests.faults.journal import Stage, ask, now

WAYS = ("event", "replica")
TABLE = "CREATE TABLE writes (name VARCHAR(40), at DOUBLE)"
# As a statement, a replica works the time out for itself.
_WRITE = "INSERT INTO writes VALUES ('{name}', UNIX_TIMESTAMP(SYSDATE(6)))"
_UPSTREAM_WRITES = 60


def upstream_of(stage):
    """A lab that no operator leases, whose one slot's source the replicas follow."""
    return Stage(stage.folder / "upstream")


@contextmanager
def writing(stage, slot, role, lease, way, name):
    """The journal gets the span and its writes only if the server ran on through it."""
    began, pid = None, _pid(stage, slot, role)
    with suppress(pymysql.Error), stage.connect(slot, role) as connection:
        (_start_event if way == "event" else _start_replica)(stage, connection, name)
        began = now()
    yield
    lease_at_end, _ = stage.lease(slot)
    ended, to_monotonic = now(), now() - time.time()
    with suppress(pymysql.Error), stage.connect(slot, role) as connection:
        if began and name in at_work(connection) and pid == _pid(stage, slot, role):
            rows = ask(connection, "SELECT at FROM writes WHERE name = %s", name)
            writes = [at + to_monotonic for (at,) in rows]
            facts = {"slot": slot, "way": way, "lease": lease, "lease_at_end": lease_at_end}
            stage.note("use", began=began, ended=ended, writes=writes, **facts)


def _start_event(stage, connection, name):
    ask(connection, f"CREATE EVENT `{name}` ON SCHEDULE EVERY 1 SECOND DO {_write(name)}")


def _start_replica(stage, connection, name):
    upstream = upstream_of(stage)
    login, port = upstream.login("a"), upstream.slots["a"]["source"]["port"]
    with upstream.connect("a", "source") as source:
        if _is_mariadb(connection):
            [(file, position, *_)] = ask(source, "SHOW MASTER STATUS")
            change = (
                f"CHANGE MASTER '{name}' TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port}, "
                f"MASTER_USER = %s, MASTER_PASSWORD = %s, MASTER_USE_GTID = no, "
                f"MASTER_LOG_FILE = %s, MASTER_LOG_POS = {position}"
            )
        else:
            login = {"user": "follower", "password": "follows"}  # It takes no long password.
            ask(source, "CREATE USER IF NOT EXISTS %(user)s IDENTIFIED BY %(password)s", login)
            ask(source, "GRANT REPLICATION SLAVE ON *.* TO %(user)s", login)
            [(file, position, *_)] = ask(source, "SHOW BINARY LOG STATUS")
            change = (
                f"CHANGE REPLICATION SOURCE TO SOURCE_HOST = '127.0.0.1', SOURCE_PORT = {port}, "
                f"SOURCE_USER = %s, SOURCE_PASSWORD = %s, GET_SOURCE_PUBLIC_KEY = 1, "
                f"SOURCE_LOG_FILE = %s, SOURCE_LOG_POS = {position} FOR CHANNEL '{name}'"
            )
        ask(connection, change, (login["user"], login["password"], file))
        _tell_replica(connection, "START", name)
        ask(source, "SET SESSION sql_log_bin = 0")  # Only its writes go to the replica.
        ask(
            source,
            f"CREATE EVENT `{name}` ON SCHEDULE EVERY 1 SECOND ENDS NOW() + INTERVAL "
            f"{_UPSTREAM_WRITES} SECOND "
            f"DO BEGIN SET binlog_format = STATEMENT; {_write(name)}; END",
        )


def _write(name):
    return _WRITE.format(name=name)


def _is_mariadb(connection):
    return "MariaDB" in connection.get_server_info()


def _tell_replica(connection, verb, name):
    everything = "ALL" if verb == "RESET" else ""
    if _is_mariadb(connection):
        ask(connection, f"{verb} SLAVE '{name}' {everything}")
    else:
        ask(connection, f"{verb} REPLICA {everything} FOR CHANNEL '{name}'")


def _replicas(connection):
    """Whether each applies what it gets, by name."""
    if _is_mariadb(connection):
        return {row[0]: row[13] == "Yes" for row in ask(connection, "SHOW ALL SLAVES STATUS")}
    appliers = "performance_schema.replication_applier_status"
    return dict(ask(connection, f"SELECT channel_name, service_state = 'ON' FROM {appliers}"))


def at_work(connection):
    events = {row[1] for row in ask(connection, "SHOW EVENTS")}
    return events | {name for name, applies in _replicas(connection).items() if applies}


def end_those(connection, has_ended):
    for name in filter(has_ended, [row[1] for row in ask(connection, "SHOW EVENTS")]):
        ask(connection, f"DROP EVENT IF EXISTS `{name}`")
    for name in filter(has_ended, filter(None, _replicas(connection))):
        _tell_replica(connection, "STOP", name)
        _tell_replica(connection, "RESET", name)


def _pid(stage, slot, role):
    with suppress(OSError):
        return Path(stage.slots[slot][role]["datadir"]).with_name("mysqld.pid").read_text()
    return None
