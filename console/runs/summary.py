"""A run as seen from outside its supervisor, and where its files are."""

import os
import re
import time
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from console.base.documents import read_state
from console.base.errors import BadInput
from console.evidence.verdict import Verdict
from console.lab.pool import Pool
from console.watch.snapshot import Reading, RunStatus
from probes.host.processes import is_alive
from probes.records import ProcessId, Record

LIVE_LOG_NAME = "run.log"
_RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{4}")


class Order(Record):
    """What a supervisor is told to do."""

    run: str
    suite: str
    options: dict[str, Any]
    bundle: Path
    slots: tuple[str, ...] = ()
    token_file: Path | None = None


class RunSummary(Record):
    """The part of a run's record that consoles read."""

    version: Literal[1]
    supervisor: ProcessId
    status: RunStatus
    verdict: Verdict | None = None
    findings: tuple[str, ...] = ()

    def current(self) -> RunStatus:
        if self.status.state == "running" and not is_alive(self.supervisor):
            return replace(self.status, state="orphaned", phase="its supervisor is gone")
        return self.status


class RunResult(Record):
    run: str
    bundle: str
    verdict: Verdict | None
    """None while the run goes on."""
    findings: tuple[str, ...]


def result_of(summary: RunSummary) -> RunResult:
    status = summary.current()
    if status.state == "orphaned":
        finding = f"its supervisor is gone; `labdeck stop {status.id}` closes the bundle"
        return RunResult(status.id, status.bundle, "evidence_incomplete", (finding,))
    return RunResult(status.id, status.bundle, summary.verdict, summary.findings)


def new_run_id() -> str:
    """In UTC, so that ids sort by age."""
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(2).hex()}"


def run_folder(pool: Pool, run: str) -> Path:
    return pool.state_folder / "runs" / run


def record_path(pool: Pool, run: str) -> Path:
    return run_folder(pool, run) / "record.json"


def open_marker(pool: Pool, run: str) -> Path:
    """Exists until the run's bundle is closed, so that watching never lists past runs."""
    return pool.state_folder / "open-runs" / run


def run_ids(pool: Pool, *, only_open: bool = False) -> list[str]:
    """Newest first."""
    folder = pool.state_folder / ("open-runs" if only_open else "runs")
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (there may be thousands)
    return sorted(filter(_RUN_ID.fullmatch, names), reverse=True)


def read_summary(pool: Pool, run: str) -> RunSummary | None:
    return read_state(record_path(pool, run), RunSummary)


def find_run(pool: Pool, typed: str) -> RunSummary:
    """By its id, or by an ending that only one id has."""
    ids = (
        [typed] if _RUN_ID.fullmatch(typed) else [it for it in run_ids(pool) if it.endswith(typed)]
    )
    if len(ids) > 1:
        raise BadInput(f"{len(ids)} runs end in {typed!r}; give more of the id")
    if not ids or (summary := read_summary(pool, ids[0])) is None:
        raise BadInput(f"no run {typed!r} in this lab; `labdeck runs` lists them")
    return summary


def open_runs(pool: Pool) -> Reading:
    summaries = (read_summary(pool, run) for run in run_ids(pool, only_open=True))
    statuses = (summary.current() for summary in summaries if summary)
    return Reading(runs=tuple(status for status in statuses if status.state != "ended"))
