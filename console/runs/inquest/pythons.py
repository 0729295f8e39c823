"""Where a job's Pythons stand. jobs/site/sitecustomize.py has each write its stacks at a signal."""

import signal
from collections.abc import Sequence

from console.base.waiting import Tries
from console.runs.case import CaseRun
from console.runs.jobs.launcher import stacks_file
from console.system.stopping import send_signal
from probes.host.processes import has_open
from probes.records import Process

_MOST_PYTHONS, _SECONDS_EACH = 8, 1.0


async def stacks_of(case: CaseRun, processes: Sequence[Process]) -> dict[int, str]:
    """By pid, the newest process first. They share one file, so they are asked in turn."""
    path, found = stacks_file(case), {}
    # One that has closed the file would write to whatever has its descriptor now.
    listening = [it.id for it in processes if has_open(it.id.pid, path)]
    for process in sorted(listening, key=lambda it: (-it.start, -it.pid))[:_MOST_PYTHONS]:
        start = seen = path.stat().st_size
        send_signal(process, signal.SIGURG)
        async for _ in Tries(_SECONDS_EACH, every=0.05):
            before, seen = seen, path.stat().st_size
            if start < before == seen:
                break
        found[process.pid] = path.read_bytes()[start:].decode(errors="backslashreplace")
    return found
