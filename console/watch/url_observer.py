"""The observer for a server's URL: it picks the driver, opens the tunnel and settles TLS."""

import ssl
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from console.base.errors import BadInput
from console.config import Watch
from console.watch.credentials import address_of
from console.watch.server_source import ServerObserver, ServerSource
from console.watch.urls import ServerUrl
from probes.records import Address, ProbeError, ServerReading
from probes.tls import offers_tls, tls_context

if TYPE_CHECKING:
    from probes.ssh_tunnel import Tunnel

_MYSQL_ACCESS_DENIED = 1045


class UrlObserver:
    """Takes a URL that credentials.py has completed. Only its own engine's driver is loaded."""

    def __init__(self, name: str, url: ServerUrl, ssh: str | None = None) -> None:
        self.name = name
        self.address = address_of(url)
        self._url = url
        self._tls_is_settled = url.tls != "preferred"
        self._observer: ServerObserver | None = None
        self._tunnel: Tunnel | None = None
        if ssh:
            from probes import ssh_tunnel

            self._tunnel = ssh_tunnel.Tunnel(ssh, self.address)
        try:
            tls_context(self.address)
        except OSError as error:
            cause = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise BadInput(f"the CA file {url.ca}: {cause}") from error

    def source(self, settings: Watch) -> ServerSource:
        return ServerSource(self, settings, tunnelled=self._tunnel is not None)

    async def read(self, named_locks: Sequence[str] = ()) -> ServerReading:
        try:
            self._observer = self._observer or self._driver(await self._way_in())
            return await self._observer.read(named_locks)
        except BaseException as error:
            self._observer = None  # It has dropped its connection; the tunnel may be gone too.
            if isinstance(error, ProbeError) and self._tunnel and self._tunnel.failure:
                raise ProbeError(self._tunnel.failure) from error
            raise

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
