"""Signalling processes, and seeing them gone."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from console.base.waiting import Tries, came_true
from probes.host import processes
from probes.records import Process, ProcessId

TERM_GRACE_SECONDS = 0.5
KILL_WAIT_SECONDS = 10.0


def send_signal(process: ProcessId | None, number: int) -> None:
    """To that very process, and never to one that has its pid now."""
    with suppress(ProcessLookupError, PermissionError):
        if process and processes.is_alive(process):
            os.kill(process.pid, number)
            os.kill(process.pid, signal.SIGCONT)  # A suspended one acts on nothing until then.


def signal_group(leader: int, number: int) -> None:
    """Only for a child that has not been reaped, whose group's number cannot have been reused."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def group_may_exist(leader: int) -> bool:
    """Far cheaper than looking for its members."""
    try:
        os.killpg(leader, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


async def end_process(process: ProcessId, *, crash: bool, seconds: float) -> bool:
    """SIGKILL with `crash`, else SIGTERM. Says whether it is gone within `seconds`."""
    send_signal(process, signal.SIGKILL if crash else signal.SIGTERM)
    return await came_true(lambda: not processes.is_alive(process), seconds)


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
        for name, wait_seconds in (("TERM", grace_seconds), ("KILL", KILL_WAIT_SECONDS)):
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
    signalled: set[ProcessId] = set()
    async for _ in Tries(wait_seconds, every=0.05):
        if signalled and not (remaining := find()):
            break
        for identity in {process.id for process in remaining} - signalled:
            signalled.add(identity)
            send_signal(identity, signal.Signals[f"SIG{name}"])
    return remaining


def _listed(found: list[Process]) -> list[dict[str, Any]]:
    states = {process.id.pid: process.state for process in found}
    return [{"pid": pid, "state": state} for pid, state in sorted(states.items())]
