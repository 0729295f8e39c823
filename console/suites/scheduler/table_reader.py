"""Reads the admin's tables for every scenario at once, and shows them in the run's detail."""

import asyncio
import time
from collections.abc import Mapping
from datetime import UTC

from console.base.waiting import Tries
from console.runs.run import Run
from console.suites.scheduler.database import Database, Tables

READ_EVERY_SECONDS = 0.3
SHOWN_LOG_ROWS = 20


class TableReader:
    def __init__(self, database: Database, executor_names: Mapping[str, str]) -> None:
        self.job_names: dict[int, str] = {}
        self._database = database
        self._executor_names = executor_names
        self._next: asyncio.Future[Tables] = asyncio.Future()

    async def next_reading(self) -> Tables:
        """One that begins after this call, and so shows all that was done before it."""
        return await asyncio.shield(self._next)

    async def keep_reading(self, run: Run) -> None:
        async for _ in Tries(every=READ_EVERY_SECONDS):
            awaited, self._next = self._next, asyncio.Future()
            awaited.set_result(tables := await self._database.read())
            self._show_registry(run, tables)
            self._show_trigger_log(run, tables)

    def _show_registry(self, run: Run, tables: Tables) -> None:
        rows = (
            (
                self._executor_names.get(address, group),
                address,
                _clock(beat.replace(tzinfo=UTC).timestamp()),
                "yes" if address in tables.listed.get(group, ()) else "not yet",
            )
            for group, address, beat in tables.registry
        )
        run.table("Registry", ("Executor", "Address", "Last beat", "Listed"), rows)

    def _show_trigger_log(self, run: Run, tables: Tables) -> None:
        rows = (
            (
                str(row.id),
                self.job_names.get(job_id, str(job_id)),
                _clock(row.trigger_time),
                self._executor_names.get(row.executor or "", ""),
                f"{row.trigger_code}/{row.handle_code}",
                row.handle_msg,
            )
            for job_id, row in reversed(tables.logs[-SHOWN_LOG_ROWS:])
        )
        columns = ("Id", "Job", "Time", "Executor", "Trigger/handle", "Message")
        run.table("Trigger log", columns, rows)


def _clock(epoch_seconds: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(epoch_seconds))
