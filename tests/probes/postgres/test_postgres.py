"""The PostgreSQL observer against a real server."""

import asyncio

import pytest
from msgspec.structs import replace

from console.rules.ledger.private_server import PrivateServer
from probes.postgres import connection as postgres
from probes.postgres.observer import Observer
from probes.records import LoginRefused, ProbeError, Unreachable
from tests.support.ports import free_port
from tests.support.relay import Relay
from tests.support.rules import Database, program
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One of its own, since these tests count every session."""
    cluster = PrivateServer(tmp_path_factory.mktemp("observed"))
    try:
        database = Database(cluster.start(program("postgres")))
        database.execute("ALTER SYSTEM SET max_prepared_transactions = 2")
        database.execute("CREATE ROLE plain LOGIN PASSWORD 'lab%7%(x)s'")
        database.execute("CREATE TABLE stock (id int PRIMARY KEY); INSERT INTO stock VALUES (1)")
        database.execute("CREATE DATABASE raw ENCODING 'SQL_ASCII' TEMPLATE template0")
        database.execute("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
        cluster.stop()
        yield Database(cluster.start(program("postgres")))
    finally:
        cluster.stop()


@pytest.fixture
async def observe(server):
    made = []

    def observer(**changes):
        made.append(Observer("pg", replace(server.address, **changes)))
        return made[-1]

    async def no_sessions():
        return not (await made[0].read()).sessions

    observer()
    await eventually(no_sessions, "an earlier test's sessions to end")
    yield observer
    for each in made:
        await each.close()


@pytest.fixture
async def session(server):
    opened = []

    async def connect(**changes):
        opened.append(await postgres.connect(replace(server.address, **changes)))
        return opened[-1]

    yield connect
    for connection in opened:
        connection.terminate()


def outline(wait):
    return wait.waiting, wait.blocking, wait.what, wait.on


async def test_sessions_show_their_client_and_observers_stay_out(observe, session):
    idle, open_one = await session(), await session()
    await open_one.execute("BEGIN; UPDATE stock SET id = 1 /* [/x] 数据 */")
    await observe().read()
    reading = await observe().read()
    by_id = {it.id: it for it in reading.sessions}
    resting, working = by_id.pop(idle.get_server_pid()), by_id.pop(open_one.get_server_pid())
    assert not by_id
    assert resting.host == f"127.0.0.1:{await idle.fetchval('SELECT inet_client_port()')}"
    assert (resting.user, resting.db, resting.command) == ("labdeck", "postgres", "idle")
    assert resting.info is None
    assert working.info == "BEGIN; UPDATE stock SET id = 1 /* [/x] 数据 */"
    (transaction,) = reading.transactions
    assert (transaction.session, transaction.state) == (working.id, "idle in transaction")
    assert transaction.id == await open_one.fetchval("SELECT txid_current()::text")
    assert (reading.identity.engine, reading.gaps, reading.lock_waits) == ("postgresql", {}, ())
    assert (reading.counters["connected"], reading.counters["running"]) == (2, 0)


async def test_who_blocks_whom(observe, session):
    holder, waiter, observer = await session(), await session(), observe()
    await holder.execute("BEGIN; UPDATE stock SET id = 1")
    waiting = asyncio.create_task(waiter.execute("UPDATE stock SET id = 1"))

    async def waits():
        return tuple(map(outline, (await observer.read()).lock_waits))

    expected = (waiter.get_server_pid(), holder.get_server_pid(), "row lock", "stock")
    assert await eventually(waits) == (expected,)
    await holder.execute("PREPARE TRANSACTION 'left behind'")
    reading = await observer.read()
    assert reading.prepared == ("left behind",)
    (wait,) = reading.lock_waits
    assert (wait.waiting, wait.blocking, wait.prepared) == (expected[0], 0, "left behind")
    assert [it.state for it in reading.transactions] == ["LOCK WAIT"]
    await holder.execute("ROLLBACK PREPARED 'left behind'")
    await waiting
    assert await waits() == ()


async def test_an_idle_session_can_wait_for_a_lock_as_it_leaves(observe, session):
    holder, leaver, observer = await session(), await session(), observe()
    await leaver.execute("CREATE TEMP TABLE mine ()")
    schema = await leaver.fetchval("SELECT pg_my_temp_schema()::regnamespace::text")
    await holder.execute(f"BEGIN; DROP TABLE {schema}.mine")
    expected = (leaver.get_server_pid(), holder.get_server_pid(), "relation lock")
    leaver.terminate()

    async def waits():
        return tuple(outline(it)[:3] for it in (await observer.read()).lock_waits)

    assert await eventually(waits) == (expected,)


async def test_libpqs_variables_change_nothing(observe, server, monkeypatch):
    monkeypatch.setenv("PGTARGETSESSIONATTRS", "standby")
    monkeypatch.setenv("PGSSLNEGOTIATION", "direct")
    assert (await observe().read()).identity.port == server.address.port


async def test_without_the_grant_it_shows_what_it_can_and_names_it(observe, session, server):
    other = await session()
    await other.execute("BEGIN; SELECT 'private'")
    observer = observe(user="plain", password="lab%7%(x)s")
    reading = await observer.read()
    assert [(it.user, it.command, it.info) for it in reading.sessions] == [
        ("labdeck", "hidden", None)
    ]
    assert "GRANT pg_read_all_stats" in reading.gaps["sessions"]
    assert (reading.transactions, reading.lock_waits) == (None, None)
    assert "running" not in reading.counters
    await (await session()).execute("GRANT pg_read_all_stats TO plain")
    reading = await observer.read()
    assert (reading.gaps, len(reading.transactions)) == ({}, 1)


@pytest.mark.parametrize("observed_from", ["postgres", "raw"])
async def test_a_statement_that_is_not_utf8_hides_nothing(observe, session, observed_from):
    latin, plain = await session(database="latin"), await session()
    await latin.execute("BEGIN; SELECT 'naïve\\n'")
    await plain.execute("BEGIN; SELECT 'naïve'")
    reading = await observe(database=observed_from).read()
    assert {(it.info, it.info_escaped) for it in reading.sessions} == {
        ("BEGIN; SELECT 'na\\xefve\\\\n'", True),
        ("BEGIN; SELECT 'naïve'", False),
    }


async def test_a_refused_login_and_a_closed_port_are_told_apart(observe):
    with pytest.raises(LoginRefused, match="password authentication failed"):
        await observe(password="").read()
    with pytest.raises(Unreachable):
        await observe(port=free_port()).read()


async def test_a_stalled_or_cut_connection_is_discarded(observe, server):
    with Relay(server.address.port) as relay:
        observer = observe(port=relay.port)
        await observer.read()
        relay.stall()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(observer.read(), 0.3)
        assert not observer.connected
        relay.restore()
        await observer.read()
        relay.cut()
        with pytest.raises(ProbeError):
            await observer.read()
        relay.restore()
        assert (await observer.read()).identity.port == server.address.port
