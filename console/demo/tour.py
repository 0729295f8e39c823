"""The runs that the demo starts by itself. They keep to one slot, and leave the other free."""

from pathlib import Path
from typing import Any

from console import suite_actions
from console.base.documents import read_json
from console.base.files import PUBLIC, json_bytes, replace
from console.base.waiting import Tries
from console.demo import copiers, rules
from console.demo.sandbox import EXAMPLE
from console.lab.actions.calls import call_detached
from console.lab.context import Lab
from console.lab.slots.idle import MIN_PAUSE_SECONDS, SlotObserver
from console.runs.queries import follow_run, read_run
from console.runs.summary import RunResult
from console.system.programs import ServerEngine

SLOT = "b"
_WATCHED_STRETCH = 5
_CAPTURE = {"keepalive": 3, "cases": ["first-heartbeat-1000"]}


class Tour:
    def __init__(self, lab: Lab, engine: ServerEngine | None) -> None:
        self._lab = lab
        self._engine = engine

    async def start_example(self, candidate: Path, *, watched: bool) -> str:
        """Start the example's jobs, and wait for signs of life.

        For someone who watches, they last longer and a sick one comes first. The run is then that
        person's, since only its owner may ask for a JVM's threads.
        """
        jobs = read_json(EXAMPLE / "jobs.json", list[dict[str, Any]])
        lab = (
            Lab(self._lab.config_path, on_progress=self._lab.on_progress) if watched else self._lab
        )
        if watched:
            for job in jobs:
                job["argv"][-1] = str(int(job["argv"][-1]) * _WATCHED_STRETCH)
            jobs[:0] = read_json(EXAMPLE / "sick.json", list[dict[str, Any]])
        path = self._lab.config_file.folder / "demo-jobs.json"
        replace(path, json_bytes(jobs), PUBLIC)
        self._lab.progress(f"Running the example on slot {SLOT}")
        run = await self._start("command", {"candidate": candidate, "jobs": path}, lab, "bank")
        async with SlotObserver(self._lab.pool.slot(SLOT)) as observer:
            async for _ in Tries(every=2 * MIN_PAUSE_SECONDS):
                is_over = (await read_run(self._lab, run=run)).state != "running"
                reading = (await observer.check_server("source")).reading
                if is_over or (reading and reading.transactions):
                    break
        return run

    async def finish(self, example: str) -> list[RunResult]:
        """Run the rule flow beside the example, since it needs no slot; then the capture suite."""
        await call_detached(self._lab, rules.publish_example.request(), self._lab.on_progress)
        flow = await self._run("rules", {"flow": rules.FLOW})
        results = [await follow_run(self._lab, run=example), flow]
        if self._engine == "mysql":
            results.append(await self._run("capture", _CAPTURE))
        else:
            self._lab.progress("The capture suite is left out: it needs MySQL, not MariaDB")
        return results

    async def sweep(self) -> RunResult:
        plan = copiers.write_example(self._lab.config_file.folder)
        return await self._run("faults", {"plan": plan})

    async def _run(self, suite: str, options: dict[str, Any]) -> RunResult:
        self._lab.progress(f"Running the {suite} suite")
        return await follow_run(self._lab, run=await self._start(suite, options))

    async def _start(
        self, suite: str, options: dict[str, Any], lab: Lab | None = None, name: str = ""
    ) -> str:
        # In another process, since loading a suite here would stall the console's keys.
        request = suite_actions.start_run.request(
            suite=suite, options=options, slots=(SLOT,), name=name
        )
        return (await call_detached(lab or self._lab, request, self._lab.on_progress)).run
