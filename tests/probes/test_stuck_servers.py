"""Servers in trouble: the observer names the right holder, and adds nothing to the trouble."""

import asyncio
import os
import shutil
import subprocess
import threading
import time
from contextlib import aclosing, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from msgspec.structs import replace

from console.watch.sources.tracker import ServerTracker
from probes import looks
from probes.mysql import queries
from probes.mysql.observer import Observer
from probes.postgres.observer import Observer as PostgresObserver
from probes.records import ProbeError
from tests.support.incidents import MYSQLS, bump, connection_leak
from tests.support.labs import run_labdeck
from tests.support.ports import free_port
from tests.support.stages import staged
from tests.support.waiting import eventually, finish, wait_until

on_mysqls = pytest.mark.parametrize("stage", MYSQLS, indirect=True)
on_mariadb = pytest.mark.parametrize("stage", ["mariadb"], indirect=True)
on_postgres = pytest.mark.parametrize("stage", ["postgresql"], indirect=True)


def observer_of(stage):
    kind = PostgresObserver if stage.engine == "postgresql" else Observer
    return aclosing_observer(kind("db", stage.address))


def aclosing_observer(observer):
    observer.aclose = observer.close
    return aclosing(observer)


async def reading_where(observer, condition, **options):
    async def met():
        reading = await observer.read(**{"seconds": 60} | options)
        return condition(reading) and reading

    return await eventually(met, every=0.2)


def read(stage, condition=lambda it: it.lock_waits):
    async def once():
        async with observer_of(stage) as observer:
            return await reading_where(observer, condition)

    return finish(once())


def pairs(reading):
    return {(it.waiting, it.blocking) for it in reading.lock_waits}


def test_a_hot_row_blinds_nothing_and_one_sample_gives_one_diagnosis(stage):
    holder, other = stage.client("BEGIN", bump(1)), stage.client("BEGIN", bump(2))
    queue = [stage.client() for _ in range(100)]
    for client in queue:
        client.start(bump(1))
    stage.await_waiting(*queue)
    aside = stage.waiter(bump(2))

    def whole():
        sample = stage.sample()
        return len(sample["diagnoses"]) == 2 and sample

    sample = wait_until(whole)
    assert [(it["kind"], it["session"]) for it in sample["diagnoses"]] == [
        ("lock_wait", holder.id),
        ("lock_wait", other.id),
    ]
    assert (
        f"blocks 100 sessions on {stage.table}. It is pid {os.getpid()}."
        in sample["diagnoses"][0]["message"]
    )
    assert {it["id"] for it in sample["sessions"]} >= {
        holder.id,
        aside.id,
        *(it.id for it in queue),
    }
    assert sample["unknown"] == []
    last = next(it for it in sample["sessions"] if it["id"] == holder.id)["last_statement"]
    assert last == bump(1)


@on_mysqls
def test_only_a_session_with_a_conflicting_lock_is_blamed(stage):
    holder = stage.client("BEGIN", "SELECT * FROM stock WHERE id = 1 LOCK IN SHARE MODE")
    stage.client("BEGIN", "SELECT * FROM stock")
    stage.client("BEGIN", "SELECT * FROM notes LOCK IN SHARE MODE")
    writer = stage.waiter(bump(1))
    reader = stage.waiter("SELECT * FROM stock WHERE id = 1 LOCK IN SHARE MODE", "BEGIN")
    assert pairs(read(stage)) == {(writer.id, holder.id), (reader.id, writer.id)}


@on_mariadb
def test_readers_that_mariadb_cannot_tell_apart_are_listed_and_not_blamed(stage):
    one, other = (
        stage.client("BEGIN", f"SELECT * FROM stock WHERE id = {row} LOCK IN SHARE MODE")
        for row in (1, 2)
    )
    writer = stage.waiter(bump(1))
    reading = read(stage)
    assert pairs(reading) == {(writer.id, None)}
    assert f"among sessions {one.id}, {other.id}" in reading.gaps["lock waits"]


def test_a_table_lock_blames_no_holder_of_a_compatible_one(stage):
    stage.client("BEGIN", "SELECT * FROM stock")
    writer = stage.client("BEGIN", bump(1))
    if stage.engine == "postgresql":
        waiter = stage.waiter("LOCK TABLE stock IN SHARE MODE", "BEGIN")
    else:
        waiter = stage.waiter("LOCK TABLES stock READ")
    reading = read(stage)
    assert pairs(reading) == {(waiter.id, writer.id)}
    assert reading.lock_waits[0].on == stage.table


