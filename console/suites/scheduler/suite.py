"""The scheduler suite: fifteen scenarios against real xxl-job admins and executors."""

import asyncio
import shutil
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from console.base.errors import BadInput, Unknown
from console.lab.context import Lab
from console.runs.case import CaseRun
from console.runs.plan import Plan, PlannedCase
from console.runs.run import Run
from console.runs.suite import Suite
from console.runs.worker import RUN_VARIABLE, marked_with
from console.suites.scheduler import evidence
from console.suites.scheduler.database import ROLE, database_name, opened
from console.suites.scheduler.inputs import Frozen, checked_inputs, freeze_executor, read_admin_jar
from console.suites.scheduler.judges import JUDGES
from console.system.programs import find_program, version_of


class SchedulerOptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    cases: Annotated[
        tuple[str, ...], Meta(description=f"Only these scenarios, of: {', '.join(JUDGES)}.")
    ] = ()


class SchedulerSuite(Suite[SchedulerOptions]):
    summary = "Study what xxl-job does on retry, misfire, crash and failover."
    options_type = SchedulerOptions

    async def plan(self, lab: Lab) -> Plan:
        chosen = set(self.options.cases or JUDGES)
        if unknown := chosen - JUDGES.keys():
            raise BadInput(f"no scenario {min(unknown)!r}; the scenarios are: {', '.join(JUDGES)}")
        checked_inputs(lab)
        steps = tuple(name for name in JUDGES if name in chosen)
        return Plan((PlannedCase(evidence.CASE_NAME, steps=steps),), max_slots=1)

    async def build_candidate(self, lab: Lab) -> Path:
        return await freeze_executor(lab, checked_inputs(lab))

    async def begin(self, run: Run) -> None:
        assert run.candidate
        files, digests = Frozen.of(run.candidate), run.candidate.recorded.artifacts
        named = msgspec.structs.asdict(files)
        run.memo["sha256"] = {name: digests[path.name] for name, path in named.items()}
        run.memo["environment"] = {
            "xxl-job": (await asyncio.to_thread(read_admin_jar, files.admin_jar)).version,
            "java": await version_of(await find_program(run.lab, "java")),
        }
        run.save()

    async def drive(self, case: CaseRun) -> None:
        # It brings aiohttp, which listing the suites and verifying a bundle can do without.
        from console.suites.scheduler.study import run_study

        assert case.run.candidate
        await run_study(case, Frozen.of(case.run.candidate))

    async def clean_up(self, run: Run) -> None:
        await asyncio.to_thread(shutil.rmtree, evidence.scratch_of(run), ignore_errors=True)
        run.memo["processes_left"] = [it.id.pid for it in marked_with(RUN_VARIABLE, run.id)]
        run.memo["database_left"] = run.record.cases[0].driven and await _outlives_drop(run)

    async def end(self, run: Run) -> None:
        left = run.memo.get("database_left"), run.memo.get("processes_left")
        run.publish(
            evidence.EVIDENCE_NAME,
            evidence.gather_evidence(run, evidence.Cleanup(database_name(run.id), *left)),
        )

    judge = staticmethod(evidence.judge_bundle)


async def _outlives_drop(run: Run) -> bool:
    name = database_name(run.id)
    try:
        if not run.slots:
            raise Unknown("the run no longer holds its slot")
        async with opened(run.slots[0].address(ROLE), name) as database:
            await database.drop()
            return await database.exists()
    except Unknown as error:
        raise Unknown(f"the database {name} was not dropped: {error}") from error
