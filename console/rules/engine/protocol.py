"""What a worker tells its parent, one JSON line each. The job goes the other way, on stdin."""

import resource
import sys
from contextlib import suppress
from pathlib import Path

from console.rules.engine.job import Outcome, Phase
from probes.records import Record


class Entered(Record, tag=True):
    phase: Phase


class Finished(Record, tag=True):
    outcome: Outcome


class Crashed(Record, tag=True):
    place: str
    """The exception's class and line. Its message may quote a cell, so that stays behind."""


Event = Entered | Finished | Crashed


def kernel_figure(pid: int, name: str) -> int:
    """Bytes that Linux counts for a process, such as VmHWM. Elsewhere, or once it is gone, 0."""
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{pid}/status").read_bytes()
        return int(status.split(f"\n{name}:".encode())[1].split()[0]) << 10
    return 0


def own_peak_rss(pid: int) -> int:
    # Linux carries ru_maxrss over from the parent, so there it is not the worker's own.
    if sys.platform == "linux":
        return kernel_figure(pid, "VmHWM")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
