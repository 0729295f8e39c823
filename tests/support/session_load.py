"""Many sessions on a loopback MySQL, MariaDB or PostgreSQL server, held by this process."""

import asyncio
import random
import resource
import time
from contextlib import contextmanager

from probes.mysql import connection as mysql
from tests.support.background import BackgroundLoop

_QUERY = "SELECT {sleep}({:.2f}), 'sample' AS kind, {} AS batch WHERE {} > 0"


@contextmanager
def session_load(address, sessions, *, busy=0.1, churn=0.0, postgres=False):
    """Hold sessions for the block. The share `busy` sleeps in statements; the rest is idle.

    `churn` is the share of the sessions that is replaced each second, from among the idle ones.
    The server's max_connections must be above `sessions`.
    """
    assert address.is_local
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < sessions + 256:
        resource.setrlimit(resource.RLIMIT_NOFILE, (sessions + 256, hard))
    load, loop = (_PostgresLoad if postgres else _MysqlLoad)(), BackgroundLoop()
    try:
        loop.run(load.open(address, sessions, round(sessions * busy), sessions * churn))
        yield
    finally:
        loop.run(load.close())
        loop.close()


class _MysqlLoad:
    sleep = "SLEEP"

    def __init__(self):
        self.connections, self.tasks = [], []

    async def connect(self, address):
        return await mysql.connect(address)

    async def execute(self, connection, statement):
        await mysql.rows(connection, statement.replace("WHERE", "FROM DUAL WHERE"))

    def drop(self, connection):
        connection.close()

    async def leave(self, connection):
        await mysql.disconnect(connection)

    async def open(self, address, sessions, busy, replaced_per_second):
        for _ in range(sessions):
            self.connections.append(await self.connect(address))
        self.tasks = [asyncio.create_task(self.keep_busy(number)) for number in range(busy)]
        if replaced_per_second:
            replacing = self.keep_replacing(address, range(busy, sessions), replaced_per_second)
            self.tasks.append(asyncio.create_task(replacing))

    async def keep_replacing(self, address, numbers, per_second):
        dice, due = random.Random(0), time.monotonic()
        while True:
            due += 1 / per_second
            await asyncio.sleep(due - time.monotonic())
            number, new = dice.choice(numbers), await self.connect(address)
            old, self.connections[number] = self.connections[number], new
            await self.leave(old)

    async def keep_busy(self, number):
        """Vary the text and length of each query, so that rows change as real ones do."""
        dice = random.Random(number)
        while True:
            values = dice.uniform(2, 8), number, dice.randrange(1, 10**6)
            await self.execute(self.connections[number], _QUERY.format(*values, sleep=self.sleep))

    async def close(self):
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)
        for connection in self.connections:
            self.drop(connection)
        await asyncio.sleep(0)


class _PostgresLoad(_MysqlLoad):
    sleep = "pg_sleep"

    async def connect(self, address):
        from probes.postgres import connection as postgres

        return await postgres.connect(address)

    async def execute(self, connection, statement):
        await connection.execute(statement)

    async def leave(self, connection):
        connection.terminate()

    def drop(self, connection):
        connection.terminate()
