"""The relay: a loopback port in front of another, whose links can be cut or stalled."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from console.base.waiting import stopped
from console.lab.pool import Pool
from console.suites.faults.relay.conversation import Conversation, Listener
from console.suites.faults.relay.ends import End
from console.system.ports import HOST
from console.watch.attribution import relayed


class Certificate:
    """A server's own, with which the relay ends a client's TLS and begins its own."""

    def __init__(self, certificate: Path, key: Path) -> None:
        self.for_clients = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.for_clients.load_cert_chain(certificate, key, password="")
        # The server is on loopback, and its identity was checked before the case began.
        self.for_server = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.for_server.check_hostname = False
        self.for_server.verify_mode = ssl.CERT_NONE


class Relay:
    def __init__(
        self,
        target_port: int,
        listener: Listener | None,
        certificate: Certificate | None,
        pool: Pool | None,
    ) -> None:
        self.port, self.target_port = 0, target_port
        self.listener, self.certificate, self.pool = listener, certificate, pool
        self.is_cut = self.is_stalled = False
        self.links: set[Link] = set()
        self.dialling: set[asyncio.Task[None]] = set()
        self.connections = self.tls_connections = 0

    def cut(self) -> None:
        """Drop every connection, and each new one until `restore`."""
        self.is_cut = True
        for link in list(self.links):
            link.abort()

    def stall(self) -> None:
        """Carry nothing until `restore`, and lose nothing."""
        self.is_stalled = True
        for link in self.links:
            link.regulate()

    def restore(self) -> None:
        self.is_cut = self.is_stalled = False
        for link in self.links:
            link.regulate()


class Link:
    """A client's connection, and the relay's own to the server."""

    def __init__(self, relay: Relay) -> None:
        self._relay, self._is_over = relay, False
        self._noted: Path | None = None
        has_tls, listener = relay.certificate is not None, relay.listener
        talk = Conversation(self, listener, tls=has_tls) if listener else None
        from_client = talk.from_client if talk else self.to_server
        from_server = talk.from_server if talk else self.to_client
        self.client = End(self._accepted, from_client, self.regulate, self.hang_up)
        self._server = End(self.regulate, from_server, self.regulate, self.hang_up)

    def to_client(self, data: bytes) -> None:
        self.client.write(data)

    def to_server(self, data: bytes) -> None:
        self._server.write(data)

    def start_tls(self, already_sent: bytes) -> None:
        certificate = self._relay.certificate
        assert certificate is not None
        self._relay.tls_connections += 1
        self._server.start_tls(certificate.for_server, b"", as_server=False)
        self.client.start_tls(certificate.for_clients, already_sent, as_server=True)

    def regulate(self) -> None:
        """Read from each end only as fast as the other takes it."""
        if self._is_over:
            self.hang_up()
            return
        flows = self._server.transport is not None and not self._relay.is_stalled
        self.client.listen(flows and not self._server.is_full)
        self._server.listen(flows and not self.client.is_full)

    def hang_up(self) -> None:
        """What is on its way still arrives."""
        self._is_over = True
        self._relay.links.discard(self)
        if self._noted:
            self._noted.unlink(missing_ok=True)
            self._noted = None
        for end in (self.client, self._server):
            if end.transport:
                end.transport.close()

    def abort(self) -> None:
        for end in (self.client, self._server):
            if end.transport:
                end.transport.abort()
        self.hang_up()

    def _accepted(self) -> None:
        relay = self._relay
        relay.connections += 1
        if relay.is_cut:
            self.abort()
            return
        relay.links.add(self)
        self.regulate()
        dialling = asyncio.create_task(self._dial())
        relay.dialling.add(dialling)
        dialling.add_done_callback(relay.dialling.discard)

    async def _dial(self) -> None:
        relay, loop = self._relay, asyncio.get_running_loop()
        onward = socket.socket(proto=socket.IPPROTO_TCP)  # So named, it gets TCP_NODELAY.
        try:
            onward.setblocking(False)
            onward.bind((HOST, 0))
            # Noted first, since a session is traced once, as soon as the server lists it.
            peer = self.client.transport and self.client.transport.get_extra_info("peername")
            if relay.pool and peer and not self._is_over:
                hop = relayed.Hop(peer[1], relay.port)
                self._noted = relayed.note(relay.pool, onward.getsockname()[1], hop)
            await loop.sock_connect(onward, (HOST, relay.target_port))
            await loop.create_connection(lambda: self._server, sock=onward)
        except (OSError, asyncio.CancelledError):
            onward.close()
            self.hang_up()


@asynccontextmanager
async def relay_to(
    port: int,
    listener: Listener | None = None,
    *,
    certificate: Certificate | None = None,
    pool: Pool | None = None,
) -> AsyncIterator[Relay]:
    """With no listener it carries any protocol. With a pool, its sessions can be traced."""
    relay = Relay(port, listener, certificate, pool)
    server = await asyncio.get_running_loop().create_server(lambda: Link(relay).client, HOST, 0)
    relay.port = server.sockets[0].getsockname()[1]
    try:
        yield relay
    finally:
        server.close()
        relay.cut()
        await stopped(*relay.dialling)
