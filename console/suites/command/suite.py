"""Runs a command or `jobs.json` across slots, and writes what the batch job runner writes."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from console.base.documents import read_json
from console.base.hashing import own_code_sha256
from console.batch.bundles import JOB_INDEX_NAME, PLAN_NAME
from console.lab.candidates.candidate import load_candidate
from console.lab.context import Lab
from console.runs.jobs.launcher import Launcher
from console.runs.jobs.program import candidate_for
from console.runs.plan import Plan, PlannedCase
from console.runs.records import CaseOutcome
from console.runs.suite import Suite
from console.suites.command import judge
from console.suites.command.jobs import repeated
from console.suites.command.options import CommandOptions

if TYPE_CHECKING:  # Only a supervisor needs the drivers that these import.
    from console.runs.case import CaseRun
    from console.runs.run import Run

NOT_RUN, CLEANUP_UNCONFIRMED = 125, 126


class CommandSuite(Suite[CommandOptions]):
    summary = "Freeze a project, and run a command or a jobs file on the frozen copy."
    options_type = CommandOptions
    travels = True

    async def prepare(self, lab: Lab) -> CommandOptions:
        return await self.freeze_into(lab, None)

    async def freeze_into(self, lab: Lab, folder: Path | None) -> CommandOptions:
        options = self.options
        jobs = options.asked_jobs()
        repeated(jobs, options.repeat)
        options = replace(options, as_read=tuple(jobs.values()) if options.jobs else ())
        programs = {options.where(job): job for job in jobs.values()}
        candidate = await candidate_for(lab, options, Path(), programs, folder)
        return replace(options, candidate=candidate, repo=None)

    def only_cases(self, names: Sequence[str]) -> CommandOptions:
        jobs = repeated(self.options.asked_jobs(), self.options.repeat)
        wanted = dict.fromkeys(jobs[name].case_id for name in names if name in jobs)
        return replace(self.options, cases=tuple(wanted) if self.options.jobs else ())

    async def plan(self, lab: Lab) -> Plan:
        options = self.options
        assert options.candidate is not None
        jobs = options.asked_jobs()
        self._jobs = repeated(jobs, options.repeat)
        programs = {options.where(job): job for job in jobs.values()}
        candidate = load_candidate(options.candidate)
        self._launcher = await Launcher.prepare(lab, candidate, programs)
        cases = tuple(
            PlannedCase(name, "{name}-{slot}", observe=job.observe)
            for name, job in self._jobs.items()
        )
        name = options.run_name(Path(candidate.recorded.repo or "").name)
        return Plan(cases, len(cases), options.candidate, name=name, max_free_slots=len(jobs))

    async def begin(self, run: Run) -> None:
        cases = run.record.cases
        assignments = {
            slot: [it.name for it in cases if it.slot == slot] for slot in run.record.leases
        }
        repeats: dict[str, list[str]] = {}
        for name, job in self._jobs.items():
            repeats.setdefault(job.case_id, []).append(name)
        rates = {"repeats": repeats} if self.options.repeat > 1 else {}
        run.publish(PLAN_NAME, {"assignments": assignments, **rates, **_digests(run)})

    async def drive(self, case: CaseRun) -> None:
        job = self._jobs[case.name]
        worker = await self._launcher.spawn(case, job, log_name="runner.log")
        usual = self.options.timeout or case.run.lab.pool.job_timeout_seconds
        timeout = job.timeout_seconds or usual
        case.countdown("timeout", time.time_ns() + round(min(timeout, 1e9) * 1e9))
        code = await worker.wait_or_kill(timeout)
        case.countdown("timeout", None)
        await worker.stop()  # What it left running may still be writing a report.
        tests = await self._launcher.tests_of(case, job, worker)
        case.outcome.memo["tests"] = msgspec.to_builtins(tests)
        case.passed = code == 0 and not (tests and (tests.failed or tests.gap))
        ending = f"timed out after {timeout:g} s" if code is None else f"exit code {code}"
        case.detail(f"{tests}; {ending}" if tests else ending)

    def case_files(self, case: CaseRun, digests: Mapping[str, str]) -> Mapping[str, object]:
        run, outcome = case.run, case.outcome
        result: dict[str, Any] = {
            "case_id": case.name,
            "slot": outcome.slot,
            "attempt": str(run.bundle / outcome.folder),
            "started_ns": outcome.started_ns or outcome.finished_ns,
            "finished_ns": outcome.finished_ns,
            "exit_code": _exit_code(outcome),
            "evidence_files": dict(digests),
            **_digests(run, "source_sha256", "test_sha256"),
        }
        if outcome.started_ns:
            result["environment"] = run.lab.pool.verbatim_slots.get(outcome.slot or "")
        optional: dict[str, Any] = {
            "instance_admission": outcome.admission,
            "error": outcome.error,
            "launch_failed": outcome.launch_failed if outcome.error else None,
            "interrupted": outcome.interrupted or None,
            "idle_after": outcome.idle_after,
            "tests": outcome.memo.get("tests"),
        }
        for worker in outcome.workers:
            optional |= {"argv": worker.argv, "private_raw_log": worker.raw_log}
            optional["cleanup"] = worker.cleanup
        return {"result.json": result | {k: v for k, v in optional.items() if v is not None}}

    async def clean_up(self, run: Run) -> None:
        await Launcher.clean_up(run)

    async def end(self, run: Run) -> None:
        leases, results = {}, []
        for slot, use in run.record.leases.items():
            # The batch tools call any lease that outlives its run "acquired".
            status = use.status if use.status in ("released", "quarantined") else "acquired"
            times = {"acquired_ns": use.acquired_ns, "released_ns": use.released_ns}
            leases[slot] = {"status": status} | {key: it for key, it in times.items() if it}
            results += [
                read_json(run.bundle / case.folder / "result.json", dict[str, Any])
                for case in run.record.cases
                if case.slot == slot and case.published
            ]
        index = {"leases": leases, "results": results, **_digests(run, "source_sha256")}
        run.publish(JOB_INDEX_NAME, index)

    judge = staticmethod(judge.judge)


def _exit_code(outcome: CaseOutcome) -> int:
    worker = outcome.workers[0] if outcome.workers else None
    if worker and worker.cleanup and not worker.cleanup["confirmed_exited"]:
        return CLEANUP_UNCONFIRMED
    if worker is None or outcome.error:
        return NOT_RUN
    if worker.timed_out:
        return judge.TIMED_OUT
    return NOT_RUN if worker.exit_code is None else worker.exit_code


def _digests(run: Run, *more: str) -> dict[str, str | None]:
    """None only where a supervisor died before it had copied the candidate."""
    candidate = run.candidate
    return {
        "candidate_sha256": candidate.sha256 if candidate else None,
        "runner_tool_sha256": own_code_sha256(),
        **{key: getattr(candidate and candidate.recorded, key, None) for key in more},
    }
