import pytest
from msgspec.structs import replace

from console.databases.mysql import mysql_client
from probes.mysql.observer import Observer
from probes.records import Address, ProbeError, Unreachable
from tests.support.labs import execute
from tests.support.operating import open_transaction
from tests.support.ports import free_port
from tests.support.waiting import eventually

COM_QUERY = 3


@pytest.fixture(params=["mariadb_lab", "mysql_lab"])
def lab(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
async def observer(lab):
    made = Observer("a/source", lab.pool.slot("a").address("source"))
    yield made
    await made.close()


async def reading_where(observer, condition):
    async def met():
        reading = await observer.read()
        return condition(reading) and reading

    return await eventually(met, every=0.2)


async def test_observers_see_the_identity_and_not_each_other(lab, observer):
    other = Observer("other", observer.address)
    await other.read()
    reading = await reading_where(observer, lambda it: not it.sessions)
    assert other.connected
    await other.close()
    assert (reading.identity.uuid, reading.gaps) == (lab.pool.slot("a").source.uuid, {})
    assert (reading.transactions, reading.prepared) == ((), ())


async def test_odd_statements_neither_fail_the_poll_nor_lose_bytes(lab, observer):
    statements = ["SELECT '😀', SLEEP(60)".encode(), b"SELECT 'na\xefve \\\\', SLEEP(60)"]
    for statement in statements:
        lab.connect(database=None)._execute_command(COM_QUERY, statement)
    reading = await reading_where(observer, lambda it: sum(bool(s.info) for s in it.sessions) == 2)
    for session in reading.sessions:
        assert session.db is None
        if session.info_escaped:
            assert session.info.encode().decode("unicode_escape").encode("latin-1") == statements[1]
        else:
            assert session.info.startswith("SELECT '")


async def test_it_tells_who_blocks_whom(lab, observer):
    holder, waiter = open_transaction(lab), lab.connect()
    waiter._execute_command(COM_QUERY, "INSERT INTO work VALUES (1)")
    (wait,) = (await reading_where(observer, lambda it: it.lock_waits)).lock_waits
    assert (wait.waiting, wait.blocking) == (waiter.thread_id(), holder.thread_id())
    assert (wait.what, wait.on) == ("row lock", "pekko_test_shared_wire.work")


async def test_without_process_the_list_is_marked_partial_and_the_grant_named(lab, observer):
    password = "lab%7%(x)s"
    execute(lab.connect(), "CREATE USER blind@'127.0.0.1' IDENTIFIED BY %s", (password,))
    blind = Observer("blind", replace(observer.address, user="blind", password=password))
    reading = await blind.read(["a lock's name"])
    await blind.close()
    assert (reading.sessions, reading.transactions) == ((), None)
    assert "GRANT PROCESS" in reading.gaps["sessions"]
    assert reading.named_locks == {"a lock's name": None}


async def test_failures_are_told_apart_and_a_lost_connection_is_replaced(lab, observer):
    with pytest.raises(Unreachable):
        await Observer("closed", replace(observer.address, port=free_port())).read()
    with pytest.raises(ProbeError, match="Access denied"):
        await Observer("wrong", replace(observer.address, password="not it")).read()
    await observer.read()
    lab.sql(f"KILL {(await observer.select('SELECT CONNECTION_ID()'))[0][0]}")
    with pytest.raises(ProbeError):
        await observer.read()
    assert (await observer.read()).uptime_seconds >= 0


async def test_a_transactions_age_holds_in_any_time_zone(lab, observer):
    lab.sql("SET GLOBAL time_zone = '+13:00'")
    try:
        open_transaction(lab)
        reading = await reading_where(observer, lambda it: it.transactions)
    finally:
        lab.sql("SET GLOBAL time_zone = 'SYSTEM'")
    assert 0 <= reading.transactions[0].seconds < 600


async def test_a_password_that_mysql_has_not_cached_logs_in_without_tls(mysql_lab):
    mysql_lab.sql("CREATE USER newcomer IDENTIFIED WITH caching_sha2_password BY 'a password'")
    address = Address("127.0.0.1", mysql_lab.pool.slot("a").source.port, "newcomer", "a password")
    async with mysql_client("a/source", address) as client:
        assert await client.ask("SELECT CURRENT_USER()") == (("newcomer@%",),)
