import asyncio

import pytest

from console.suites.faults.relay.relay import relay_to
from probes.mysql import connection as mysql
from probes.records import Address, ProbeError
from tests.support.ports import free_port
from tests.support.waiting import eventually


async def test_a_cut_ends_sessions_and_refuses_new_ones_until_restored(mariadb_lab):
    server = mariadb_lab.pool.slot("a").address("state")

    def listed(session):
        return session in [row[0] for row in mariadb_lab.sql("SHOW PROCESSLIST", role="state")]

    async with relay_to(server.port) as relay:
        through = Address(server.host, relay.port, server.user, server.password)
        connection = await mysql.connect(through)
        ((session,),) = await mysql.rows(connection, "SELECT CONNECTION_ID()")
        assert listed(session)

        relay.cut()
        with pytest.raises(ProbeError):
            await mysql.rows(connection, "SELECT 1")
        with pytest.raises(ProbeError):
            await mysql.connect(through)
        await eventually(lambda: not listed(session), "the server to drop the session")

        relay.restore()
        connection = await mysql.connect(through)
        ((session, text),) = await mysql.rows(
            connection, "SELECT CONNECTION_ID(), REPEAT('x', 3000000)"
        )
        assert text == "x" * 3000000
    await eventually(lambda: not listed(session), "the relay's end to close its sessions")
    connection.close()


async def test_a_client_of_a_dead_target_is_hung_up_on():
    async with relay_to(free_port()) as relay:
        reader, writer = await asyncio.open_connection("127.0.0.1", relay.port)
        assert await reader.read() == b""
        writer.close()


async def test_a_stall_holds_everything_back_and_loses_nothing(mariadb_lab):
    server = mariadb_lab.pool.slot("a").address("state")
    async with relay_to(server.port) as relay:
        connection = await mysql.connect(
            Address(server.host, relay.port, server.user, server.password)
        )
        relay.stall()
        asking = asyncio.create_task(mysql.rows(connection, "SELECT GET_LOCK('stalled', 0)"))
        done, _ = await asyncio.wait([asking], timeout=0.3)
        assert not done
        assert mariadb_lab.sql("SELECT IS_FREE_LOCK('stalled')", role="state") == ((1,),)
        relay.restore()
        assert await asking == ((1,),)
        connection.close()
