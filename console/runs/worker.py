"""A worker: a process group that a run starts, and must see gone."""

import asyncio
import signal
import time
from collections.abc import Awaitable, Callable

from console.lab.slots.server_lookup import is_server
from console.runs.output import Output
from console.runs.records import WorkerOutcome
from console.system import stopping
from console.system.descendants import Lineage
from probes.host import processes
from probes.records import Process

RUN_VARIABLE, WORKER_VARIABLE = "LABDECK_RUN", "LABDECK_WORKER"


class WorkerProcess:
    def __init__(
        self,
        child: asyncio.subprocess.Process,
        outcome: WorkerOutcome,
        lineage: Lineage,
        output: Output,
        before_kill: Callable[[str], Awaitable[None]],
    ) -> None:
        self.pid = child.pid
        self.outcome = outcome
        self._child = child
        self._lineage = lineage
        self._output = output
        self._before_kill = before_kill
        self._exit = asyncio.create_task(self._note_exit())

    @property
    def running(self) -> bool:
        return not self._exit.done()

    async def wait(self, timeout: float | None = None) -> int | None:
        """Its exit code, negative for a signal; None if it outlasts the timeout."""
        await asyncio.wait([self._exit], timeout=timeout)
        return self.outcome.exit_code

    async def wait_or_kill(self, timeout: float) -> int | None:
        """Like `wait`, but a late worker is looked at, killed and recorded as timed out."""
        if (code := await self.wait(timeout)) is None:
            self.outcome.timed_out = True
            await self._before_kill(f"Timed out after {timeout:g} s" if timeout else "Timed out")
            self.signal(signal.SIGKILL)
            await self.wait(stopping.KILL_WAIT_SECONDS)
        return code

    def live_processes(self) -> list[Process]:
        return self._lineage.members() if self.running else []

    def signal(self, number: int) -> None:
        """To the whole group, while its leader lives."""
        if self._child.returncode is None:
            self.outcome.signalled = True
            stopping.signal_group(self.pid, number)

    async def stop(self, grace_seconds: float = stopping.TERM_GRACE_SECONDS) -> bool:
        """End the group, and any descendant that left it. True once all are seen gone."""
        if self.outcome.cleanup is None:
            self.outcome.signalled |= self._child.returncode is None
            cleanup = await self._lineage.end(grace_seconds)
            self.outcome.cleanup = {"group": self.pid, **cleanup}
            await self.wait(1.0)
            self._lineage.let_go()
            self.outcome.log_loss = await self._output.catch_up(self.outcome.raw_log)
        return bool(self.outcome.cleanup["confirmed_exited"])

    async def _note_exit(self) -> None:
        self.outcome.exit_code = await self._child.wait()
        self.outcome.exit_ns = time.time_ns()
        await self._output.catch_up(self.outcome.raw_log)  # Whoever waits may read its log next.


def marked_with(variable: str, value: str) -> list[Process]:
    marked = processes.started_with({variable: value})
    return [it for it in marked if not is_server(it.id.pid)]
