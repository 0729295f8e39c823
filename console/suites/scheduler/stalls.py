"""Seeing that a JVM did not run for a while, which says nothing about xxl-job itself."""

import time
from collections.abc import Callable, Mapping

from console.base.waiting import Tries
from console.suites.scheduler.observations import Stall
from probes.host.cpu_clock import cpu_ns

STALL_MS = 2000
"""The period of the quickest job. Even an idle JVM wakes every second."""
_LOOK_SECONDS = 0.25


class StallWatch:
    """A stall is a time in which a process was not seen to use any CPU.

    So it covers a stopped or frozen process, a starved one, and a pause of the whole machine.
    """

    def __init__(self, living: Callable[[], Mapping[str, int]]) -> None:
        self._living = living
        self._ran: dict[tuple[str, int], tuple[int | None, int]] = {}
        self._stalls: dict[tuple[str, int], Stall] = {}

    async def keep_looking(self) -> None:
        async for _ in Tries(every=_LOOK_SECONDS):
            self.look()

    def look(self) -> None:
        now_ms, ran = time.time_ns() // 10**6, {}
        for name, pid in self._living().items():
            used = cpu_ns(pid)
            earlier, since_ms = self._ran.get((name, pid), (None, now_ms))
            if now_ms - since_ms >= STALL_MS:
                self._stalls[name, since_ms] = Stall(name, since_ms, now_ms)
            ran[name, pid] = used, since_ms if used is not None and used == earlier else now_ms
        self._ran = ran

    def since(self, began_ms: int) -> list[Stall]:
        self.look()
        return [stall for stall in self._stalls.values() if stall.until_ms > began_ms]
