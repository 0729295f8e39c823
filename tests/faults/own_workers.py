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
        [(file, position, *_)] = ask(source, "SHOW MASTER STATUS")
        ask(
            connection,
            f"CHANGE MASTER '{name}' TO MASTER_HOST = '127.0.0.1', MASTER_PORT = {port}, "
            f"MASTER_USER = %s, MASTER_PASSWORD = %s, MASTER_USE_GTID = no, "
            f"MASTER_LOG_FILE = %s, MASTER_LOG_POS = {position}",
            (login["user"], login["password"], file),
        )
        ask(connection, f"START SLAVE '{name}'")
        ask(source, "SET SESSION sql_log_bin = 0")  # Only its writes go to the replica.
        ask(
            source,
            f"CREATE EVENT `{name}` ON SCHEDULE EVERY 1 SECOND ENDS NOW() + INTERVAL "
            f"{_UPSTREAM_WRITES} SECOND "
            f"DO BEGIN SET binlog_format = STATEMENT; {_write(name)}; END",
        )


def _write(name):
    return _WRITE.format(name=name)


def at_work(connection):
    events = {row[1] for row in ask(connection, "SHOW EVENTS")}
    return events | {
        row[0] for row in ask(connection, "SHOW ALL SLAVES STATUS") if row[13] == "Yes"
    }


def end_those(connection, has_ended):
    for name in filter(has_ended, [row[1] for row in ask(connection, "SHOW EVENTS")]):
        ask(connection, f"DROP EVENT IF EXISTS `{name}`")
    for name in filter(has_ended, [row[0] for row in ask(connection, "SHOW ALL SLAVES STATUS")]):
        ask(connection, f"STOP SLAVE '{name}'")
        ask(connection, f"RESET SLAVE '{name}' ALL")


def _pid(stage, slot, role):
    with suppress(OSError):
        return Path(stage.slots[slot][role]["datadir"]).with_name("mysqld.pid").read_text()
    return None
