"""Runs `jobs.json` across slots, and writes what the batch tools' job runner writes."""

import difflib
import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from console.base.documents import convert, read_json
from console.base.errors import BadInput
from console.base.hashing import sha256_file
from console.batch.bundles import JOB_INDEX_NAME, PLAN_NAME
from console.batch.variables import job_variables
from console.lab.context import Lab
from console.runs.case import CaseRun
from console.runs.plan import Plan, PlannedCase
from console.runs.records import CaseOutcome
from console.runs.run import Run
from console.runs.suite import Suite
from console.suites.command import judge
from console.system.programs import installed_program, java_environment

NOT_RUN, CLEANUP_UNCONFIRMED = 125, 126
MAX_JOBS = 1000
MAX_CASE_ID_BYTES = 150


class Job(msgspec.Struct, frozen=True):
    case_id: str
    argv: Annotated[tuple[Annotated[str, Meta(pattern=r"^[^\x00]*$")], ...], Meta(min_length=1)]
    timeout_seconds: Annotated[float, Meta(gt=0)] | None = None


class CommandOptions(msgspec.Struct, frozen=True):
    candidate: Annotated[Path, Meta(description="candidate.json, or its folder")]
    jobs: Annotated[Path, Meta(description="jobs.json: a list of case_id and argv")]


class CommandSuite(Suite[CommandOptions]):
    summary = "Run the programs in a jobs file against a candidate."
    options_type = CommandOptions

    async def plan(self, lab: Lab) -> Plan:
        self._jobs = read_jobs(self.options.jobs)
        # A job's plain `java` is the one that the config names, or that labdeck fetched.
        is_off_path = lab.config.programs.java or not shutil.which("java")
        has_own_java = is_off_path and await installed_program(lab, "java")
        self._java = await java_environment(lab, any_release=True) if has_own_java else {}
        cases = tuple(PlannedCase(name, "{name}-{slot}") for name in self._jobs)
        return Plan(cases, max_slots=len(cases), candidate=self.options.candidate)

    async def begin(self, run: Run) -> None:
        cases = run.record.cases
        assignments = {
            slot: [it.name for it in cases if it.slot == slot] for slot in run.record.leases
        }
        run.publish(PLAN_NAME, {"assignments": assignments, **_digests(run)})

    async def drive(self, case: CaseRun) -> None:
        job, candidate = self._jobs[case.name], case.run.candidate
        assert candidate is not None
        classpath = os.pathsep.join(map(str, candidate.classpath))
        worker = await case.spawn(
            [
                word.replace("{classpath}", classpath).replace("{evidence}", str(case.staging))
                for word in job.argv
            ],
            env=self._java | job_variables(case.staging, candidate.recorded.source_sha256),
            log_name="runner.log",
        )
        timeout = job.timeout_seconds or case.run.lab.pool.job_timeout_seconds
        case.countdown("timeout", time.time_ns() + round(min(timeout, 1e9) * 1e9))
        code = await worker.wait_or_kill(timeout)
        case.countdown("timeout", None)
        case.passed = code == 0
        case.detail(f"timed out after {timeout:g} s" if code is None else f"exit code {code}")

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
        }
        for worker in outcome.workers:
            optional |= {"argv": worker.argv, "private_raw_log": worker.raw_log}
            optional["cleanup"] = worker.cleanup
        return {"result.json": result | {k: v for k, v in optional.items() if v is not None}}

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


def read_jobs(path: Path) -> dict[str, Job]:
    jobs: dict[str, Job] = {}
    document = read_json(path, list[dict[str, Any]])
    if not 1 <= len(document) <= MAX_JOBS:
        raise BadInput(f"{path}: it has {len(document)} jobs, and a run takes 1 to {MAX_JOBS}")
    _refuse_misspelt_keys(path, document)
    for number, job in enumerate(convert(document, list[Job], str(path))):
        where = f"at `$[{number}].case_id`"
        if not job.case_id or not all(it.isalnum() or it in "-_" for it in job.case_id):
            raise BadInput(f"{path}: a case id is letters, digits, - and _ - {where}")
        if len(job.case_id.encode()) > MAX_CASE_ID_BYTES:
            raise BadInput(f"{path}: a case id is at most {MAX_CASE_ID_BYTES} bytes - {where}")
        if job.case_id in jobs:
            raise BadInput(f"{path}: the case id {job.case_id!r} is used twice - {where}")
        jobs[job.case_id] = job
    return jobs


def _refuse_misspelt_keys(path: Path, document: list[dict[str, Any]]) -> None:
    """Other unknown keys are allowed, as the batch tools allow them."""
    for number, job in enumerate(document):
        missing = [name for name in Job.__struct_fields__ if name not in job]
        for key in job.keys() - Job.__struct_fields__:
            for meant in difflib.get_close_matches(key.lower(), missing, 1, cutoff=0.8):
                raise BadInput(f"{path}: {key!r} should be {meant!r} - at `$[{number}]`")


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
        "runner_tool_sha256": sha256_file(Path(__file__)),
        **{key: getattr(candidate and candidate.recorded, key, None) for key in more},
    }
