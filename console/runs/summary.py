"""A run as seen from outside its supervisor, and where its files are."""

import calendar
import os
import platform
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from msgspec.structs import replace

from console.base.documents import read_state
from console.base.errors import BadInput, Refused
from console.evidence.verdict import Verdict
from console.lab.context import Lab
from console.lab.pool import Pool
from console.watch.snapshot import CaseStatus, Gap, Reading, RunStatus
from probes.host.processes import is_alive
from probes.records import ProcessId, Record

LIVE_LOG_NAME = "run.log"
RECORD_NAME, CHANGES_NAME = "record.json", "changes.jsonl"
LAST_WORDS_NAME = "last-words"
LENT_NAME = "lent-slots"
"""Holds the data of each slot that the run has changed, until it is put back."""
UNKNOWN = "unknown"
_STAMP = "%Y%m%d-%H%M%S"
_GONE = "its supervisor is gone"
_RUN_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{4}")


class Order(Record):
    """What a supervisor is told to do."""

    run: str
    suite: str
    options: dict[str, Any]
    bundle: Path
    slots: tuple[str, ...] = ()
    token_file: Path | None = None
    fresh: bool = False
    """Reset the slots to their baselines first."""
    name: str = ""
    wait_seconds: float = 0.0
    """How long it may queue for its slots."""


class Rerun(Record):
    """How to start an earlier run again."""

    of: str
    suite: str
    options: dict[str, Any]
    name: str
    fresh: bool
    frozen_on: str | None
    """The machine that has its project, if that is not the lab's host."""

    def refreezes_here(self, is_remote: bool) -> bool:
        """A project that was uploaded is frozen again where it is."""
        if not self.frozen_on or self.options.get("candidate"):
            return False
        if self.frozen_on != platform.node():
            raise Refused(
                f"the project of run {self.of} is on {self.frozen_on}; refreeze it from there"
            )
        return is_remote


class RunSummary(Record):
    """The part of a run's record that consoles read."""

    version: Literal[1]
    supervisor: ProcessId
    status: RunStatus
    verdict: Verdict | None = None
    findings: tuple[str, ...] = ()
    serial: int = 0
    last_words: str = ""
    """Why its supervisor gave up, if it could say. From a file of its own."""

    def current(self) -> RunStatus:
        if self.status.state == "running" and not is_alive(self.supervisor):
            return replace(self.status, state="orphaned", phase=self.last_words or _GONE)
        return self.status


class StatusChange(Record):
    """The part of a line of `changes.jsonl` that consoles read. The record has the version."""

    serial: int
    status: RunStatus
    """Without its cases."""
    lines: dict[int, CaseStatus]


Change = TypeVar("Change", bound=StatusChange)


class RunResult(Record):
    run: str
    bundle: str
    verdict: Verdict | None
    """None while the run goes on."""
    findings: tuple[str, ...]
    slots: tuple[str, ...] = ()
    causes: dict[str, str] = msgspec.field(default_factory=dict)
    """Why each failed case did, where a worker is to blame."""
    told: tuple[str, ...] = ()
    """The cases whose findings say as much as their cause."""


def result_of(summary: RunSummary) -> RunResult:
    status = summary.current()
    if status.state == "orphaned":
        finding = f"{status.phase}; `labdeck stop {status.id}` closes the bundle"
        return RunResult(status.id, status.bundle, "evidence_incomplete", (finding,), status.slots)
    causes = {line.name: line.cause for line in status.cases if line.cause}
    told = tuple(line.name for line in status.cases if line.cause_is_a_finding)
    verdict, findings = summary.verdict, summary.findings
    return RunResult(status.id, status.bundle, verdict, findings, status.slots, causes, told)


def new_run_id() -> str:
    """In UTC, so that ids sort by age."""
    return f"{time.strftime(_STAMP, time.gmtime())}-{os.urandom(2).hex()}"


def runs_folder(pool: Pool) -> Path:
    return pool.state_folder / "runs"


def run_folder(pool: Pool, run: str) -> Path:
    return runs_folder(pool) / run


def case_log(folder: Path, case: str) -> Path:
    """In a run's folder: what a case's workers have printed, until the case is published."""
    return folder / f"{case.replace('/', '%')}.live"


def open_marker(pool: Pool, run: str) -> Path:
    """Exists until the run's bundle is closed, so that watching never lists past runs."""
    return pool.state_folder / "open-runs" / run


def run_ids(pool: Pool, *, only_open: bool = False) -> list[str]:
    """Newest first."""
    folder = pool.state_folder / ("open-runs" if only_open else "runs")
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (there may be thousands)
    return sorted(filter(_RUN_ID.fullmatch, names), reverse=True)


def read_summary(pool: Pool, run: str) -> RunSummary | None:
    folder = run_folder(pool, run)
    lines = read_changes(folder)
    summary = read_state(folder / RECORD_NAME, RunSummary)
    if summary is None or summary.status.state == "ended":
        return summary
    changes = changes_after(summary.serial, lines, StatusChange)
    return replace(
        summary,
        status=with_changes(summary.status, changes),
        serial=changes[-1].serial if changes else summary.serial,
        last_words=_bytes_if_any(folder / LAST_WORDS_NAME).decode(errors="replace").strip(),
    )


def read_changes(folder: Path) -> list[bytes]:
    """Read these before the record, which may take them in at any moment."""
    return _bytes_if_any(folder / CHANGES_NAME).splitlines()


def _bytes_if_any(path: Path) -> bytes:
    with suppress(FileNotFoundError):
        return path.read_bytes()
    return b""


def changes_after(serial: int, lines: Sequence[bytes], kind: type[Change]) -> list[Change]:
    decoder, changes = msgspec.json.Decoder(kind, dec_hook=lambda to, it: to(it)), []
    with suppress(msgspec.DecodeError):  # The last line may be half written.
        for line in lines:
            if (change := decoder.decode(line)).serial > serial:
                changes.append(change)
    return changes


def with_changes(status: RunStatus, changes: Sequence[StatusChange]) -> RunStatus:
    lines = list(status.cases)
    for change in changes:
        status = change.status
        for number, line in change.lines.items():
            lines[number] = line
    return replace(status, cases=tuple(lines))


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


def listed_status(pool: Pool, run: str) -> RunStatus | None:
    """A record that cannot be read costs only its own row."""
    try:
        summary = read_summary(pool, run)
    except BadInput as error:
        started = 0
        with suppress(ValueError):
            started = calendar.timegm(time.strptime(run[:15], _STAMP)) * 10**9
        return RunStatus(run, "", "", "ended", "", started, started, UNKNOWN, str(error))
    return summary.current() if summary else None


def bundle_named(lab: Lab, typed: Path) -> Path:
    """A path as it is; or, where there is no such file, the bundle of the run with that id."""
    if os.path.lexists(typed) or not re.fullmatch(r"[0-9a-f-]+", str(typed)) or not lab.has_pool:
        return typed
    return bundle_of(find_run(lab.pool, str(typed)).status)


def bundle_of(status: RunStatus) -> Path:
    if not Path(status.bundle).is_dir():
        raise BadInput(f"the bundle of run {status.id} is no longer at {status.bundle}")
    return Path(status.bundle)


def open_runs(pool: Pool) -> Reading:
    statuses = [it for run in run_ids(pool, only_open=True) if (it := listed_status(pool, run))]
    return Reading(
        runs=tuple(it for it in statuses if it.state != "ended"),
        unknown=tuple(Gap(f"run {it.id}", it.phase) for it in statuses if it.verdict == UNKNOWN),
    )
