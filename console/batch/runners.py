"""What can be told of the batch tools' runners, which record nothing in their leases."""

import os
from contextlib import suppress
from pathlib import Path

from console.base.errors import BadInput
from console.batch.job_files import indexed_leases
from console.batch.tokens import LeaseFile, read_token_file
from probes.host import processes

_START_TIME_ERROR_SECONDS = 2


def job_runner(lease: LeaseFile) -> int | None:
    """The pid of a live job runner. It alone names a folder as owner, and outlives its acquire."""
    folder, pid = Path(lease.owner), lease.pid
    if not folder.is_absolute() or pid <= 1 or not processes.identify(pid):
        return None
    started = processes.started_at(pid) or 0
    # A later process only reuses the pid, unless the clock moved; its arguments then tell.
    predates = started <= lease.created_ns / 1e9 + _START_TIME_ERROR_SECONDS
    names_folder = any(Path(word).name == folder.name for word in processes.command_line(pid))
    return pid if predates or names_folder else None


def capture_runners() -> dict[str, int]:
    """Live ones' pids, by lease id. One takes no lease, but is given one as `--lease FILE`."""
    found: dict[str, int] = {}
    for pid, token_file in _GIVEN_A_LEASE.read().items():
        with suppress(OSError, BadInput):
            if pid != os.getpid():
                found.setdefault(read_token_file(token_file), pid)
    return found


def _lease_argument(pid: int) -> Path | None:
    if not processes.may_have_argument(pid, "--lease"):
        return None
    words = [part for word in processes.command_line(pid) for part in _option_parts(word)]
    if "--lease" not in words[:-1]:
        return None
    return Path(processes.working_folder(pid) or "", words[words.index("--lease") + 1])


_GIVEN_A_LEASE = processes.ProcessIndex(_lease_argument)


def _option_parts(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--lease=") else [word]


def left_quarantined(lease: LeaseFile, slot: str) -> bool:
    """A job runner says so only in its output folder."""
    folder = Path(lease.owner)
    entry = indexed_leases(folder).get(slot) if folder.is_absolute() else None
    return entry is not None and entry.status == "quarantined"
