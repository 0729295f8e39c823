"""The lab on this machine, as an origin."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Collection
from typing import TypeVar

from console.lab.actions.callee import LABDECK_COMMAND
from console.lab.actions.calls import call_detached
from console.lab.actions.registry import Request
from console.lab.context import Lab, Progress
from console.watch.origins.origin import Origin
from console.watch.sampler import Sampler
from console.watch.snapshot import SessionKey, Snapshot
from probes.records import Extra

R = TypeVar("R")


class SampledOrigin(Origin):
    _sampler: Sampler

    def snapshots(self) -> AsyncGenerator[Snapshot]:
        return self._sampler.snapshots()

    async def sample(self) -> Snapshot:
        async with self._sampler:
            return await self._sampler.sample()

    def focus(self, sessions: Collection[SessionKey]) -> None:
        self._sampler.attribution.focus = sessions

    def want(self, extras: Collection[Extra]) -> None:
        self._sampler.want(extras)


class LocalOrigin(SampledOrigin):
    def __init__(self, lab: Lab, sampler: Sampler) -> None:
        self.name = "local"
        self.owner = lab.owner
        self.readonly = lab.readonly
        self.interval_seconds = sampler.interval_seconds
        self._lab = lab
        self._sampler = sampler

    async def call(
        self, request: Request[R], on_progress: Callable[[Progress], None] | None = None
    ) -> R:
        if request.action.writes or on_progress:
            return await call_detached(self._lab, request, on_progress)
        return await asyncio.to_thread(lambda: asyncio.run(request.run(self._lab)))

    def terminal_command(self, *arguments: str) -> list[str]:
        lab = self._lab
        readonly = ["--readonly"] if lab.readonly else []
        common = [f"--config={lab.config_file.path}", f"--owner={lab.owner}", *readonly]
        return [*LABDECK_COMMAND, *common, *arguments]
