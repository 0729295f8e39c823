"""Where a view's snapshots come from, and where its actions go."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Collection
from contextlib import aclosing
from typing import TypeVar

from console.base.errors import Refused
from console.base.waiting import Closing
from console.lab.actions.registry import Request
from console.lab.context import Progress
from console.watch.snapshot import SessionKey, Snapshot
from probes.records import Extra

R = TypeVar("R")


class Origin(Closing, ABC):
    """The local sampler, another host or a recording. Views cannot tell them apart."""

    name: str
    owner: str = ""
    readonly: bool = True
    has_lab: bool = True
    """False where there are sessions only, as in `top`."""
    is_remote: bool = False
    """The lab, and its files, are on another host."""
    passes_on_interrupts: bool = False
    """Cancelling a call interrupts its action, as Ctrl-C does that of a command on this machine."""
    interval_seconds: float = 1.0
    """How often a snapshot is due."""
    trouble: str | None = None
    """Why no fresh snapshot is arriving, such as a lost link."""

    @abstractmethod
    def snapshots(self) -> AsyncGenerator[Snapshot]:
        """Yield snapshots at the origin's own pace. Closing it lets go of every connection."""

    async def sample(self) -> Snapshot:
        """One snapshot, for which every source is given its whole deadline."""
        async with aclosing(self.snapshots()) as snapshots:
            return await anext(snapshots)

    def focus(self, sessions: Collection[SessionKey]) -> None:
        """Name the sessions on screen, so that only those need be traced to their process."""

    def want(self, extras: Collection[Extra]) -> None:
        """Name what the view on screen needs beyond a plain snapshot."""

    async def call(
        self, request: Request[R], on_progress: Callable[[Progress], None] | None = None
    ) -> R:
        """Carry out an action or query. An action goes on even if this process ends."""
        raise Refused(f"{self.name} has no lab to act on")

    def terminal_command(self, *arguments: str) -> list[str]:
        """The program that runs `labdeck ARGUMENTS` on this origin's lab, in this terminal."""
        raise Refused(f"{self.name} has no lab to act on")
