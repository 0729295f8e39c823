"""Starting a run's supervisor."""

import asyncio
from typing import Any

from console.base.waiting import stopped
from console.lab.actions.calls import call_detached, or_interrupted
from console.lab.actions.registry import Request
from console.lab.context import Lab
from console.runs.summary import RunResult, read_summary

_POLL_SECONDS = 0.05


async def launch(lab: Lab, run: str, supervise: Request[Any]) -> RunResult:
    """Start a supervisor, and return once its run has begun. Raises whatever refused it.

    Cancelling takes it out of the queue, or stops a run that has only just begun.
    """
    interrupt = asyncio.get_running_loop().create_future()
    calling = call_detached(lab, supervise, lab.on_progress, interrupt=interrupt)
    supervisor = asyncio.create_task(calling)

    async def begun() -> RunResult:
        while not (summary := read_summary(lab.pool, run)):
            if supervisor.done():
                supervisor.result()
            await asyncio.wait([supervisor], timeout=_POLL_SECONDS)
        return RunResult(run, summary.status.bundle, None, (), summary.status.slots)

    try:
        return await or_interrupted(begun(), lambda: interrupt.set_result(None))
    finally:
        await stopped(supervisor)
