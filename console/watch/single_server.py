"""One server with no lab around it, as `labdeck top` shows it."""

import asyncio
import os
from collections.abc import AsyncGenerator, Collection

from msgspec.structs import replace

from console.base.errors import Refused, Unknown
from console.config import Watch
from console.watch.credentials import completed
from console.watch.origin import Origin, SessionKey
from console.watch.sampler import Sampler
from console.watch.snapshot import Snapshot
from console.watch.url_observer import UrlObserver
from console.watch.urls import ServerUrl
from probes.records import ProbeError, is_loopback
from probes.ssh_config import SshRefusal

PASSWORD_VARIABLE = "LABDECK_PASSWORD"
# A login takes about ten round trips, and twice that through a tunnel.
_DISTANT_DEADLINE_SECONDS = 15.0


class WrongPassword(Unknown):
    """The server turned the login down."""


class SingleServerOrigin(Origin):
    has_lab = False

    def __init__(self, url: ServerUrl, *, ssh: str | None, interval_seconds: float) -> None:
        if url.password is None:
            url = replace(url, password=os.environ.get(PASSWORD_VARIABLE) or None)
        self.url = completed(url)
        self.name = f"{url.place} via {ssh}" if ssh else url.place
        self.interval_seconds = interval_seconds
        self._ssh = ssh
        self._settings = Watch(interval_seconds=interval_seconds)
        if ssh or not is_loopback(url.host):
            self._settings = replace(self._settings, deadline_seconds=_DISTANT_DEADLINE_SECONDS)
        self._sampler = Sampler([self._observer().source(self._settings)], self._settings)

    def _observer(self) -> UrlObserver:
        return UrlObserver(self.url.place, self.url, self._ssh)

    async def check_login(self) -> None:
        """Read once on a connection of its own, which is closed again."""
        observer, deadline = self._observer(), self._settings.deadline_seconds
        try:
            async with asyncio.timeout(deadline):
                await observer.read()
        except TimeoutError as error:
            raise Unknown(f"{self.name}: no answer within {deadline:g} s") from error
        except SshRefusal as refusal:
            raise Refused(str(refusal)) from refusal
        except ProbeError as error:
            kind = WrongPassword if observer.refused_login(error) else Unknown
            raise kind(f"{self.name}: {error}") from error
        finally:
            await observer.close()

    async def sample(self) -> Snapshot:
        async with self._sampler:
            return await self._sampler.sample()

    def snapshots(self) -> AsyncGenerator[Snapshot]:
        return self._sampler.snapshots()

    def focus(self, sessions: Collection[SessionKey]) -> None:
        self._sampler.attribution.focus = sessions
