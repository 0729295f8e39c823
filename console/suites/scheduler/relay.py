"""A loopback TCP relay that can be cut: an outage for one client, with the server untouched."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from console.base.files import CHUNK_BYTES
from console.system.ports import HOST


class Relay:
    def __init__(self, target_port: int) -> None:
        self.port = 0
        self._target_port = target_port
        self._is_cut = False
        self._ends: set[asyncio.StreamWriter] = set()

    def cut(self) -> None:
        """Drop every connection, and each new one until `restore`."""
        self._is_cut = True
        for end in self._ends:
            end.transport.abort()

    def restore(self) -> None:
        self._is_cut = False

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        ends = [writer]
        try:
            if not self._is_cut:
                self._ends.add(writer)
                with suppress(OSError):
                    replies, onward = await asyncio.open_connection(HOST, self._target_port)
                    ends.append(onward)
                    await asyncio.gather(_copy(reader, onward), _copy(replies, writer))
        finally:
            self._ends.discard(writer)
            for end in ends:
                end.close()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(CHUNK_BYTES):
            writer.write(data)
            await writer.drain()
    writer.close()


@asynccontextmanager
async def relay_to(port: int) -> AsyncIterator[Relay]:
    relay = Relay(port)
    server = await asyncio.start_server(relay.serve, HOST, 0)
    relay.port = server.sockets[0].getsockname()[1]
    try:
        yield relay
    finally:
        server.close()
        relay.cut()
