"""Joins what each source reads into snapshots. No source can hold up another."""

import asyncio
import os
import time
from collections.abc import AsyncGenerator, Callable, Collection, Sequence
from contextlib import suppress
from typing import Protocol

from msgspec.structs import replace

from console.base.errors import LabError, as_lab_error
from console.base.redaction import SECRETS
from console.base.waiting import Closing, stopped
from console.config import Watch
from console.databases.deadlines import answered_within
from console.watch.attribution.sessions import Attribution
from console.watch.diagnosis.rules import Diagnostician
from console.watch.snapshot import SNAPSHOT_VERSION, Gap, Reading, Snapshot
from probes.records import Extra, ProbeError

_FIRST_SAMPLE_SECONDS = 2.0
_CLOSING_SECONDS = 1.0


class Source(Protocol):
    """Reads one thing, and changes nothing. It may raise ProbeError or LabError.

    An attribute `unread`, if it has one, is the Reading to show until its first answer. A method
    `want`, if it has one, is told which extras to read.
    """

    name: str

    async def read(self) -> Reading: ...

    async def close(self) -> None: ...


class FunctionSource(Closing):
    """A source that holds nothing open, and never blocks."""

    def __init__(self, name: str, read: Callable[[], Reading]) -> None:
        self.name, self._read = name, read

    async def read(self) -> Reading:
        return self._read()


class _Feed:
    """A source, its read in progress, and its last answer."""

    def __init__(self, source: Source, deadline_seconds: float) -> None:
        self.source = source
        self.task: asyncio.Task[Reading] | None = None
        self._deadline = deadline_seconds
        self._last = Reading()

    def start(self) -> asyncio.Task[Reading]:
        self.task = self.task or asyncio.create_task(self._read())
        return self.task

    def take(self) -> Reading:
        if self.task and self.task.done():
            self._last, self.task = self.task.result(), None
            return self._last
        return self._unknown("it has not answered yet")

    async def _read(self) -> Reading:
        try:
            async with answered_within(self._deadline):
                return await self.source.read()
        except ProbeError as error:
            reason = str(error)
        except (LabError, OSError) as error:
            reason = str(as_lab_error(error))
        self._last = replace(self._last, unknown=())
        return self._unknown(SECRETS.text(reason))

    def _unknown(self, reason: str) -> Reading:
        """The last answer, with nothing in it passing for fresh."""
        last = self._last if self._last != Reading() else getattr(self.source, "unread", self._last)
        gaps = last.unknown or (Gap(self.source.name, reason),)
        why = f"It cannot be read ({gaps[0].reason}); labdeck keeps trying."
        return replace(
            last,
            slots=tuple(
                it if it.lease and last.unknown else replace(it, state="unknown", why=why)
                for it in last.slots
            ),
            servers=tuple(replace(it, state="unknown") for it in last.servers),
            stores=tuple(replace(it, healthy=False, detail=reason) for it in last.stores),
            unknown=gaps,
        )


class Sampler(Closing):
    def __init__(
        self, sources: Sequence[Source], settings: Watch, attribution: Attribution | None = None
    ) -> None:
        # Sources give each server its own deadline; this one only backs those up.
        backstop = 2 * settings.deadline_seconds + 1
        self._feeds = [_Feed(source, backstop) for source in sources]
        self._host = os.uname().nodename
        self.interval_seconds = settings.interval_seconds
        self.attribution = attribution or Attribution(settings)
        self._diagnostician = Diagnostician()

    def want(self, extras: Collection[Extra]) -> None:
        for feed in self._feeds:
            if want := getattr(feed.source, "want", None):
                want(extras)

    async def sample(self, wait_seconds: float | None = None) -> Snapshot:
        """A source that takes longer than `wait_seconds` is unknown in this snapshot."""
        taken_ns = time.time_ns()
        if reads := [feed.start() for feed in self._feeds]:
            await asyncio.wait(reads, timeout=wait_seconds)
        parts = [feed.take() for feed in self._feeds]
        whole = {
            name: sum((tuple(getattr(part, name)) for part in parts), ())
            for name in Reading.__struct_fields__
        }
        snapshot = Snapshot(SNAPSHOT_VERSION, self._host, taken_ns, **whole)
        snapshot = self._diagnostician.diagnosed(self.attribution.joined(snapshot))
        self.attribution.diagnoses = snapshot.diagnoses
        return snapshot

    async def snapshots(self) -> AsyncGenerator[Snapshot]:
        """One an interval, until closed."""
        wait_seconds = max(_FIRST_SAMPLE_SECONDS, self.interval_seconds)
        interval, due = self.interval_seconds, time.monotonic()
        try:
            while True:
                yield await self.sample(wait_seconds)
                wait_seconds, now = 0.9 * interval, time.monotonic()
                due = max(due + interval, now + 0.1 * interval)
                await asyncio.sleep(due - now)
        finally:
            await self.close()

    async def close(self) -> None:
        reads = [feed.task for feed in self._feeds if feed.task]
        for feed in self._feeds:
            feed.task = None
        await stopped(*reads)
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                await asyncio.gather(*(feed.source.close() for feed in self._feeds))
