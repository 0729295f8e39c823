"""A run's private record, which its supervisor keeps up to date."""

from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import field

from console.evidence.bundle import LeaseUse
from console.evidence.verdict import Verdict
from console.runs.plan import Plan
from console.watch.snapshot import RunStatus
from probes.records import ProcessId


class WorkerOutcome(msgspec.Struct):
    argv: list[str]
    raw_log: Path
    """Private, and not redacted."""
    log_name: str
    """The name of the redacted copy in the case's folder."""
    pid: int | None = None
    """None if it could not be started."""
    exit_code: int | None = None
    exit_ns: int | None = None
    timed_out: bool = False
    signalled: bool = False
    """labdeck or the suite signalled it, so how it exited is not its own doing."""
    log_loss: str | None = None
    """Why the log lacks some of what it wrote."""
    cleanup: dict[str, Any] | None = None
    """In the batch tools' shape."""


class CaseOutcome(msgspec.Struct):
    """What the loop saw of a case."""

    name: str
    slot: str | None
    folder: str
    started_ns: int | None = None
    """None if the case was never reached."""
    finished_ns: int | None = None
    admission: dict[str, Any] | None = None
    """The identity check, in the batch tools' shape."""
    driven: bool = False
    """The checks passed, and the suite was given the case."""
    workers: list[WorkerOutcome] = field(default_factory=list)
    idle_after: bool | None = None
    error: str | None = None
    """Why labdeck could not run the case, or cannot vouch for it."""
    launch_failed: bool = False
    """The error is that a worker could not be started."""
    interrupted: bool = False
    published: bool = False
    memo: dict[str, Any] = field(default_factory=dict)
    """The suite's own JSON values."""


class RunRecord(msgspec.Struct):
    """Enough for another process to close the run's bundle."""

    version: Literal[1]
    supervisor: ProcessId
    status: RunStatus
    options: dict[str, Any]
    plan: Plan
    cases: list[CaseOutcome]
    leases: dict[str, LeaseUse]
    candidate: Path | None = None
    verdict: Verdict | None = None
    findings: tuple[str, ...] = ()
    gaps: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list)
    memo: dict[str, Any] = field(default_factory=dict)
    serial: int = 0
    """The number of the last save that this holds."""
    fresh: bool = False