@on_mysqls
def test_a_flush_is_blocked_by_the_statement_that_has_the_table_open(stage):
    stage.client("BEGIN", "SELECT * FROM notes")
    slow, flush = stage.client(), stage.client()
    slow.start("SELECT SLEEP(900) FROM stock LIMIT 1")
    read(stage, lambda it: any(each.state == "User sleep" for each in it.sessions))
    flush.start("FLUSH TABLES stock")
    # MariaDB takes a metadata lock for it, and MySQL waits for the table to close.
    assert pairs(read(stage)) == {(flush.id, slow.id)}


@pytest.mark.slow
def test_without_performance_schema_a_hidden_holder_is_a_gap_with_its_setting(tmp_path):
    with staged(tmp_path, "mariadb", options="performance-schema=OFF") as stage:
        stage.client("FLUSH TABLES WITH READ LOCK")
        stage.waiter(bump(1))
        status = wait_until(
            lambda: (it := stage.lab.cli("status", "--json").json)["diagnoses"] and it
        )
        stage.reset()
        holder = stage.client("BEGIN", "SELECT * FROM stock")
        stage.waiter("ALTER TABLE stock ADD COLUMN colour INT")
        (hinted,) = wait_until(lambda: stage.sample()["diagnoses"])
    assert f"Only session {holder.id} has had a transaction open" in hinted["message"]
    assert "session" not in hinted
    (found,) = status["diagnoses"]
    assert "global read lock" in found["message"] and "cannot be seen" in found["message"]
    assert any("performance_schema=ON" in gap["reason"] for gap in status["unknown"])


