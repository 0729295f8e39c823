"""What can be told of the batch tools' runners, which record nothing in their leases."""

from contextlib import suppress
from pathlib import Path

import psutil

from console.base.documents import read_json
from console.base.errors import BadInput
from console.lab.lease_files import Lease, read_token_file
from probes import processes
from probes.records import Record

_START_TIME_ERROR_SECONDS = 2


class _LeaseStatus(Record):
    status: str


class _Index(Record):
    leases: dict[str, _LeaseStatus]


def job_runner(lease: Lease) -> int | None:
    """The pid of a live job runner. It alone names a folder as owner, and outlives its acquire."""
    folder, pid = Path(lease.owner), lease.file.pid
    if lease.note.ours or not folder.is_absolute() or pid <= 1 or not processes.identify(pid):
        return None
    started = processes.started_at(pid) or 0
    # A later process only reuses the pid, unless the clock moved; its arguments then tell.
    predates = started <= lease.file.created_ns / 1e9 + _START_TIME_ERROR_SECONDS
    names_folder = any(Path(word).name == folder.name for word in processes.command_line(pid))
    return pid if predates or names_folder else None


def capture_runner(lease: Lease) -> int | None:
    """The pid of a live capture runner. It takes no lease, but is given one as `--lease FILE`."""
    for process in processes.own_account_processes():
        with suppress(psutil.Error, OSError, BadInput):
            words = [part for word in process.cmdline() for part in _option_parts(word)]
            if "--lease" in words[:-1]:
                token_file = Path(process.cwd(), words[words.index("--lease") + 1])
                if read_token_file(token_file) == lease.id:
                    return process.pid
    return None


def live_runner(lease: Lease) -> int | None:
    return job_runner(lease) or capture_runner(lease)


def quarantine_of(lease: Lease) -> str | None:
    """Why the slot is quarantined. A job runner says so only in its output folder."""
    if lease.note.ours or not Path(lease.owner).is_absolute():
        return lease.note.quarantine
    with suppress(BadInput):
        entry = read_json(Path(lease.owner, "index.json"), _Index).leases.get(lease.slot)
        if entry and entry.status == "quarantined":
            return "a batch job's processes were not confirmed gone"
    return None


def _option_parts(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--lease=") else [word]
