"""One socket of a relayed connection, with TLS that can begin in mid-stream."""

import asyncio
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import cast

_READ_BYTES = 1 << 16


class End(asyncio.Protocol):
    """asyncio's own `start_tls` would lose a greeting that came with the packet before it."""

    def __init__(
        self,
        on_open: Callable[[], None],
        on_data: Callable[[bytes], None],
        on_full: Callable[[], None],
        on_close: Callable[[], None],
    ) -> None:
        self._on_open, self._on_data = on_open, on_data
        self._on_full, self._on_close = on_full, on_close
        self.transport: asyncio.Transport | None = None
        self.is_full = False
        self._tls: ssl.SSLObject | None = None
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._before_handshake: list[bytes] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._on_open()

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_close()

    def pause_writing(self) -> None:
        self.is_full = True
        self._on_full()

    def resume_writing(self) -> None:
        self.is_full = False
        self._on_full()

    def listen(self, wanted: bool) -> None:
        if self.transport:
            (self.transport.resume_reading if wanted else self.transport.pause_reading)()

    def start_tls(self, context: ssl.SSLContext, received: bytes, *, as_server: bool) -> None:
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=as_server)
        self._before_handshake = []
        self.data_received(received)

    def write(self, data: bytes) -> None:
        if not self.transport or self.transport.is_closing():
            return
        if self._before_handshake is not None:
            self._before_handshake.append(data)
        elif self._tls:
            self._tls.write(data)
            self.transport.write(self._outgoing.read())
        else:
            self.transport.write(data)

    def data_received(self, data: bytes) -> None:
        if not self._tls:
            self._on_data(data)
            return
        assert self.transport is not None
        self._incoming.write(data)
        plain: list[bytes] = []
        is_over = False
        try:
            with suppress(ssl.SSLWantReadError):
                self._shake_hands(self._tls)
                while not is_over and (self._incoming.pending or self._tls.pending()):
                    plain.append(self._tls.read(_READ_BYTES))
                    is_over = not plain[-1]
        except ssl.SSLError:
            is_over = True
        if self._outgoing.pending:
            self.transport.write(self._outgoing.read())
        if joined := b"".join(plain):
            self._on_data(joined)
        if is_over:
            self.transport.close()

    def _shake_hands(self, tls: ssl.SSLObject) -> None:
        if self._before_handshake is not None:
            tls.do_handshake()
            waiting, self._before_handshake = self._before_handshake, None
            for data in waiting:
                self.write(data)
