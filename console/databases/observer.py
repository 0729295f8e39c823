"""The observer of a server outside the pool: its driver, its tunnel, and its use of TLS."""

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from console.base.errors import LabError
from console.databases import trust
from console.databases.credentials import address_of, check_authorities
from console.databases.deadlines import answered_by
from console.databases.urls import ServerUrl
from probes.records import Address, Extra, LoginRefused, ProbeError, ServerReading
from probes.tls import Untrusted, certificate_fingerprint, is_of_tls, with_tls_decided

if TYPE_CHECKING:
    from probes.mysql import observer as mysql
    from probes.postgres import observer as pg
    from probes.ssh.tunnel import Tunnel

RECHECK_SECONDS = 2.0
_FINGERPRINT_SECONDS = 15
# After max_connect_errors (100) unfinished handshakes with no login between them, MySQL and
# MariaDB block every client on this machine. Past these few, each pause is twice the last.
FREE_HANDSHAKES = 8


class ServerObserver:
    """Only its own engine's driver is loaded.

    A refused password is not sent again, since a few tries can lock the account. It waits until
    `current` gives another address: one with a new password, or for a server now accepted.
    """

    def __init__(
        self,
        name: str,
        address: Address,
        *,
        postgres: bool,
        current: Callable[[], Address] | None = None,
        ssh: str | None = None,
    ) -> None:
        self.name, self.address, self.is_tunnelled = name, address, bool(ssh)
        self.driver: mysql.Observer | pg.Observer | None = None
        """While it is connected."""
        self._postgres = postgres
        self._current, self._ssh = current, ssh
        self._has_offered_tls = False
        self._refusal: tuple[float, ProbeError] | None = None
        self._unfinished_handshakes = 0
        self._resting: tuple[float, ProbeError] | None = None
        self._tunnel = _tunnel_to(address, ssh)

    async def read(
        self, named_locks: Sequence[str] = (), seconds: float = 3.0, extras: Collection[Extra] = ()
    ) -> ServerReading:
        if self._refusal:
            await self._await_change(*self._refusal)
        if self._resting and time.monotonic() < self._resting[0]:
            raise self._resting[1].with_traceback(None)
        asked_for_tls = False
        try:
            if self.driver is None:
                self.driver = self._new_driver(await self._way_in())
                asked_for_tls = self.address.tls == "preferred" and not self._has_offered_tls
            reading = await self.driver.read(named_locks, seconds, extras)
        except BaseException as error:
            self.driver = None  # It has dropped its connection; the tunnel may be gone too.
            if isinstance(error, ProbeError):
                if self._tunnel and self._tunnel.failure:
                    raise ProbeError(self._tunnel.failure) from error
                if isinstance(error, Untrusted):
                    self._refusal = time.monotonic(), error
                elif isinstance(error, LoginRefused):
                    note = (
                        "; it is not tried again until the password changes or you reopen labdeck"
                    )
                    self._refusal = time.monotonic(), ProbeError(f"{error}{note}")
                elif not self._postgres and (asked_for_tls or is_of_tls(error)):
                    self._count_unfinished_handshake(error)
            raise
        self._unfinished_handshakes = 0
        return reading

    async def _await_change(self, checked: float, refusal: ProbeError) -> None:
        address = self.address
        if self._current and time.monotonic() >= checked + RECHECK_SECONDS:
            self._refusal = time.monotonic(), refusal
            with suppress(LabError):  # Its file is being edited.
                address = self._current()
        if address == self.address:
            raise refusal.with_traceback(None)
        await self.close()
        self.address, self._tunnel, self._refusal = address, _tunnel_to(address, self._ssh), None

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

    async def _way_in(self) -> Address:
        address = await self._tunnel.near_end() if self._tunnel else self.address
        # Once a server has offered TLS, no later connection goes without it.
        if self._has_offered_tls and address.tls == "preferred":
            return replace(address, tls="required")
        address = await with_tls_decided(address, postgres=self._postgres)
        self._has_offered_tls = address.tls != "off"
        return address

    def _new_driver(self, address: Address) -> "mysql.Observer | pg.Observer":
        if self._postgres:
            from probes.postgres import observer as pg

            return pg.Observer(self.name, address)
        from probes.mysql import observer

        return observer.Observer(self.name, address)


def observer_of(name: str, current: Callable[[], ServerUrl]) -> ServerObserver:
    """`current` gives the completed URL, as its file and the clients' settings now have it."""
    check_authorities(url := current())
    return ServerObserver(
        name,
        address_of(url),
        postgres=url.postgres,
        ssh=url.via,
        current=lambda: address_of(current()),
    )


async def fingerprint_of(url: ServerUrl) -> str:
    """Of the certificate that the server shows now, or `trust.NO_TLS`."""
    tunnel = _tunnel_to(address := address_of(url), url.via)
    try:
        async with answered_by(url.name, _FINGERPRINT_SECONDS):
            address = await tunnel.near_end() if tunnel else address
            return await certificate_fingerprint(address, postgres=url.postgres) or trust.NO_TLS
    finally:
        if tunnel:
            await tunnel.close()


def _tunnel_to(address: Address, ssh: str | None) -> "Tunnel | None":
    if not ssh:
        return None
    from probes.ssh.tunnel import Tunnel

    return Tunnel(ssh, address)
