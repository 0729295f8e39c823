"""A server outside the pool, as a source of snapshots."""

import time
from collections.abc import Collection, Iterator
from functools import partial

from console.base.errors import BadInput
from console.config import Watch
from console.databases.credentials import configured
from console.databases.deadlines import answered_within
from console.databases.observer import ServerObserver, observer_of
from console.databases.urls import ServerUrl
from console.lab.context import Lab
from console.watch.snapshot import Reading
from console.watch.sources.tracker import ServerTracker
from probes.records import Extra, ProbeError, ServerFull, Unreachable

_LONGEST_PAUSE_SECONDS = 8.0


class ServerSource:
    """Stays connected, and after a failure tries again less and less often."""

    def __init__(self, observer: ServerObserver, settings: Watch) -> None:
        address = observer.address
        self.name = observer.name
        self._observer = observer
        self._settings = settings
        self._tracker = ServerTracker(
            observer.name,
            address.unix_socket or f"{address.host}:{address.port}",
            local=address.is_local and not observer.is_tunnelled,
        )
        self._failure: Reading | None = None
        self._pause = 0.0
        self._next_try = 0.0
        self._extras: Collection[Extra] = ()

    def want(self, extras: Collection[Extra]) -> None:
        self._extras = extras
        if "statements" not in extras:
            self._tracker.forget_statements()

    async def read(self) -> Reading:
        if self._failure and time.monotonic() < self._next_try:
            return self._failure
        try:
            async with answered_within(self._settings.deadline_seconds):
                reading = await self._observer.read(
                    self._settings.named_locks, self._settings.deadline_seconds, self._extras
                )
        except Unreachable as error:
            # A closed port costs nobody anything, and the server's return should show at once.
            self._failure, self._pause = self._tracker.lost("down", str(error)), 0.0
        except ProbeError as error:
            self._failure = self._tracker.lost(
                "unknown", str(error), is_full=isinstance(error, ServerFull)
            )
        else:
            self._failure, self._pause = None, 0.0
            return self._tracker.seen(reading)
        self._next_try = time.monotonic() + self._pause
        self._pause = min(2 * self._pause + 0.5, _LONGEST_PAUSE_SECONDS)
        return self._failure

    async def close(self) -> None:
        await self._observer.close()


def configured_servers(lab: Lab) -> Iterator[ServerSource]:
    """The config's `[[servers]]`."""
    for it in lab.config.servers:
        try:
            observer = observer_of(it.name, partial(_url_now, lab, it.name))
            yield ServerSource(observer, lab.config.watch)
        except BadInput as error:
            raise BadInput(f"{lab.config_path}: [[servers]] {it.name}: {error}") from error


def _url_now(lab: Lab, name: str) -> ServerUrl:
    for it in Lab(lab.config_path).config.servers:
        if it.name == name:
            return configured(it.url, it.password, lab.config_file.folder, it.ssh)
    raise BadInput("it is no longer listed")
