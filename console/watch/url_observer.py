"""The observer for a server's URL: it picks the driver, opens the tunnel and settles TLS."""

import ssl
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from console.config import Watch
from console.watch.credentials import address_of, check_authorities
from console.watch.server_source import ServerObserver, ServerSource
from console.watch.urls import ServerUrl
from probes.records import Address, ProbeError, ServerReading
from probes.tls import offers_tls

if TYPE_CHECKING:
    from probes.ssh_tunnel import Tunnel

_MYSQL_ACCESS_DENIED = 1045
# After max_connect_errors (100) unfinished handshakes with no login between them, MySQL and
# MariaDB block every client on this machine. Past these few, each pause is twice the last.
FREE_HANDSHAKES = 8


class UrlObserver:
    """Takes a URL that credentials.py has completed. Only its own engine's driver is loaded."""

    def __init__(self, name: str, url: ServerUrl, ssh: str | None = None) -> None:
        self.name = name
        self.address = address_of(url)
        self._url = url
        self._tls_is_settled = url.tls != "preferred"
        self._observer: ServerObserver | None = None
        self._unfinished_handshakes = 0
        self._resting: tuple[float, ProbeError] | None = None
        self._tunnel: Tunnel | None = None
        if ssh:
            from probes import ssh_tunnel

            self._tunnel = ssh_tunnel.Tunnel(ssh, self.address)
        check_authorities(url)

    def source(self, settings: Watch) -> ServerSource:
        return ServerSource(self, settings, tunnelled=self._tunnel is not None)

    async def read(self, named_locks: Sequence[str] = ()) -> ServerReading:
        if self._resting and time.monotonic() < self._resting[0]:
            raise self._resting[1].with_traceback(None)
        asked_for_tls = False
        try:
            if self._observer is None:
                self._observer = self._driver(await self._way_in())
                asked_for_tls = not self._tls_is_settled
            reading = await self._observer.read(named_locks)
        except BaseException as error:
            self._observer = None  # It has dropped its connection; the tunnel may be gone too.
            if isinstance(error, ProbeError):
                if self._tunnel and self._tunnel.failure:
                    raise ProbeError(self._tunnel.failure) from error
                if not self._url.postgres and (asked_for_tls or _is_of_tls(error)):
                    self._count_unfinished_handshake(error)
            raise
        self._unfinished_handshakes = 0
        return reading

    def _count_unfinished_handshake(self, error: ProbeError) -> None:
        self._unfinished_handshakes += 1
        if self._unfinished_handshakes >= FREE_HANDSHAKES:
            pause = 16 << (self._unfinished_handshakes - FREE_HANDSHAKES)
            self._resting = time.monotonic() + pause, error

    async def close(self) -> None:
        observer, self._observer = self._observer, None
        try:
            if observer:
                await observer.close()
        finally:
            if self._tunnel:
                await self._tunnel.close()

    def refused_login(self, error: ProbeError) -> bool:
        if self._url.postgres:
            from probes.postgres import LoginRefused

            return isinstance(error, LoginRefused)
        from probes.mysql import StatementFailed

        return isinstance(error, StatementFailed) and error.code == _MYSQL_ACCESS_DENIED

    async def _way_in(self) -> Address:
        address = await self._tunnel.near_end() if self._tunnel else self.address
        # Once a server has offered TLS, no later connection goes without it.
        self._tls_is_settled = self._tls_is_settled or await offers_tls(
            address, postgres=self._url.postgres
        )
        return address if self._tls_is_settled else replace(address, tls="off")

    def _driver(self, address: Address) -> ServerObserver:
        if self._url.postgres:
            from probes import postgres

            return postgres.Observer(self.name, address)
        from probes import mysql

        return mysql.Observer(self.name, address)


def _is_of_tls(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, ssl.SSLError) or _is_of_tls(error.__cause__))
