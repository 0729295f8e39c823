"""A process's CPU time, finely enough to see a single wake-up."""

import time
from contextlib import suppress

from probes.host.processes import HAS_PROC, read_process


def cpu_ns(pid: int) -> int | None:
    """None once it has gone."""
    if HAS_PROC:  # /proc counts in ticks of 10 ms.
        with suppress(OSError):
            return time.clock_gettime_ns(~pid << 3 | 2)  # As clock_getcpuclockid(3) makes it.
        return None
    process = read_process(pid)
    return round(process.cpu_seconds * 1e9) if process else None
