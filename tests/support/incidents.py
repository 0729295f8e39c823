"""Ways to make a server stuck. Each sets its scene, yields, strikes, and yields what to expect."""

import threading
import time
from contextlib import suppress
from typing import NamedTuple

from tests.support.stages import ENGINES

MYSQLS = ENGINES[:2]
LEAK_SECONDS = 0.4


class Expected(NamedTuple):
    kind: str
    words: tuple[str, ...]
    session: int | None = None


def bump(row):
    return f"UPDATE stock SET n = n + 1 WHERE id = {row}"


def lock_chain(stage):
    root = stage.client("BEGIN", bump(1))
    second, third, last = (
        stage.client("BEGIN", bump(2)),
        stage.client("BEGIN", bump(3)),
        stage.client(),
    )
    yield stage.url
    for row, client in enumerate((second, third, last), 1):
        client.start(bump(row))
    yield Expected(
        "lock_wait",
        (f"Session {root.id}, idle in a transaction for", f"blocks 3 sessions on {stage.table}."),
        root.id,
    )


def pile_up(stage):
    root, alter = stage.client("BEGIN", "SELECT * FROM stock"), stage.client()
    readers = [stage.client() for _ in range(30)]
    yield stage.url
    alter.start("ALTER TABLE stock ADD COLUMN colour INT")
    stage.await_waiting(alter)
    for reader in readers:
        reader.start("SELECT * FROM stock")
    words = (f"Session {root.id}, idle", "blocks 31 sessions with a", f"session {alter.id}'s ALTER")
    yield Expected("lock_wait", words, root.id)


def global_read_lock(stage):
    root, writer = stage.client(), stage.client()
    yield stage.url
    root.run("FLUSH TABLES WITH READ LOCK")
    writer.start(bump(1))
    yield Expected("lock_wait", (f"Session {root.id}, idle for", "a global read lock"), root.id)


def named_lock(stage):
    is_postgres = stage.engine == "postgresql"
    take = "SELECT pg_advisory_lock(-42)" if is_postgres else "SELECT GET_LOCK('nightly', 900)"
    root, waiter = stage.client(take), stage.client()
    yield stage.url
    waiter.start(take)
    lock = "an advisory lock on key -42" if is_postgres else "a named lock on nightly"
    yield Expected("lock_wait", (f"Session {root.id}, idle for", lock), root.id)


def prepared_transaction(stage):
    if stage.engine == "postgresql":
        stage.client("BEGIN", bump(1), "PREPARE TRANSACTION 'pay'").close()
        undo = "ROLLBACK PREPARED 'pay'"
    else:
        xid = "'pay','71'"
        stage.client(f"XA START {xid}", bump(1), f"XA END {xid}", f"XA PREPARE {xid}").close()
        undo = f"XA ROLLBACK {xid}"
    waiter = stage.client()
    yield stage.url
    waiter.start(bump(1))
    yield Expected("lock_wait", ("A prepared transaction", "blocks 1 session on", undo))


def deadlock(stage):
    one, other = stage.client("BEGIN", bump(1)), stage.client()
    if stage.engine == "postgresql":  # So that it is always the second who finds the circle.
        one.run("SET deadlock_timeout = '1h'")
    other.run("BEGIN", bump(2))
    yield stage.url
    one.start(bump(2))
    stage.await_waiting(one)
    other.start(bump(1))
    yield Expected("deadlock", (f"A deadlock on {stage.table}", bump(1), bump(2)))


def connection_leak(stage):
    def leak():
        with suppress(Exception):
            while not over.wait(LEAK_SECONDS):
                stage.client()

    over = threading.Event()
    yield stage.url
    (leaker := threading.Thread(target=leak)).start()
    try:
        yield Expected("connection_leak", ("Connections leak at", "is full in about", "It is pid"))
    finally:
        over.set()
        leaker.join()


def full_server(stage):
    """Ordinary clients get neither the reserved connections nor the one that labdeck has."""
    login = stage.ordinary_login()
    yield stage.url
    with suppress(Exception):
        for _ in range(stage.limit + 2):
            stage.client(**login)
    yield Expected("connections_full", ("The server is full", f"of {stage.limit} connections"))


def stuck_replica(stage):
    url, holder = stage.replica()
    is_postgres = stage.engine == "postgresql"
    holder.run("BEGIN", "SELECT * FROM stock WHERE id = 1" + " FOR UPDATE" * (not is_postgres))
    yield url
    stage.client("ALTER TABLE stock ADD COLUMN colour INT" if is_postgres else bump(1))
    words = ("Replication from 127.0.0.1:", f"its applier waits for session {holder.id}")
    yield Expected("replica_stuck", words, holder.id)


def broken_replica(stage):
    url, client = stage.replica()
    yield url
    if stage.engine == "postgresql":
        client.run("SELECT pg_wal_replay_pause()")
    else:
        client.run("INSERT INTO notes VALUES (1)")
    stage.client("INSERT INTO notes VALUES (1)")
    cause = {"postgresql": "paused", "mariadb": "Duplicate entry", "mysql": "Coordinator stopped"}
    yield Expected("replica_stuck", ("is stuck", cause[stage.engine]))


def restart(stage):
    yield stage.url
    time.sleep(3)  # A server that was just started cannot be told from one that is restarted.
    stage.restart()
    yield Expected("server_restarted", ("The server restarted",))


_ALL = (
    lock_chain, pile_up, global_read_lock, named_lock, prepared_transaction, deadlock,
    connection_leak, full_server, stuck_replica, broken_replica, restart,
)  # fmt: skip
INCIDENTS = [
    (engine, incident)
    for engine in ENGINES
    for incident in _ALL
    if engine in MYSQLS or incident is not global_read_lock
]
