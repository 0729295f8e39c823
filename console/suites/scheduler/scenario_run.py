"""What one scenario can do and wait for. It collects that scenario's evidence on the way."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Literal

import msgspec

from console.base.waiting import Tries
from console.suites.scheduler.admin_api import Operation, XxlJob
from console.suites.scheduler.cluster import SHARED_GROUP, Cluster
from console.suites.scheduler.jvms import Executor
from console.suites.scheduler.observations import END, PENDING, Reading, ScenarioResult
from console.suites.scheduler.table_reader import TableReader

WAIT_SECONDS = 240
"""xxl-job's slowest reaction takes two monitors in a row, of 30 and 60 s."""


class TimedOut(Exception):
    """xxl-job did not do what the scenario waited for."""


class ScenarioRun:
    def __init__(self, name: str, cluster: Cluster, reader: TableReader) -> None:
        self.name = name
        self.cluster = cluster
        self._reader = reader
        self._began, self._began_ms = time.monotonic(), time.time_ns() // 10**6
        self._group = name
        self._executors: Sequence[Executor] = ()
        self._jobs: dict[str, tuple[int, XxlJob]] = {}
        self._adjustments: list[str] = []
        self._moments: dict[str, Reading] = {}
        self._latest: Reading | None = None

    async def use_shared_executors(self) -> None:
        self._group = SHARED_GROUP
        self._executors = await self.cluster.executors(SHARED_GROUP, 2)
        await self.until_listed()

    async def use_own_executors(
        self, count: int, *, admin_port: int | None = None
    ) -> Sequence[Executor]:
        self._executors = await self.cluster.executors(self.name, count, admin_port)
        await self.until_listed()
        return self._executors

    async def add(self, name: str, job: XxlJob) -> int:
        title = f"{self.name}: {name}"
        job_id = await self.cluster.api.add(self.cluster.group_ids[self._group], title, job)
        self._jobs[name] = job_id, job
        self._reader.job_names[job_id] = title
        return job_id

    async def operate(self, operation: Operation, name: str) -> None:
        await self.cluster.api.operate(operation, self._jobs[name][0])

    async def trigger(self, name: str) -> None:
        """Trigger a job by hand, and wait until its row says how that went."""

        def dispatched(reading: Reading) -> int:
            return sum(row.trigger_code != PENDING for row in reading.rows_of(name))

        before = dispatched(await self.reading())
        job_id, job = self._jobs[name]
        await self.cluster.api.trigger(job_id, job.parameter)
        await self.until(f"{name} was triggered", lambda reading: dispatched(reading) > before)

    async def trigger_and_see_start(self, name: str) -> None:
        before = (await self.reading()).count(name, "started")
        await self.trigger(name)
        await self.until(f"{name} started", lambda reading: reading.count(name, "started") > before)

    def release(self, *names: str) -> None:
        """Let these long jobs end, now and whenever they run again."""
        for name in names:
            (self.cluster.gates / str(self._jobs[name][0])).touch()

    async def adjust(self, what: str, statement: str, arguments: Sequence[object]) -> None:
        """Write behind the admin's back, and say so in the evidence."""
        self._adjustments.append(what)
        await self.cluster.database.execute(statement, arguments)

    async def reading(self) -> Reading:
        tables = await self._reader.next_reading()
        jobs = {job_id: name for name, (job_id, _) in self._jobs.items()}
        labels = {executor.url: executor.label for executor in self._executors}
        rows = (
            msgspec.structs.replace(
                row, job=jobs[job_id], executor=labels.get(row.executor or "", row.executor)
            )
            for job_id, row in tables.logs
            if job_id in jobs
        )
        markers = (marker for executor in self._executors for marker in executor.markers())
        self._latest = Reading(
            at_ms=tables.at_ms,
            rows=tuple(rows),
            markers=tuple(marker for marker in markers if marker.job_id in jobs),
            schedules={jobs[key]: it for key, it in tables.schedules.items() if key in jobs},
            admins=tuple(admin.name for admin in self.cluster.admins if admin.alive),
            alive=tuple(executor.label for executor in self._executors if executor.alive),
            registered=tuple(labels[at] for _, at, _ in tables.registry if at in labels),
            listed=tuple(labels.get(at, at) for at in tables.listed.get(self._group, ())),
            spool_files=sum(executor.spool_files() for executor in self._executors),
        )
        return self._latest

    async def keep(self, moment: str) -> Reading:
        return self._kept(moment, await self.reading())

    def _kept(self, moment: str, reading: Reading) -> Reading:
        self._moments[moment] = reading
        self.cluster.case.milestone(moment, reading.at_ms * 10**6, step=self.name)
        return reading

    async def until(
        self, what: str, holds: Callable[[Reading], object], *, keep: str | None = None
    ) -> Reading:
        """Wait for a condition. `keep` saves the look that met it as a moment of that name."""
        self.cluster.case.step(self.name, "running", f"waiting until {what}")
        async for _ in Tries(WAIT_SECONDS, every=0):  # Each turn waits for the next reading.
            if holds(reading := await self.reading()):
                return self._kept(keep, reading) if keep else reading
            for jvm in (*self.cluster.admins, *self._executors):
                jvm.check_alive()
        raise TimedOut(f"waited {WAIT_SECONDS} s in vain until {what}")

    async def until_all_have_results(self, *, keep: str | None = None) -> None:
        await self.until(
            "every row had its result", lambda it: all(row.has_result for row in it.rows), keep=keep
        )

    async def until_listed(self) -> None:
        labels = tuple(executor.label for executor in self._executors)
        await self.until(
            "its executors were listed",
            lambda reading: reading.registered == reading.listed == labels,
        )
        for executor in self._executors:
            executor.check_listeners()

    async def hold_until(self, what: str, moment_ms: int) -> None:
        """For the waits in which the passing of time is itself the condition."""
        self.cluster.case.countdown(what, moment_ms * 10**6, step=self.name)
        await self.until(what, lambda reading: reading.at_ms > moment_ms)
        self.cluster.case.countdown(what, None, step=self.name)

    async def finish(self) -> None:
        if END not in self._moments:
            await self.keep(END)

    async def kill_own_executors(self) -> None:
        if self._group != SHARED_GROUP:
            await asyncio.gather(*(executor.kill() for executor in self._executors))

    def observed(
        self, outcome: Literal["finished", "timed_out", "interrupted"], reason: str = ""
    ) -> ScenarioResult:
        last = {"last seen": self._latest} if self._latest and outcome != "finished" else {}
        own = {jvm.name for jvm in (*self.cluster.admins, *self._executors)}
        stalls = (it for it in self.cluster.stalls.since(self._began_ms) if it.process in own)
        return ScenarioResult(
            version=1,
            name=self.name,
            outcome=outcome,
            reason=reason,
            seconds=round(time.monotonic() - self._began, 1),
            jobs={name: job_id for name, (job_id, _) in self._jobs.items()},
            addresses={executor.label: executor.url for executor in self._executors},
            adjustments=tuple(self._adjustments),
            moments={**self._moments, **last},
            stalls=tuple(stalls),
        )
