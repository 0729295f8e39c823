"""The capture suite: real Debezium, from readiness to release."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from console.base.documents import read_json
from console.base.errors import BadInput, LabError, Unknown
from console.batch.bundles import BEFORE_NAME, RESOURCES_NAME, RESULT_NAME
from console.lab.candidates.candidate import load_candidate
from console.lab.candidates.freeze import freeze_packaged
from console.lab.context import Lab
from console.runs.case import CaseRun
from console.runs.plan import Plan, PlannedCase
from console.runs.run import Run
from console.runs.suite import Suite
from console.suites.capture import judge, saved
from console.suites.capture.attempt import Attempt
from console.suites.capture.cases import GROUPS, LAB_KEEPALIVE_SECONDS, Case, round_of, select_cases
from console.suites.capture.driving import faults
from console.suites.capture.driving.driver import CaseDriver
from console.suites.capture.driving.launcher import (
    OWN_MAIN_CLASS,
    WORKER_PROJECT,
    Launcher,
    main_class_in,
)
from console.suites.capture.driving.namespaces import namespace_of, on_both_servers
from console.suites.capture.driving.samples import sample_of
from console.suites.capture.measures import published_cases
from console.suites.capture.results import attempt_of, conclusions_of, result_of
from console.suites.capture.summary import Scoreboard

# For a passing visitor, such as a console that is just logging in, to leave.
_PATIENCE_SECONDS = 3.0


class CaptureOptions(msgspec.Struct, frozen=True):
    cases: Annotated[
        tuple[str, ...],
        Meta(description=f"Cases, or the groups {', '.join(GROUPS)}. Default: all."),
    ] = ()
    keepalive: Annotated[
        float,
        Meta(
            ge=1,
            le=90,
            description="Debezium's keepalive, 1 to 90 s. Every wait scales with it.",
            extra={"duration": True},
        ),
    ] = LAB_KEEPALIVE_SECONDS
    repeat: Annotated[
        int, Meta(ge=1, le=20, description="Run the cases this often, and count the outcomes.")
    ] = 1
    candidate: Annotated[
        Path | None, Meta(description="A frozen worker to run in place of labdeck's.")
    ] = None
    main_class: Annotated[str | None, Meta(description="That worker's main class.")] = None


class CaptureSuite(Suite[CaptureOptions]):
    summary = "Ask of real Debezium: is it ready, and has the server let go after its close?"
    options_type = CaptureOptions

    def __init__(self, options: CaptureOptions) -> None:
        super().__init__(options)
        self._launcher = Launcher(options.main_class or OWN_MAIN_CLASS, options.keepalive)
        self._drivers: dict[str | None, CaseDriver] = {}
        """Each slot's latest. A case is published before the next one starts there."""
        self._scoreboard = Scoreboard(options.keepalive, repeats=options.repeat > 1)
        self._spoiled_by: dict[str, str] = {}
        """For a namespace whose later cases have nothing to build on, the case that failed."""

    @cached_property
    def _specs(self) -> dict[str, Case]:
        return {spec.name: spec for spec in select_cases(self.options.cases, self.options.repeat)}

    async def plan(self, lab: Lab) -> Plan:
        options = self.options
        cases = tuple(PlannedCase(spec.name, lane=spec.lane) for spec in self._specs.values())
        if options.candidate:
            main_class = main_class_in(load_candidate(options.candidate), options.main_class)
            self._launcher = Launcher(main_class, options.keepalive)
        elif options.main_class:
            raise BadInput("--main-class names a class in a candidate: give --candidate too")
        return Plan(cases, len({case.lane for case in cases}), options.candidate, engine="mysql")

    async def build_candidate(self, lab: Lab) -> Path:
        return await freeze_packaged(lab, WORKER_PROJECT, "capture-worker")

    async def begin(self, run: Run) -> None:
        run.publish(BEFORE_NAME, await _sample_of_all_slots(run))

    async def drive(self, case: CaseRun) -> None:
        spec = self._specs[case.name]
        if cause := self._spoiled_by.get(spec.namespace):
            raise LabError(f"not run, because {cause} did not pass")
        driver = self._drivers[case.outcome.slot] = CaseDriver(case, spec, self._launcher)
        try:
            await driver.drive()
            self._scoreboard.add(case, self._attempt(case))
        finally:
            if not (case.passed or spec.resumes):
                self._spoiled_by[spec.namespace] = case.name

    def case_files(self, case: CaseRun, digests: Mapping[str, str]) -> Mapping[str, object]:
        if not case.outcome.workers:
            return {}
        attempt = self._attempt(case)
        return {
            saved.ADMISSION_FILE: case.outcome.admission,
            RESOURCES_NAME: attempt.samples,
            RESULT_NAME: self._result(case) | conclusions_of(attempt),
        }

    def _result(self, case: CaseRun) -> dict[str, Any]:
        return result_of(case, self._specs[case.name], self._launcher)

    def _attempt(self, case: CaseRun) -> Attempt:
        """After a crash there is no driver, and its samples are lost."""
        events, driver = [], self._drivers.get(case.outcome.slot)
        with suppress(BadInput):  # The judge names the line, and the file must still be published.
            events = saved.read_events(case.staging / saved.EVENTS_FILE)
        return attempt_of(self._result(case), events, driver.samples if driver else [])

    async def clean_up(self, run: Run) -> None:
        for slot in run.slots:
            cases = [
                CaseRun(run, it) for it in run.record.cases if it.slot == slot.id and it.driven
            ]
            drops: dict[str, None] = {}
            for case in cases:
                await faults.start_source_again(case)
                spec = self._specs[case.name]
                namespace = namespace_of(run.id, spec.namespace)
                drops[f"DROP DATABASE IF EXISTS {namespace.schema}"] = None
                if spec.fault == "blind":
                    drops[f"DROP USER IF EXISTS {namespace.blind_account}"] = None
            try:
                if drops:
                    await on_both_servers(run.observers[slot.id], list(drops))
            except Unknown as error:
                run.note(f"the run's schemas were left behind: {error}")
        if run.slots:
            run.memo["after"] = await _sample_of_all_slots(run)

    async def end(self, run: Run) -> None:
        cases = run.record.cases
        ran = [it for it in cases if (run.bundle / it.folder / RESULT_NAME).exists()]
        ran.sort(key=lambda case: case.finished_ns or 0)
        results: list[dict[str, Any]] = []
        for case in ran:
            results.append(read_json(run.bundle / case.folder / RESULT_NAME, dict[str, Any]))
            so_far = [it for it in results if round_of(it["case"]) == round_of(case.name)]
            run.publish(f"progress-{case.name}.json", so_far)
        summary = {
            "version": 1,
            "cases": results,
            "after": run.memo.get("after"),
            "runner_mutates_production_source": False,
            "keepalive_seconds": self.options.keepalive,
            "planned": [case.name for case in cases],
            "not_run": {case.name: case.error for case in cases if case not in ran},
            "outcomes": self._scoreboard.outcomes(),
        }
        run.publish(saved.SUMMARY_FILE, summary)
        self._scoreboard.log_outcomes(run)

    judge = staticmethod(judge.judge)
    summary_entries = staticmethod(published_cases)


async def _sample_of_all_slots(run: Run) -> saved.SavedSnapshot:
    """The batch runner has one slot, so the first one's sample carries the others."""
    observers = (run.observers[slot.id] for slot in run.slots)
    samples = [await sample_of(it, await it.check(patience=_PATIENCE_SECONDS)) for it in observers]
    return samples[0] | {"idle": all(it["idle"] for it in samples), "other_slots": samples[1:]}
