"""The runs that have not ended, as a source of snapshots."""

from console.lab.pool import Pool
from console.runs.summary import read_summary, run_ids
from console.watch.snapshot import Part


class RunSource:
    name = "runs"

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    async def read(self) -> Part:
        summaries = (read_summary(self._pool, run) for run in run_ids(self._pool, only_open=True))
        statuses = (summary.current() for summary in summaries if summary)
        return Part(runs=tuple(status for status in statuses if status.state != "ended"))

    async def close(self) -> None:
        return None
