"""A worker: a process group that a run starts, and must see gone."""

import asyncio
import os
import signal
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from console.lab.idle import is_server_command
from console.runs.records import WorkerOutcome
from probes import processes
from probes.records import Process, ProcessId

T = TypeVar("T")

RUN_VARIABLE, WORKER_VARIABLE = "LABDECK_RUN", "LABDECK_WORKER"
TERM_GRACE_SECONDS = 0.5
_KILL_WAIT_SECONDS = 10.0
_POLL_SECONDS = 0.05


class WorkerProcess:
    def __init__(
        self, child: asyncio.subprocess.Process, outcome: WorkerOutcome, mark: str
    ) -> None:
        self.pid = child.pid
        self.outcome = outcome
        self._child = child
        self._mark = mark
        self._exit = asyncio.create_task(self._note_exit())

    @property
    def running(self) -> bool:
        return not self._exit.done()

    async def wait(self, timeout: float | None = None) -> int | None:
        """Its exit code, negative for a signal; None if it outlasts the timeout."""
        await asyncio.wait([self._exit], timeout=timeout)
        return self.outcome.exit_code

    async def wait_or_kill(self, timeout: float) -> int | None:
        """Like `wait`, but a late worker is killed at once and recorded as timed out."""
        if (code := await self.wait(timeout)) is None:
            self.outcome.timed_out = True
            self.signal(signal.SIGKILL)
            await self.wait(_KILL_WAIT_SECONDS)
        return code

    def signal(self, number: int) -> None:
        """To the whole group, while its leader lives."""
        if self._child.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)

    async def stop(self, grace_seconds: float = TERM_GRACE_SECONDS) -> bool:
        """End the group, and any descendant that left it. True once all are seen gone."""
        if self.outcome.cleanup is None:
            cleanup = await end_processes(self._members, grace_seconds)
            self.outcome.cleanup = {"group": self.pid, **cleanup}
            await self.wait(1.0)
        return bool(self.outcome.cleanup["confirmed_exited"])

    def _members(self) -> list[Process]:
        strays = marked_with(WORKER_VARIABLE, self._mark)
        if self._child.returncode is not None and processes.identify(self.pid):
            return strays  # The group emptied, and its number now belongs to a stranger.
        return [it for it in processes.all_processes() if it.group == self.pid] + strays

    async def _note_exit(self) -> None:
        self.outcome.exit_code = await self._child.wait()
        self.outcome.exit_ns = time.time_ns()


async def uninterrupted(work: Coroutine[Any, Any, T]) -> T:
    """Let the work finish before a stop takes effect."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise


def marked_with(variable: str, value: str) -> list[Process]:
    """A slot's server that a worker restarted is not the worker's to take with it."""
    marked = processes.started_with({variable: value})
    return [it for it in marked if not is_server_command(processes.command_line(it.id.pid))]


async def end_processes(
    find: Callable[[], list[Process]], grace_seconds: float = TERM_GRACE_SECONDS
) -> dict[str, Any]:
    """TERM, then KILL. The record has the batch tools' shape."""
    phases: list[dict[str, Any]] = []
    record: dict[str, Any] = {"phases": phases, "term_sent": False, "kill_sent": False}

    def find_for_sure() -> list[Process]:
        # One scan misses a process that forks and exits, as a daemon does, while it is under way.
        return find() or find()

    try:
        remaining = find_for_sure()
        for name, wait_seconds in (("TERM", grace_seconds), ("KILL", _KILL_WAIT_SECONDS)):
            if remaining:
                record[f"{name.lower()}_sent"] = True
                remaining = await _signal_and_wait(find_for_sure, remaining, name, wait_seconds)
                phases.append({"signal": name, "remaining_live": _listed(remaining)})
        record |= {"confirmed_exited": not remaining, "remaining_live": _listed(remaining)}
    except OSError as error:
        record |= {
            "confirmed_exited": False,
            "remaining_live": None,
            "observation_error": str(error),
        }
    return record | {"finished_ns": time.time_ns()}


async def _signal_and_wait(
    find: Callable[[], list[Process]], remaining: list[Process], name: str, wait_seconds: float
) -> list[Process]:
    give_up = time.monotonic() + wait_seconds
    signalled: set[ProcessId] = set()
    while remaining and time.monotonic() < give_up:
        for identity in {process.id for process in remaining} - signalled:
            signalled.add(identity)
            with suppress(ProcessLookupError, PermissionError):
                if processes.is_alive(identity):
                    os.kill(identity.pid, signal.Signals[f"SIG{name}"])
        await asyncio.sleep(_POLL_SECONDS)
        remaining = find()
    return remaining


def _listed(found: list[Process]) -> list[dict[str, Any]]:
    states = {process.id.pid: process.state for process in found}
    return [{"pid": pid, "state": state} for pid, state in sorted(states.items())]
