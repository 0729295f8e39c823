"""The verdict on an attempt folder, labdeck's or the batch job runner's."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from console.base.documents import convert, read_json
from console.base.errors import BadInput
from console.batch.bundles import HEADER_NAME, JOB_INDEX_NAME, MAX_INDEX_BYTES, PLAN_NAME
from console.batch.job_files import JobIndex, JobPlan, JobResult
from console.evidence.contents import inside, printable, relative_message, subfolders
from console.evidence.tests import TestCounts, failure_findings, tests_in
from console.evidence.verdict import CaseVerdict, Judgement, Test, Verdict
from probes.records import Record

T = TypeVar("T")

MAX_JOBS = 50_000
TIMED_OUT = 124
_PYTEST_FOUND_NONE = 5


def judge(bundle: Path) -> Judgement:
    attempt = _Attempt(bundle)
    cases = tuple(attempt.case(folder, name) for folder, name in attempt.jobs().items())
    faults, notes = [], []
    if len(attempt.candidates) > 1:
        faults.append("its files disagree about the candidate's digest")
    for slot, lease in attempt.index.leases.items() if attempt.index else ():
        if lease.status == "quarantined":
            attempt.gaps.append(f"slot {slot} was left quarantined")
        elif lease.status == "acquired" and not (bundle / HEADER_NAME).exists():
            notes.append(f"the lease on slot {slot} was not released")
    notes += _pass_rates(cases, attempt.plan.repeats if attempt.plan else {})
    return Judgement(cases, tuple(faults), tuple(attempt.gaps), tuple(notes))


def _pass_rates(cases: Sequence[CaseVerdict], repeats: Mapping[str, list[str]]) -> Iterator[str]:
    verdicts = {case.name: case.verdict for case in cases}
    for job, names in repeats.items():
        counts = Counter(verdicts.get(name, "evidence_incomplete") for name in names)
        rate = f"{job} passed {counts['pass']} of {len(names)} times"
        rate += f" ({100 * counts['pass'] // max(1, len(names))}%)"
        unknown = counts["evidence_incomplete"]
        yield f"{rate}; {unknown} had no verdict" if unknown else rate


class _Attempt:
    """The three accounts of a run, which must agree: its plan, its index and each job's result."""

    def __init__(self, bundle: Path) -> None:
        self.bundle = bundle
        self.gaps: list[str] = []
        self.plan = self._read(PLAN_NAME, JobPlan, "the planned jobs are unknown")
        self.index = self._read(
            JOB_INDEX_NAME, JobIndex, "the runner was killed, or is still running"
        )
        if self.index and self.index.results is None:
            self.gaps.append(f"{JOB_INDEX_NAME} has no `results`")
        self.candidates = {each.candidate_sha256 for each in (self.plan, self.index) if each}
        self.indexed = {
            f"{result.get('case_id')}-{result.get('slot')}": result
            for result in (self.index and self.index.results) or ()
        }

    def _read(self, name: str, kind: type[T], meaning: str) -> T | None:
        try:
            if os.path.lexists(self.bundle / name):
                return read_json(inside(self.bundle, name), kind, MAX_INDEX_BYTES)
            self.gaps.append(f"{name} is missing: {meaning}")
        except BadInput as error:
            self.gaps.append(relative_message(error, self.bundle))
        return None

    def jobs(self) -> dict[str, str]:
        """Each job's name by its folder's, from whichever account mentions it."""
        assignments = self.plan.assignments if self.plan else {}
        if sum(map(len, assignments.values())) + len(self.indexed) > 2 * MAX_JOBS:
            raise BadInput(f"it lists more than the limit of {MAX_JOBS} jobs")
        jobs = {f"{name}-{slot}": name for slot, names in assignments.items() for name in names}
        found = [
            folder.name
            for folder in subfolders(self.bundle)
            if "-" in folder.name and (not self.plan or (folder / "result.json").is_file())
        ]
        for name in (*self.indexed, *found):
            jobs.setdefault(name, printable(name.rpartition("-")[0]))
        return jobs

    def case(self, folder: str, name: str) -> CaseVerdict:
        indexed = self.indexed.get(folder)
        try:
            path = inside(self.bundle, f"{folder}/result.json")
            saved = read_json(path, dict[str, Any]) if os.path.lexists(path) else None
            if saved is None and indexed is None:
                return CaseVerdict(name, "evidence_incomplete", ("it has no result.json",))
            if saved is not None and indexed is not None and saved != indexed:
                return CaseVerdict(name, "fail", ("its result.json differs from index.json",))
            result = convert(saved or indexed, JobResult, f"{folder}/result.json")
            # Only a runner that read the job's reports counts them, so older verdicts stand.
            counts = convert(saved or indexed, _Counted, f"{folder}/result.json").tests
        except BadInput as error:
            finding = f"it has no result from the runner: {relative_message(error, self.bundle)}"
            # The runner indexes only results that it wrote, so this one was changed later.
            return CaseVerdict(name, "fail" if indexed else "evidence_incomplete", (finding,))
        self.candidates.add(result.candidate_sha256)
        verdict, findings = _outcome(result)
        tests: tuple[Test, ...] = ()
        if counts:
            try:
                tests = tests_in(path.parent)
            except BadInput as error:
                findings.append(
                    f"its tests cannot be listed: {relative_message(error, self.bundle)}"
                )
            if result.error is None and not result.interrupted:
                verdict, findings = _with_tests(verdict, findings, result.exit_code, counts, tests)
        if saved is None or (self.index and indexed is None):
            findings.append("index.json omits it" if saved else "it has no result.json")
            verdict = "fail" if verdict == "fail" else "evidence_incomplete"
        seconds = (result.finished_ns - result.started_ns) / 1e9
        return CaseVerdict(name, verdict, tuple(findings), seconds, tests)


class _Counted(Record):
    tests: TestCounts | None = None


def _with_tests(
    verdict: Verdict, findings: list[str], code: int, counts: TestCounts, tests: Sequence[Test]
) -> tuple[Verdict, list[str]]:
    if counts.failed:
        # Exit code 1 says no more than that tests failed.
        return "fail", [*failure_findings(tests, counts.failed), *(findings if code != 1 else ())]
    found_none = code == _PYTEST_FOUND_NONE and counts.reports and not counts.passed
    if counts.gap and (verdict == "pass" or found_none):
        return "evidence_incomplete", [counts.gap]
    return verdict, findings


def _outcome(result: JobResult) -> tuple[Verdict, list[str]]:
    """A worker may exit 124 to 126 itself, so `error` and `cleanup` tell whose code it is."""
    if result.interrupted:
        return "evidence_incomplete", ["the run ended before this job did"]
    if result.cleanup and not result.cleanup.confirmed_exited:
        return "evidence_incomplete", ["its processes were not seen to exit"]
    if result.error is not None:
        if result.cleanup:
            return "evidence_incomplete", [f"its outcome is void: {result.error}"]
        if result.could_not_start:
            return "fail", [f"it could not be started: {result.error}"]
        return "evidence_incomplete", [f"it never ran: {result.error}"]
    if result.exit_code == TIMED_OUT:
        return "fail", [f"it timed out (exit code {TIMED_OUT})"]
    if result.exit_code < 0:
        return "fail", [f"it was killed by signal {-result.exit_code}"]
    if result.exit_code:
        return "fail", [f"it exited with code {result.exit_code}"]
    if result.instance_admission and not result.instance_admission.admitted:
        return "fail", ["it ran although the servers' identity was rejected"]
    return "pass", []
