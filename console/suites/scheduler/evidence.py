"""`evidence.json`, and the verdict on a scheduler bundle."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from console.base.documents import read_json
from console.base.errors import BadInput
from console.batch.bundles import HEADER_NAME
from console.evidence.bundle import Header
from console.evidence.contents import inside
from console.evidence.verdict import EXIT_CODES, CaseVerdict, Judgement, Verdict
from console.runs.run import Run
from console.suites.scheduler.checks import assess
from console.suites.scheduler.judges import JUDGES
from console.suites.scheduler.observations import ScenarioResult
from probes.records import Record

EVIDENCE_NAME = "evidence.json"
CASE_NAME = "study"


class Digests(Record, rename="camel"):
    admin_jar: str
    executor_jar: str
    schema: str


class Cleanup(Record, rename="camel"):
    """What was found after cleaning up. None: it could not be looked at."""

    database: str
    database_left: bool | None
    processes_left: tuple[int, ...] | None


class ScenarioSummary(Record):
    verdict: Verdict
    findings: tuple[str, ...]
    seconds: float | None
    observations: dict[str, Any]
    adjustments: tuple[str, ...]


class Evidence(Record, rename="camel"):
    version: Literal[1]
    exit_code: int
    error: str | None
    """Why the study as a whole could not go on."""
    environment: dict[str, str]
    listeners: dict[str, tuple[str, ...]]
    scenarios: dict[str, ScenarioSummary]
    cleanup: Cleanup
    sha256: Digests | None
    """None if the run ended before its candidate was built."""


def scenario_file(case_folder: Path, name: str) -> Path:
    return case_folder / "scenarios" / f"{name}.json"


def scratch_of(run: Run) -> Path:
    return run.private / "scratch"


def gather_evidence(run: Run, cleanup: Cleanup) -> Evidence:
    (planned,), (outcome,) = run.record.plan.cases, run.record.cases
    scenarios = {name: _summary(run.bundle, name) for name in planned.steps}
    digests = Digests(**run.memo["sha256"]) if "sha256" in run.memo else None
    judgement = _judgement(scenarios, cleanup, outcome.error, run.record.gaps)
    header = read_json(run.bundle / HEADER_NAME, Header)
    return Evidence(
        version=1,
        exit_code=EXIT_CODES[
            "evidence_incomplete" if run.ending == "crashed" else judgement.verdict
        ],
        error=outcome.error,
        environment={**header.environment, **run.memo.get("environment", {})},
        listeners=run.memo.get("listeners", {}),
        scenarios=scenarios,
        cleanup=cleanup,
        sha256=digests,
    )


def judge_bundle(bundle: Path) -> Judgement:
    """Judges each scenario's rows afresh: the verdicts in evidence.json are not believed."""
    evidence = read_json(bundle / EVIDENCE_NAME, Evidence)
    if unknown := evidence.scenarios.keys() - JUDGES.keys():
        raise BadInput(f"{EVIDENCE_NAME}: this labdeck has no scenario {min(unknown)!r}")
    scenarios = {name: _summary(bundle, name) for name in JUDGES if name in evidence.scenarios}
    return _judgement(scenarios, evidence.cleanup, evidence.error)


def _summary(bundle: Path, name: str) -> ScenarioSummary:
    path = scenario_file(inside(bundle, CASE_NAME), name)
    if not path.exists():
        return ScenarioSummary("evidence_incomplete", ("it left no observations",), None, {}, ())
    observed = read_json(path, ScenarioResult)
    judged, observations = assess(JUDGES[name], observed)
    return ScenarioSummary(
        judged.verdict, judged.findings, judged.seconds, observations, observed.adjustments
    )


def _judgement(
    scenarios: dict[str, ScenarioSummary],
    cleanup: Cleanup,
    error: str | None,
    gaps: Iterable[str] = (),
) -> Judgement:
    cases = (
        CaseVerdict(name, it.verdict, it.findings, it.seconds) for name, it in scenarios.items()
    )
    unseen = cleanup.database_left is None or cleanup.processes_left is None
    own_gaps = filter(None, (error, "the cleanup was not confirmed" if unseen else None))
    return Judgement(tuple(cases), tuple(_leftovers(cleanup)), (*gaps, *own_gaps))


def _leftovers(cleanup: Cleanup) -> Iterator[str]:
    if cleanup.database_left:
        yield f"the database {cleanup.database} was left behind"
    for pid in cleanup.processes_left or ():
        yield f"process {pid} was left behind"
