"""The verdict on a sweep, from its files alone."""

import os
from pathlib import Path

from console.base.documents import read_json
from console.base.errors import BadInput
from console.base.text import counted
from console.evidence.contents import inside, relative_message
from console.evidence.verdict import CaseVerdict, Judgement, Verdict
from console.suites.faults.plan import NO_FAULT
from console.suites.faults.records import SWEEP_FILE, TRIAL_FILE, Aim, SweepFile, Trial
from console.suites.faults.story import story, what_happened, where

_MAX_SWEEP_BYTES = 64 << 20


def judge(bundle: Path) -> Judgement:
    sweep = read_json(inside(bundle, SWEEP_FILE), SweepFile, _MAX_SWEEP_BYTES)
    cases = tuple(_judged(bundle, aim, sweep.command) for aim in sweep.aims)
    gaps = []
    if not cases or cases[0].name != NO_FAULT:
        gaps.append(f"{SWEEP_FILE} lacks the trial with no fault")
    elif len(cases) == 1:
        why = "" if cases[0].verdict == "pass" else ", since the trial with none did not converge"
        gaps.append(f"no fault was tried{why}")
    elif cases[0].verdict == "pass" and any(it.point for it in sweep.aims):
        gaps += (
            f"no fault could be tried inside {it}, which may commit more than once; "
            "make it one transaction, or send its statements from the worker"
            for it in dict.fromkeys(_read(bundle, sweep.aims[0]).uncut)
        )
    if left := sum(it.verdict != "pass" and not it.findings for it in cases):
        gaps.append(f"{counted(left, 'trial')} of the sweep never ran")
    return Judgement(cases, gaps=tuple(gaps))


def verdict_of(trial: Trial) -> Verdict:
    if trial.outcome in ("unknown", "not_injected"):
        return "evidence_incomplete"
    return "pass" if trial.outcome == trial.aim.expect else "fail"


def _judged(bundle: Path, aim: Aim, command: str) -> CaseVerdict:
    try:
        if not os.path.lexists(inside(bundle, f"{aim.name}/{TRIAL_FILE}")):
            said = () if aim.fault else ("it was not run",)  # A sweep's are counted instead.
            return CaseVerdict(aim.name, "evidence_incomplete", said, cell=aim.cell("not run"))
        trial = _read(bundle, aim)
    except BadInput as error:
        finding = relative_message(error, bundle)
        return CaseVerdict(aim.name, "evidence_incomplete", (finding,), cell=aim.cell("not run"))
    verdict = verdict_of(trial)
    findings: tuple[str, ...] = ()
    if verdict != "pass":
        finding = what_happened(trial) + where(trial)
        if verdict == "fail" and aim.expect != "converged":
            finding += f", and it should be {aim.expect}"
        findings = (f"{finding}. To repeat it: {command} {aim.name}",)
    start, end = trial.started_ns, trial.finished_ns
    seconds = (end - start) / 1e9 if start and end else None
    cell, told = aim.cell(trial.outcome), story(trial, command)
    return CaseVerdict(aim.name, verdict, findings, seconds, cell=cell, story=told)


def _read(bundle: Path, aim: Aim) -> Trial:
    trial = read_json(inside(bundle, f"{aim.name}/{TRIAL_FILE}"), Trial)
    if (trial.aim.name, trial.aim.expect, trial.aim.fault) != (aim.name, aim.expect, aim.fault):
        raise BadInput(f"its {TRIAL_FILE} is of another trial than {SWEEP_FILE} lists")
    if aim.name != NO_FAULT and not trial.faults_planned:
        raise BadInput(f"its {TRIAL_FILE} plans no fault")
    for start in trial.starts:
        if not os.path.lexists(inside(bundle, f"{aim.name}/{start.log}")):
            trial.gaps.append(f"{start.log} is missing")
    return trial
