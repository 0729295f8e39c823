"""A loopback relay that stands for a network: it can delay, stall and cut, and counts bytes."""

import asyncio
import time
from contextlib import suppress

from tests.support.background import BackgroundLoop


class Relay:
    """Forwards `self.port` to a loopback port. Use it in a `with` block."""

    def __init__(self, target_port, *, round_trip=0.0, unix_socket=None):
        self.target_port = target_port
        self.round_trip = round_trip
        """Seconds added, half in each direction."""
        self.bytes_up = self.bytes_down = self.accepted = 0
        self._links = set()
        self._is_cut = False
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._loop = BackgroundLoop()
        self._servers = [self._loop.run(asyncio.start_server(self._serve, "127.0.0.1", 0))]
        self.port = self._servers[0].sockets[0].getsockname()[1]
        if unix_socket:
            self._servers.append(
                self._loop.run(asyncio.start_unix_server(self._serve, unix_socket))
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._do(lambda: [server.close() for server in self._servers])
        self.cut()
        self._loop.close()

    @property
    def open_connections(self):
        return len(self._links)

    def stall(self):
        """Keep every socket open, and forward nothing until `restore`."""
        self._do(self._flowing.clear)

    def cut(self):
        """Drop every connection, and each new one until `restore`."""
        self._is_cut = True
        self._do(lambda: [end.transport.abort() for link in self._links for end in link])

    def restore(self):
        self._is_cut = False
        self._do(self._flowing.set)

    def _do(self, function):
        async def call():
            function()

        self._loop.run(call())

    async def _serve(self, client_reader, client_writer):
        link = (client_writer,)
        try:
            if self._is_cut:
                return
            reader, writer = await asyncio.open_connection("127.0.0.1", self.target_port)
            link = (client_writer, writer)
            self._links.add(link)
            self.accepted += 1
            await asyncio.gather(
                self._carry(client_reader, writer, "bytes_up"),
                self._carry(reader, client_writer, "bytes_down"),
            )
        except (OSError, asyncio.CancelledError):
            pass
        finally:
            self._links.discard(link)
            for end in link:
                end.close()

    async def _carry(self, reader, writer, counter):
        on_the_wire = asyncio.Queue(256)

        async def send():
            with suppress(OSError):
                while data := await reader.read(65536):
                    await on_the_wire.put((time.monotonic() + self.round_trip / 2, data))
            await on_the_wire.put((0, b""))

        async def deliver():
            while True:
                due, data = await on_the_wire.get()
                await asyncio.sleep(due - time.monotonic())
                await self._flowing.wait()
                if not data:
                    return writer.close()
                setattr(self, counter, getattr(self, counter) + len(data))
                if not writer.is_closing():
                    writer.write(data)
                    await writer.drain()

        await asyncio.gather(send(), deliver())