@contextmanager
def polling(client, statement):
    def poll():
        while not over.wait(0.005):
            client.run(statement)

    over = threading.Event()
    (thread := threading.Thread(target=poll)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()


@on_mysqls
def test_a_frozen_list_of_transactions_is_unknown(stage):
    with polling(stage.client(), "SELECT COUNT(*) FROM information_schema.INNODB_TRX"):
        holder = stage.client("BEGIN", bump(1))
        reading = read(stage, lambda it: it.gaps)
    assert reading.transactions is None and "stale" in reading.gaps["transactions"]
    assert holder.id in {it.id for it in reading.sessions}
    thawed = read(stage, lambda it: not it.gaps)
    assert [it.session for it in thawed.transactions] == [holder.id]


@on_mysqls
def test_a_replicas_thread_is_listed_only_while_it_waits(stage):
    url, holder = stage.replica()
    resting = wait_until(lambda: (it := stage.sample(url))["servers"][0].get("replicas") and it)
    assert not any(it.get("own_thread") for it in resting["sessions"])
    holder.run("BEGIN", "SELECT * FROM stock WHERE id = 1 FOR UPDATE")
    stage.client(bump(1))
    stuck = wait_until(lambda: (it := stage.sample(url))["servers"][0].get("lock_waits") and it)
    (wait,) = stuck["servers"][0]["lock_waits"]
    assert wait["waiting"] in {it["id"] for it in stuck["sessions"] if it.get("own_thread")}


async def test_a_late_part_is_a_gap_that_backs_off_and_leaves_nothing_running(stage, monkeypatch):
    """No real table of locks is slow on cue, so a slow statement stands in for it."""
    is_postgres = stage.engine == "postgresql"
    if is_postgres:
        slow = "SELECT pg_sleep(900), 'slow part', $1::text[]"
        monkeypatch.setattr("probes.postgres.observer.locks_statement", lambda **_: slow)
    else:
        slow = "SELECT 'slow part' FROM shop.stock WHERE SLEEP(900) = 0"
        monkeypatch.setattr(queries, "row_waits", lambda *_: slow)
    holder, _ = stage.client("BEGIN", bump(1)), stage.client("BEGIN", bump(2))
    waiter = stage.waiter(bump(1))
    async with observer_of(stage) as observer:

        async def late():
            with suppress(ProbeError):  # On a loaded machine, the list itself may be late.
                reading = await observer.read(seconds=3)
                return "lock waits" in reading.gaps and reading

        reading = await eventually(late)
        assert "too slow" in reading.gaps["lock waits"]
        assert {holder.id, waiter.id} <= {it.id for it in reading.sessions}
        assert pairs(reading) == {(waiter.id, None)}
        assert max(reading.cost.slowed.values()) >= 5
        again = await observer.read(seconds=60)
        assert "too slow" in again.gaps["lock waits"]
    listed = "SELECT query FROM pg_stat_activity" if is_postgres else "SHOW FULL PROCESSLIST"
    await eventually(lambda: "slow part" not in str(holder.run("COMMIT", listed)))


async def test_while_the_locks_rest_a_holder_that_has_committed_is_not_blamed(stage, monkeypatch):
    first, second = stage.client("BEGIN", bump(1)), stage.client("BEGIN", bump(2))
    waiter = stage.waiter(bump(1))
    async with observer_of(stage) as observer:
        await reading_where(observer, lambda it: it.lock_waits and it.lock_waits[0].blocking)
        await asyncio.sleep(2.1)  # The lists count whole seconds.
        monkeypatch.setattr(looks.Pace, "is_due", lambda *_: False)
        first.run("COMMIT")
        waiter.finish()
        waiter.start(bump(2))
        await asyncio.to_thread(stage.await_waiting, waiter)
        reading = await observer.read(seconds=60)
    assert pairs(reading) <= {(waiter.id, second.id), (waiter.id, None)}


@on_mysqls
@pytest.mark.parametrize("move", ["the holder commits", "another begins to wait"])
async def test_a_costly_list_is_not_read_again_until_somebody_moves(stage, monkeypatch, move):
    monkeypatch.setattr("probes.mysql.transactions._WORTH_SPARING_SECONDS", 0)
    monkeypatch.setattr("probes.mysql.transactions.LONGEST_REST_SECONDS", 600)
    monkeypatch.setattr(looks.Pace, "is_due", lambda *_: True)
    listings, listing = [], queries.transactions
    monkeypatch.setattr(queries, "transactions", lambda it: listings.append(it) or listing(it))
    first, second = stage.client("BEGIN", bump(1)), stage.client("BEGIN", bump(2))
    waiter, late = stage.waiter("UPDATE stock SET id = id WHERE id IN (1, 2)"), stage.client()
    await asyncio.sleep(3.1)
    async with observer_of(stage) as observer:
        before = await reading_where(observer, lambda it: pairs(it) == {(waiter.id, first.id)})
        listings.clear()
        await asyncio.sleep(1.5)
        still = await observer.read(seconds=60)
        assert not listings and pairs(still) == pairs(before)
        assert still.lock_waits[0].seconds > before.lock_waits[0].seconds
        if move == "the holder commits":
            first.run("COMMIT")
            await asyncio.sleep(0.5)
            wanted = (waiter.id, second.id)
        else:
            late.start(bump(2))
            await asyncio.sleep(2.1)
            wanted = (late.id, second.id)
        assert wanted in pairs(await observer.read(seconds=60))


@on_mysqls
async def test_each_select_has_a_limit_and_a_deadline(stage, monkeypatch):
    stage.client("BEGIN", "SELECT * FROM stock WHERE id = 1 FOR UPDATE")
    stage.waiter(bump(1))
    stage.waiter("ALTER TABLE stock ADD COLUMN colour INT")
    sent, bounded = [], queries.bounded

    def noting(statement, seconds):
        sent.append(bounded(statement, seconds))
        return sent[-1]

    monkeypatch.setattr("probes.mysql.asking.bounded", noting)
    async with observer_of(stage) as observer:
        await reading_where(
            observer, lambda it: it.lock_waits, extras=("statements", "applications")
        )
    selects = [it for it in sent if "SELECT" in it]
    assert len([it for it in selects if " FROM " in it]) >= 9
    for statement in selects:
        assert "MAX_EXECUTION_TIME" in statement and "max_statement_time" in statement
        assert " LIMIT " in statement or " FROM " not in statement


@on_mariadb
def test_a_list_that_was_cut_says_so(stage, monkeypatch):
    for module in ("queries", "transactions"):
        monkeypatch.setattr(f"probes.mysql.{module}.MAX_ROWS", 3)
    stage.client("SELECT 1")
    for row in range(5):
        stage.client("BEGIN", bump(row))
    assert "was cut at 3 rows" in read(stage, lambda it: it.gaps).gaps["transactions"]


def test_a_slow_part_rests_ten_times_as_long_as_it_took(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(looks.time, "monotonic", lambda: now[0])
    pace = looks.Pace()
    pace.took("locks", 0.5)
    pace.took("list", 0.01)
    assert (pace.is_due("locks"), pace.is_due("list"), pace.slowed()) == (False, True, {"locks": 5})
    now[0] += 4.6
    assert pace.is_due("locks")


@on_mysqls
async def test_the_servers_own_limits_on_sessions_cut_nothing(stage):
    admin = stage.client()
    for row in range(3):
        stage.client("BEGIN", bump(row))
    admin.run("SET GLOBAL wait_timeout = 1, GLOBAL sql_select_limit = 1")
    try:
        async with observer_of(stage) as observer:
            reading = await reading_where(observer, lambda it: it.transactions)
            ((seconds,),) = await observer.select("SELECT @@wait_timeout")
    finally:
        admin.run("SET GLOBAL wait_timeout = DEFAULT, GLOBAL sql_select_limit = DEFAULT")
    assert (len(reading.transactions), reading.counters["connected"]) == (3, len(reading.sessions))
    assert seconds > 3600


@on_mysqls
def test_each_prepared_transaction_is_named_as_a_rollback_takes_it(stage):
    for row, xid in enumerate(("'pay','71'", "'pay7','1'", "'plain'", "X'27ff5c','',7")):
        stage.client(f"XA START {xid}", bump(row), f"XA END {xid}", f"XA PREPARE {xid}").close()
    names = read(stage, lambda it: len(it.prepared) == 4 and not it.sessions).prepared
    assert {"'pay','71'", "'pay7','1'", "'plain'"} < set(names)
    assert not stage.client(*(f"XA ROLLBACK {it}" for it in names), "XA RECOVER").run("XA RECOVER")


@on_mysqls
def test_a_session_that_sets_its_clock_ahead_has_no_negative_time(stage):
    client = stage.client(f"SET timestamp = {int(time.time()) + 86400}")
    client.start("SELECT SLEEP(900)")
    reading = read(stage, lambda it: any(each.info for each in it.sessions))
    assert 0 <= next(it.seconds for it in reading.sessions if it.id == client.id) < 900


@on_mysqls
async def test_what_a_poll_misses_is_counted(stage):
    async with aclosing(stage.origin().snapshots()) as snapshots:
        await anext(snapshots)
        stage.client("BEGIN", bump(1))
        with pytest.raises(Exception, match="Lock wait timeout"):
            stage.client("SET innodb_lock_wait_timeout = 1", bump(1))
        with pytest.raises(Exception, match="Access denied"):
            stage.client(user="nobody", ssl_disabled=False)
        stage.client().raw._force_close()

        async def counted():
            missed = (await anext(snapshots)).servers[0].missed
            return (
                missed.get("lock timeouts") == 1 and missed["aborted"] and missed["failed logins"]
            )

        await eventually(counted)


async def test_top_statements_are_read_only_when_wanted_and_count_from_then(stage):
    client, origin = stage.client(*[bump(1)] * 5), stage.origin()
    async with aclosing(origin.snapshots()) as snapshots:

        async def server_where(condition):
            async def met():
                server = (await anext(snapshots)).servers[0]
                return condition(server) and server

            return await eventually(met, every=0)

        assert (await server_where(lambda it: it.cost)).statements_since_ns is None
        origin.want(["statements"])
        await server_where(lambda it: it.statements_since_ns)
        client.run(bump(2), bump(3))
        server = await server_where(lambda it: sum(each.calls for each in it.statements) >= 2)
        assert [(it.calls, it.rows, it.text.split()[0]) for it in server.statements] == [
            (2, 2, "UPDATE")
        ]
        origin.want([])
        await server_where(lambda it: it.statements_since_ns is None)


def test_a_server_that_turns_labdeck_away_is_diagnosed(stage):
    with pytest.raises(Exception, match=r"(?i)too many"):
        for _ in range(stage.limit + 2):
            stage.client()
    assert [it["kind"] for it in stage.sample()["diagnoses"]] == ["connections_full"]


@on_mysqls
def test_the_event_scheduler_at_rest_is_not_counted_as_running(stage):
    admin = stage.client()
    ((before,),) = admin.run("SELECT @@event_scheduler")
    admin.run("SET GLOBAL event_scheduler = ON")
    try:
        admin.start("SELECT SLEEP(900)")
        assert read(
            stage, lambda it: any(each.info for each in it.sessions) and it.counters["running"] == 1
        )
    finally:
        stage.client(f"SET GLOBAL event_scheduler = {before}")


@on_postgres
async def test_counts_that_outlive_a_restart_are_not_counted_again(stage):
    async with observer_of(stage) as observer:
        reading = await observer.read(seconds=60)
    tracker = ServerTracker("db", "", local=True)

    def deadlocks_since(count, uptime):
        changes = {"counters": {"deadlocks": count}, "uptime_seconds": uptime, "joined_at": uptime}
        return tracker.seen(replace(reading, **changes)).servers[0].missed["deadlocks"]

    assert [deadlocks_since(*it) for it in ((7, 90), (8, 91), (8, 50), (1, 5))] == [0, 1, 1, 2]


@on_postgres
async def test_the_observers_own_looks_are_not_counted_as_load(stage):
    async with observer_of(stage) as observer:
        counts = [(await observer.read(seconds=60)).counters["queries"] for _ in range(100)]
        await asyncio.sleep(1.1)  # The server adds a session's count at most once a second.
        counts += [(await observer.read(seconds=60)).counters["queries"] for _ in range(2)]
    assert counts == sorted(counts) and counts[-1] - counts[0] < 70


@on_postgres
def test_postgresql_reports_no_rows_for_a_transaction(stage):
    stage.client("BEGIN", "UPDATE stock SET n = 1")
    (transaction,) = read(stage, lambda it: it.transactions).transactions
    assert (transaction.rows_locked, transaction.rows_modified) == (None, None)


@on_postgres
def test_behind_a_transaction_pooler_it_works_and_leaves_nothing(stage):
    it, port = stage.address, free_port()
    with TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        (folder / "users").write_text(f'"{it.user}" "{it.password}"\n')
        (folder / "ini").write_text(
            f"[databases]\n* = host={it.host} port={it.port}\n[pgbouncer]\n"
            f"listen_addr={it.host}\nlisten_port={port}\nunix_socket_dir=\nauth_type=md5\n"
            f"auth_file={folder}/users\npool_mode=transaction\ndefault_pool_size=1\n"
        )
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        command = [program, "-q", *(["-u", "nobody"] if os.geteuid() == 0 else []), folder / "ini"]
        with subprocess.Popen(command) as pooler:
            try:
                url = stage.url.replace(f":{it.port}/", f":{port}/")
                wait_until(lambda: run_labdeck("top", url, "--json").returncode == 0)
                assert run_labdeck("top", url, "--json").returncode == 0
                assert finish(_left_behind(url)) == (0, "0")
            finally:
                pooler.kill()


async def _left_behind(url):
    import asyncpg

    connection = await asyncpg.connect(url, ssl=False, statement_cache_size=0)
    left = "SELECT count(*), current_setting('statement_timeout') FROM pg_prepared_statements"
    row = await connection.fetchrow(left)
    await asyncio.wait_for(connection.close(), 60)
    return tuple(row)


@on_mariadb
def test_top_records_and_why_reads_the_recording(stage, tmp_path):
    holder = stage.client("BEGIN", bump(1))
    stage.waiter(bump(1))
    wait_until(lambda: stage.sample()["diagnoses"])
    recording = tmp_path / "top.rec"
    assert run_labdeck("top", stage.url, "--json", "--record", recording).returncode == 0
    assert f"Session {holder.id}, idle" in run_labdeck("why", recording).stdout
    assert run_labdeck("top", stage.url, "--json", "--record", recording).returncode == 2


@on_mariadb
def test_why_looks_for_long_enough_to_tell_a_leak(stage):
    with closing(connection_leak(stage)) as steps:
        next(steps), next(steps)
        (found,) = wait_until(lambda: stage.lab.cli("why", "a", "--json").json["diagnoses"])
    assert (found["kind"], found["pid"]) == ("connection_leak", os.getpid())
