"""Runs a fault plan: first with no fault, and then with each fault at each commit that it found."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Annotated, cast

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from console.base.errors import BadInput
from console.base.redaction import SECRETS
from console.base.waiting import uninterrupted
from console.evidence.verdict import STORY_NAME
from console.lab.candidates.candidate import load_candidate
from console.lab.context import Lab
from console.runs.case import CaseRun
from console.runs.jobs.launcher import Launcher
from console.runs.jobs.program import candidate_for
from console.runs.plan import Plan, PlannedCase
from console.runs.run import Run
from console.runs.suite import Suite
from console.suites.faults import judge, points
from console.suites.faults.plan import NO_FAULT, SWEPT, Deed, FaultPlan, PointFault, read_plan
from console.suites.faults.records import (
    SWEEP_FILE,
    TRIAL_FILE,
    Aim,
    Shape,
    SweepFile,
    Trial,
)
from console.suites.faults.story import story, what_happened, where
from console.suites.faults.trials.attempt import Attempt, Pace
from console.suites.faults.trials.bench import Bench, return_slots
from console.suites.faults.trials.steps import Steps

MAX_TRIALS = 5000
_TRIES, _TRIES_FOR_A_MOVING_POINT = 2, 6
_AIMS = "aims"


class FaultOptions(msgspec.Struct, frozen=True):
    plan: Annotated[Path, Meta(description="The fault plan.")]
    candidate: Annotated[
        Path | None, Meta(description="Frozen code to run. Default: the plan's folder, frozen now.")
    ] = None
    repo: Annotated[Path | None, Meta(description="Freeze this folder, not the plan's.")] = None
    all: Annotated[bool, Meta(description="Try every commit, not three of each shape.")] = False
    cases: Annotated[tuple[str, ...], Meta(description="Only these trials.")] = ()
    as_read: FaultPlan | None = msgspec.field(default=None, name="_plan")
    """The plan when it was frozen. It holds `env` values, so it stays out of the bundle."""


class FaultsSuite(Suite[FaultOptions]):
    summary = "Cut a worker at each of its commits, start it again, and check the data."
    options_type = FaultOptions
    travels = True

    async def prepare(self, lab: Lab) -> FaultOptions:
        return await self.freeze_into(lab, None)

    async def freeze_into(self, lab: Lab, folder: Path | None) -> FaultOptions:
        plan = self._read()
        options = replace(self.options, as_read=plan)
        programs = plan.programs(options.plan)
        candidate = await candidate_for(lab, options, options.plan.parent, programs, folder)
        return replace(options, candidate=candidate, repo=None)

    def only_cases(self, names: Sequence[str]) -> FaultOptions:
        """If the trial with no fault failed, no other was tried."""
        return self.options if NO_FAULT in names else replace(self.options, cases=tuple(names))

    def for_new_code(self) -> FaultOptions:
        """A fix moves the commits, and its own bug may be at one that passed."""
        is_narrowed = self._read().sweep and any(map(SWEPT.fullmatch, self.options.cases))
        return replace(self.options, cases=()) if is_narrowed else self.options

    async def plan(self, lab: Lab) -> Plan:
        options, self._plan = self.options, self._read()
        assert options.candidate is not None
        programs = self._plan.programs(options.plan)
        candidate = load_candidate(options.candidate)
        self._launcher = await Launcher.prepare(lab, candidate, programs)
        self._aims = {NO_FAULT: Aim(NO_FAULT)}
        self._benches: dict[str, Bench] = {}
        self._baseline: Trial | None = None
        self._pace = Pace()
        self._last_commits: dict[Shape, int] = {}
        wanted = len(options.cases) or (MAX_TRIALS if self._plan.sweep else len(self._plan.cases))
        slots = max(1, min(wanted, len(lab.pool.slots)))
        project = Path(candidate.recorded.repo or "").name
        name = ": ".join(filter(None, (project, options.plan.name)))
        return Plan(
            (PlannedCase(NO_FAULT),), max_slots=slots, candidate=options.candidate, name=name
        )

    def _read(self) -> FaultPlan:
        plan = self.options.as_read or read_plan(self.options.plan)
        known = [NO_FAULT, *(it.case_id for it in plan.cases)]
        for name in self.options.cases:
            if name not in known and not SWEPT.fullmatch(name):
                raise BadInput(
                    f"--cases: {self.options.plan} has no case {name!r}; it has "
                    f"{', '.join(known)}, and the trials that a sweep has named"
                )
        return plan

    async def drive(self, case: CaseRun) -> None:
        aim, plan, slot = self._aims[case.name], self._plan, case.slot.id
        if slot not in self._benches:
            self._benches[slot] = Bench(case.run, slot, self._launcher)
        bench, steps = self._benches[slot], Steps(case, self._launcher)
        named = next((it for it in plan.cases if it.case_id == aim.name), None)
        deeds = named.deeds if named else (Deed(aim.fault),) if aim.fault else ()
        paused_code = plan.paused.exit_code if plan.paused else None
        misses = 0
        try:
            for tries in range(1, _TRIES_FOR_A_MOVING_POINT + 1):
                await bench.make_ready(case, plan.setup)
                case.detail("" if tries == 1 else f"try {tries}")
                trial = Trial(
                    1, self._moved(aim), plan.work.service, paused_code, len(deeds), tries
                )
                attempt = Attempt(case, plan, steps, trial, self._pace)
                try:
                    await attempt.run(bench.facts, named.when if named else None, deeds)
                finally:
                    case.outcome.memo[TRIAL_FILE] = msgspec.to_builtins(trial)
                misses += not self._has_moved(trial, attempt)
                if trial.outcome != "not_injected" or misses == _TRIES:
                    break
        except Exception:
            if await case.stop_workers():
                await bench.put_back(case)
            raise
        if aim.name == NO_FAULT:
            self._baseline, self._pace = trial, attempt.pace
        verdict = judge.verdict_of(trial)
        case.passed = verdict == "pass"
        case.run.update_case(case.name, incomplete=verdict == "evidence_incomplete")
        case.countdown("timeout", None)
        case.detail(what_happened(trial))
        # Only a worker that is stuck has a cause in its own log.
        cause = (
            "" if case.passed or trial.outcome == "stuck" else what_happened(trial) + where(trial)
        )
        case.run.update_case(
            case.name,
            cell=aim.cell(trial.outcome),
            cause=SECRETS.text(cause),
            cause_is_a_finding=bool(cause),
        )
        (case.staging / STORY_NAME).write_text(story(trial, self._command()), encoding="utf-8")
        await uninterrupted(bench.put_back(case))

    def _moved(self, aim: Aim) -> Aim:
        if aim.point and aim.point.is_last and (nth := self._last_commits.get(aim.point.shape)):
            return replace(aim, point=replace(aim.point, nth=nth))
        return aim

    def _has_moved(self, trial: Trial, attempt: Attempt) -> bool:
        """Under load, a worker's batches differ from try to try, and so does their number."""
        point = trial.aim.point
        if not point or trial.outcome != "not_injected":
            return False
        seen = attempt.times_seen(point.shape.server, point.shape.id)
        if point.is_last and 0 < seen < point.nth:
            self._last_commits[point.shape] = seen
        return 0 < seen < point.nth

    def goes_on_after(self, case: CaseRun) -> bool:
        bench = self._benches.get(case.slot.id)
        return bench is not None and not bench.is_broken

    def more_cases(self, run: Run) -> Sequence[PlannedCase]:
        baseline, self._baseline = self._baseline, None
        if baseline is None or baseline.outcome != "converged":
            return ()
        aims = list(islice(self._chosen(run, baseline), MAX_TRIALS + 1))
        if len(aims) > MAX_TRIALS:
            run.gap(f"the sweep has more than the limit of {MAX_TRIALS:,} trials, so none was run")
            return ()
        self._aims |= {it.name: it for it in aims}
        run.memo[_AIMS] = msgspec.to_builtins(aims)
        return [PlannedCase(it.name, cell=it.cell()) for it in aims]

    def _chosen(self, run: Run, baseline: Trial) -> Iterator[Aim]:
        plan, names, shapes = self._plan, dict.fromkeys(self.options.cases), baseline.shapes
        for name in names:
            if swept := SWEPT.fullmatch(name):
                if point := points.point_named(name, shapes):
                    yield replace(
                        points.aim_at(point, cast(PointFault, swept[3]), shapes), name=name
                    )
                else:
                    run.gap(
                        f"{name} was not run: the worker made no commit of that shape; "
                        "sweep it without --cases"
                    )
        if plan.sweep and not names:
            if not shapes:
                run.gap(_why_no_commit(baseline))
            points_of = points.every_point if self.options.all else points.usual_points
            for shape in shapes:
                for point in points_of(shape):
                    for fault in dict.fromkeys(plan.sweep.faults):
                        yield points.aim_at(point, fault, shapes)
        yield from (
            Aim(it.case_id, it.expect) for it in plan.cases if it.case_id in (names or [it.case_id])
        )

    def case_files(self, case: CaseRun, digests: Mapping[str, str]) -> Mapping[str, object]:
        outcome = case.outcome
        if not outcome.started_ns:
            return {}
        if saved := outcome.memo.get(TRIAL_FILE):
            trial = msgspec.convert(saved, Trial)
        else:
            aim = next(it for it in _aims_of(case.run) if it.name == case.name)
            trial = Trial(1, aim, service=False, paused_code=None, faults_planned=1)
        losses = (it.log_loss for it in outcome.workers)
        stop = "the run ended before this trial did" * (
            outcome.interrupted and not trial.finished_ns
        )
        trial.gaps += filter(None, (outcome.error, stop, *losses))
        return {TRIAL_FILE: trial}

    async def clean_up(self, run: Run) -> None:
        await return_slots(run)
        await Launcher.clean_up(run)

    async def end(self, run: Run) -> None:
        run.publish(SWEEP_FILE, SweepFile(1, _aims_of(run), self._command()))

    def _command(self) -> str:
        plan, candidate = self.options.plan, self.options.candidate
        assert candidate is not None
        words = ("labdeck", "run", "faults", "--plan", plan, "--candidate", candidate, "--cases")
        return shlex.join(map(str, words))

    judge = staticmethod(judge.judge)


def _aims_of(run: Run) -> tuple[Aim, ...]:
    return (Aim(NO_FAULT), *msgspec.convert(run.memo.get(_AIMS, ()), list[Aim]))


def _why_no_commit(baseline: Trial) -> str:
    if baseline.connections:
        return "the worker committed no write, so there is nothing to sweep"
    return (
        "the worker never came through the relays; it must take its servers' ports from its "
        "variables, such as LABDECK_STATE_PORT"
    )
