"""What consoles read of runs and their logs, a page at a time."""

import os
import time
from pathlib import Path

from console.base.errors import BadInput
from console.base.files import is_regular
from console.base.text import without_colours
from console.base.waiting import Tries
from console.lab.actions.registry import query
from console.lab.context import Lab
from console.runs.summary import (
    LIVE_LOG_NAME,
    RunResult,
    case_log,
    find_run,
    listed_status,
    result_of,
    run_folder,
    run_ids,
)
from console.watch.snapshot import RunPage, RunStatus
from probes.host import processes
from probes.records import Record

LOG_PAGE_BYTES = 64 << 10
_LOOK_SECONDS = 0.2
_SHORT_RUN_SECONDS = 3


class LogPage(Record):
    text: str
    """Whole lines, redacted. Show it through `safe_text`."""
    next_offset: int
    ended: bool
    """The run is over, and this is the end of its log."""


@query
async def list_runs(lab: Lab, *, offset: int = 0, limit: int = 50) -> RunPage:
    ids = run_ids(lab.pool)
    statuses = (listed_status(lab.pool, run) for run in ids[offset : offset + limit])
    return RunPage(tuple(filter(None, statuses)), len(ids))


@query
async def read_run(lab: Lab, *, run: str) -> RunStatus:
    return find_run(lab.pool, run).current()


@query
async def read_log(
    lab: Lab, *, run: str, offset: int | None = None, case: str | None = None
) -> LogPage:
    """From `offset`; without one, the last page. With `case`, that running case's lines."""
    status = find_run(lab.pool, run).current()
    path = run_folder(lab.pool, status.id) / LIVE_LOG_NAME
    if case is not None:
        if all(it.name != case for it in status.cases):
            raise BadInput(f"run {status.id} has no case {case!r}")
        path = case_log(path.parent, case)
    elif status.state == "ended" and not is_regular(path):  # It was pruned.
        path = Path(status.bundle) / LIVE_LOG_NAME
    if not is_regular(path):
        return LogPage("", 0, status.state != "running")
    with path.open("rb") as stream:
        size = stream.seek(0, os.SEEK_END)
        start = stream.seek(max(0, size - LOG_PAGE_BYTES) if offset is None else offset)
        if offset is None and start > 0:
            start += len(stream.readline())
        data = stream.read(LOG_PAGE_BYTES)
        data += b"" if data.endswith(b"\n") else stream.readline()
    end = start + len(data)
    return LogPage(data.decode(errors="replace"), end, status.state != "running" and end >= size)


@query
async def follow_run(lab: Lab, *, run: str, with_log: bool = False) -> RunResult:
    """Wait for a run's end, and report each case as it changes, or else its whole log."""
    run, told = find_run(lab.pool, run).status.id, set()
    offset = 0
    while True:
        summary = find_run(lab.pool, run)
        status = summary.status
        news = [status.phase] if status.state == "running" else []
        for case in status.cases:
            if case.state != "waiting":
                detail = f" ({case.detail})" if case.detail and case.finished_ns else ""
                news.append(f"{case.name}: {case.state}{detail}")
        # Until the supervisor has gone, it still counts as using its slots.
        has_ended = not processes.is_alive(summary.supervisor)
        while with_log and (page := await read_log(lab, run=run, offset=offset)).text:
            offset = page.next_offset
            lab.progress(without_colours(page.text).removesuffix("\n"))
        for line in () if with_log else news:
            if line and line not in told:
                told.add(line)
                lab.progress(line)
        if has_ended:
            return result_of(find_run(lab.pool, run))
        # A short run's end is worth seeing at once.
        pause = 0.02 if time.time_ns() - status.started_ns < _SHORT_RUN_SECONDS * 1e9 else 0.1
        # A look reads every case, so a long run is looked at less often.
        async for _ in Tries(_LOOK_SECONDS * (1 + len(status.cases) / 50), every=pause):
            if not processes.is_alive(summary.supervisor):
                break
