"""A worker's memory: from /proc on Linux, which keeps its peak, else from psutil."""

import os
import resource
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from probes.host import processes


def peak_rss(pid: int) -> int:
    """Without /proc it is the present RSS, for a watcher to keep the greatest. 0 once gone."""
    with suppress(OSError, IndexError, psutil.Error):
        if not processes.HAS_PROC:
            return psutil.Process(pid).memory_info().rss
        status = Path(f"/proc/{pid}/status").read_bytes()
        return int(status.split(b"\nVmHWM:")[1].split()[0]) << 10
    return 0


def own_peak_rss() -> int:
    # Linux carries ru_maxrss over from the parent, so there it is not the worker's own.
    if processes.HAS_PROC:
        return peak_rss(os.getpid())
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def data_bytes(pid: int) -> int:
    """What counts against RLIMIT_DATA. 0 once gone, and on macOS, which ignores that limit."""
    with suppress(OSError, psutil.Error):
        return getattr(psutil.Process(pid).memory_info(), "data", 0)
    return 0
