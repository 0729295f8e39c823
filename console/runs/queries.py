"""What consoles read of runs and their logs, a page at a time."""

import os

from console.base.files import is_regular
from console.lab.actions import query
from console.lab.context import Lab
from console.runs.summary import LIVE_LOG_NAME, find_run, read_summary, run_folder, run_ids
from console.watch.snapshot import RunStatus
from probes.records import Record

LOG_PAGE_BYTES = 64 << 10


class RunPage(Record):
    runs: tuple[RunStatus, ...]
    """Newest first."""
    total: int


class LogPage(Record):
    text: str
    """Whole lines, redacted. Show it through `safe_text`."""
    next_offset: int
    ended: bool
    """The run is over, and this is the end of its log."""


@query
async def list_runs(lab: Lab, *, offset: int = 0, limit: int = 50) -> RunPage:
    ids = run_ids(lab.pool)
    summaries = (read_summary(lab.pool, run) for run in ids[offset : offset + limit])
    return RunPage(tuple(summary.current() for summary in summaries if summary), len(ids))


@query
async def read_run(lab: Lab, *, run: str) -> RunStatus:
    return find_run(lab.pool, run).current()


@query
async def read_log(lab: Lab, *, run: str, offset: int | None = None) -> LogPage:
    """From `offset`; without one, the last page."""
    status = find_run(lab.pool, run).current()
    path = run_folder(lab.pool, status.id) / LIVE_LOG_NAME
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
