"""The observer of a server outside the pool: its driver, its tunnel, and its use of TLS."""

import ssl
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from console.databases.credentials import address_of, check_authorities
from console.databases.urls import ServerUrl
from probes.records import Address, ProbeError, ServerReading
from probes.tls import offers_tls

if TYPE_CHECKING:
    from probes import postgres as pg
    from probes.mysql import observer as mysql
    from probes.ssh.tunnel import Tunnel

_MYSQL_ACCESS_DENIED = 1045
# After max_connect_errors (100) unfinished handshakes with no login between them, MySQL and
# MariaDB block every client on this machine. Past these few, each pause is twice the last.
FREE_HANDSHAKES = 8


class ServerObserver:
    """Only its own engine's driver is loaded. With `tls_optional`, a server may lack TLS."""

    def __init__(
        self,
        name: str,
        address: Address,
        *,
        postgres: bool,
        tls_optional: bool = False,
        ssh: str | None = None,
    ) -> None:
        self.name, self.address, self.is_tunnelled = name, address, bool(ssh)
        self.driver: mysql.Observer | pg.Observer | None = None
        """While it is connected."""
        self._postgres = postgres
        self._tls_is_decided = not tls_optional
        self._unfinished_handshakes = 0
        self._resting: tuple[float, ProbeError] | None = None
        self._tunnel: Tunnel | None = None
        if ssh:
            from probes.ssh import tunnel

            self._tunnel = tunnel.Tunnel(ssh, address)

    async def read(self, named_locks: Sequence[str] = ()) -> ServerReading:
        if self._resting and time.monotonic() < self._resting[0]:
            raise self._resting[1].with_traceback(None)
        asked_for_tls = False
        try:
            if self.driver is None:
                self.driver = self._new_driver(await self._way_in())
                asked_for_tls = not self._tls_is_decided
            reading = await self.driver.read(named_locks)
        except BaseException as error:
            self.driver = None  # It has dropped its connection; the tunnel may be gone too.
            if isinstance(error, ProbeError):
                if self._tunnel and self._tunnel.failure:
                    raise ProbeError(self._tunnel.failure) from error
                if not self._postgres and (asked_for_tls or _is_of_tls(error)):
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
        observer, self.driver = self.driver, None
        try:
            if observer:
                await observer.close()
        finally:
            if self._tunnel:
                await self._tunnel.close()

    def refused_login(self, error: ProbeError) -> bool:
        if self._postgres:
            from probes.postgres import LoginRefused

            return isinstance(error, LoginRefused)
        from probes.mysql.connection import StatementFailed

        return isinstance(error, StatementFailed) and error.code == _MYSQL_ACCESS_DENIED

    async def _way_in(self) -> Address:
        address = await self._tunnel.near_end() if self._tunnel else self.address
        # Once a server has offered TLS, no later connection goes without it.
        self._tls_is_decided = self._tls_is_decided or await offers_tls(
            address, postgres=self._postgres
        )
        return address if self._tls_is_decided else replace(address, tls="off")

    def _new_driver(self, address: Address) -> "mysql.Observer | pg.Observer":
        if self._postgres:
            from probes import postgres

            return postgres.Observer(self.name, address)
        from probes.mysql import observer

        return observer.Observer(self.name, address)


def observer_of(name: str, url: ServerUrl, ssh: str | None = None) -> ServerObserver:
    """For a URL that `credentials` has completed."""
    check_authorities(url)
    address, tls_optional = address_of(url), url.tls == "preferred"
    return ServerObserver(name, address, postgres=url.postgres, tls_optional=tls_optional, ssh=ssh)


def _is_of_tls(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, ssl.SSLError) or _is_of_tls(error.__cause__))
