"""Who asked a run to stop, and why. Whoever closes the bundle puts that in it."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from console.base.documents import read_or_none, write_state
from console.base.errors import Refused
from console.lab import history, people
from console.lab.context import Lab
from console.lab.leases.actions import checked_reason
from console.runs.summary import run_folder
from console.watch.snapshot import RunStatus
from probes.records import Record


class _Request(Record):
    version: Literal[1]
    by: str
    reason: str


def ask_to_stop(lab: Lab, status: RunStatus, reason: str) -> None:
    reason = checked_reason(reason)
    if status.owner != lab.owner and not reason:
        raise Refused(
            f"run {status.id} is {status.owner}'s, so stopping it needs a --reason, "
            f"which goes into its bundle.{people.way_back(status.owner, lab.owner)}"
        )
    if reason:
        path = run_folder(lab.pool, status.id) / f"stop-{time.time_ns()}.json"
        with suppress(OSError):  # A worker may be what has filled the disk.
            write_state(path, _Request(1, lab.owner, reason))
    history.record(lab, "stop asked", reason, run=status.id, owner=status.owner)


def stop_requests(folder: Path) -> list[str]:
    requests = (read_or_none(path, _Request) for path in sorted(folder.glob("stop-*.json")))
    return [f"stopped by {it.by}: {it.reason}" for it in requests if it]
