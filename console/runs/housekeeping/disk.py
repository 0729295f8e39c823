"""How much room a lab takes, and how much is left."""

import math
import os
import shutil
import stat
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from console.base.files import disk_of
from console.lab.actions.registry import query
from console.lab.candidates.automatic import automatic_folder
from console.lab.context import Lab
from console.runs.summary import runs_folder
from probes.records import Record

_SECONDS_A_PART = 1.0


class Disk(Record):
    mount: str
    free: int
    total: int


class Size(Record):
    bytes: int
    whole: bool = True
    """False if there was too much to count in the time: it is at least this."""


class DiskUse(Record):
    disks: tuple[Disk, ...]
    parts: dict[str, Size]


@query
async def disk_use(lab: Lab) -> DiskUse:
    """The disks of the output folder and of the servers, and what takes room on them."""
    output, runtime = lab.output_root, lab.pool.runtime_root
    candidates, runs = automatic_folder(lab), runs_folder(lab.pool)
    parts = {
        "bundles": size_of(output, _SECONDS_A_PART, without=[candidates, runtime]),
        "candidates": size_of(candidates, _SECONDS_A_PART),
        "private files": size_of(runs, _SECONDS_A_PART),
        "slots": size_of(runtime, _SECONDS_A_PART, without=[runs, output]),
    }
    usages = {it: shutil.disk_usage(it) for it in map(disk_of, (output, runtime))}
    return DiskUse(tuple(Disk(str(at), it.free, it.total) for at, it in usages.items()), parts)


def size_of(path: Path, seconds: float = math.inf, without: Collection[Path] = ()) -> Size:
    """The blocks that it takes, following no link. A file with several names is shared out."""
    pending, total, give_up = [str(path)], 0, time.monotonic() + seconds
    left_out = set(map(str, without))
    while pending and time.monotonic() < give_up:
        with suppress(OSError):
            status = os.lstat(name := pending.pop())
            is_folder = stat.S_ISDIR(status.st_mode)
            total += status.st_blocks * 512 // (1 if is_folder else max(1, status.st_nlink))
            if is_folder:
                with os.scandir(name) as entries:
                    pending += (it.path for it in entries if it.path not in left_out)
    return Size(total, whole=not pending)
