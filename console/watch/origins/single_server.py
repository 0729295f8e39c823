"""One server with no lab around it, as `labdeck top` shows it."""

import os
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from console.base.errors import Refused, Unknown
from console.config import Watch
from console.databases.credentials import completed
from console.databases.deadlines import answered_within
from console.databases.observer import ServerObserver, observer_of
from console.databases.urls import ServerUrl
from console.watch.origins.local import SampledOrigin
from console.watch.sampler import Sampler
from console.watch.snapshot import Gap, Snapshot
from console.watch.sources.server import ServerSource
from probes.records import LoginRefused, ProbeError, ServerFull, is_loopback
from probes.ssh.config import SshRefusal
from probes.tls import Untrusted

if TYPE_CHECKING:
    from console.watch.recording.writer import Recorder

PASSWORD_VARIABLE = "LABDECK_PASSWORD"
# A login takes about ten round trips, and twice that through a tunnel.
_DISTANT_DEADLINE_SECONDS = 15.0


class WrongPassword(Unknown):
    """The server turned the login down."""


class NotAccepted(Refused):
    """The server is distant, and neither verified nor accepted."""


class SingleServerOrigin(SampledOrigin):
    has_lab = False

    def __init__(self, url: ServerUrl, *, ssh: str | None, interval_seconds: float) -> None:
        if url.password is None:
            url = replace(url, password=os.environ.get(PASSWORD_VARIABLE) or None)
        self._current = partial(completed, url, ssh)
        self.url = url = self._current()
        self.name = url.name
        self.interval_seconds = interval_seconds
        self._settings = Watch(interval_seconds=interval_seconds)
        if ssh or not is_loopback(url.host):
            self._settings = replace(self._settings, deadline_seconds=_DISTANT_DEADLINE_SECONDS)
        self.recorder: Recorder | None = None
        self._start_afresh()

    async def snapshots(self) -> AsyncGenerator[Snapshot]:
        async with aclosing(super().snapshots()) as snapshots:
            async for snapshot in snapshots:
                yield self._recorded(snapshot)

    async def sample(self) -> Snapshot:
        return self._recorded(await super().sample())

    def _recorded(self, snapshot: Snapshot) -> Snapshot:
        if self.recorder is None:
            return snapshot
        self.recorder.add(snapshot)
        if cut := self.recorder.cut:
            gap = Gap("recording", f"it has stopped: {cut}")
            return replace(snapshot, unknown=(*snapshot.unknown, gap))
        return snapshot

    def _start_afresh(self) -> None:
        self._sampler = Sampler([ServerSource(self._observer(), self._settings)], self._settings)

    def _observer(self) -> ServerObserver:
        return observer_of(self.url.place, self._current)

    async def check_login(self) -> None:
        """Read once on a connection of its own, which is closed again."""
        observer, deadline = self._observer(), self._settings.deadline_seconds
        try:
            async with answered_within(deadline):
                await observer.read(seconds=deadline)
            self._start_afresh()  # The server may have been accepted since.
        except ServerFull:
            pass  # That is what there is to see, and it may let labdeck in later.
        except SshRefusal as refusal:
            raise Refused(str(refusal)) from refusal
        except Untrusted as error:
            raise NotAccepted(f"{self.name}: {error}") from error
        except ProbeError as error:
            kind = WrongPassword if isinstance(error, LoginRefused) else Unknown
            raise kind(f"{self.name}: {error}") from error
        finally:
            await observer.close()
