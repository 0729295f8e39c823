"""Connections to a known MySQL or MariaDB address: to work on it, or to watch a slot."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from asyncmy.connection import Connection

from console.databases.deadlines import answered_by
from probes.mysql.connection import Rows, connect, disconnect, rows
from probes.mysql.observer import Observer
from probes.records import Address

# The batch tools would count a suspended console as a user for ever.
_IDLE_LIMIT_SECONDS = 6


class MysqlClient:
    """Its statements take turns. A failure is Unknown, and names the server."""

    def __init__(self, name: str, connection: Connection, seconds: float) -> None:
        self.connection = connection
        self._name, self._seconds = name, seconds
        self._turn = asyncio.Lock()

    async def ask(self, statement: str, *arguments: object) -> Rows:
        async with self._turn, answered_by(self._name, self._seconds):
            return await rows(self.connection, statement, arguments)


@asynccontextmanager
async def mysql_client(
    name: str, address: Address, seconds: float = 60, *, raw_text: bool = False
) -> AsyncIterator[MysqlClient]:
    async with answered_by(name, seconds):
        connection = await connect(address, raw_text=raw_text)
    try:
        yield MysqlClient(name, connection, seconds)
    finally:
        await disconnect(connection)


def slot_server_observer(name: str, address: Address, idle_limit: int | None = None) -> Observer:
    return Observer(name, address, idle_limit or _IDLE_LIMIT_SECONDS)
