"""The actions that need only files: check a plan, and try it on local data."""

import os
from pathlib import Path

from console.base.errors import BadInput
from console.base.redaction import SECRETS
from console.base.text import format_bytes
from console.evidence.verdict import Verdict
from console.lab.actions.registry import action, query
from console.lab.context import Lab
from console.rules.engine.execute import execute
from console.rules.engine.order import Pulse, ResultFile, WorkOrder
from console.rules.limits import Limits
from console.rules.plans.compiled import load_plan
from console.rules.plans.tally import Counts, Failure, RuleCount, Violation
from console.rules.sources.datasets import Dataset, LocalFile
from probes.records import Record

MASK_KEY_VARIABLE = "LABDECK_MASK_KEY"


class Checked(Record):
    name: str
    digest: str
    steps: int
    datasets: tuple[str, ...]
    output: dict[str, str]
    """Each output column's type."""


class Trial(Record):
    verdict: Verdict
    counts: Counts | None
    """None if the run stopped before every row was checked."""
    findings: tuple[str, ...]
    failure: Failure | None
    rules: tuple[RuleCount, ...]
    sample: tuple[Violation, ...]
    output: ResultFile | None
    quarantine: ResultFile | None
    peak_rss: int
    seconds: dict[str, float]


@query
async def check_plan(lab: Lab, *, plan: Path) -> Checked:
    compiled = load_plan(plan)
    output = {
        name: f"{kind.name} ({kind.zone})" if kind.zone else kind.name
        for name, kind in compiled.output.items()
    }
    steps = len(compiled.stages)
    return Checked(compiled.plan.name, compiled.digest, steps, compiled.datasets, output)


@action
async def try_plan(
    lab: Lab, *, plan: Path, data: dict[str, Path], output: Path, limits: Limits
) -> Trial:
    """Run the real worker, and register nothing."""
    compiled = load_plan(plan)
    if unknown := [name for name in data if name not in compiled.datasets]:
        reads = ", ".join(compiled.datasets)
        raise BadInput(f"{plan} has no dataset {unknown[0]!r}; it reads {reads}")
    if missing := [name for name in compiled.datasets if name not in data]:
        raise BadInput(f"{plan} also needs --data {missing[0]}=FILE")
    mask_key = os.environ.get(MASK_KEY_VARIABLE)
    SECRETS.add(mask_key)
    if compiled.needs_mask_key and not mask_key:
        raise BadInput(f"{plan} has a hash mask: put its key in {MASK_KEY_VARIABLE}")
    datasets: dict[str, Dataset] = {name: LocalFile(str(path)) for name, path in data.items()}

    def report(pulse: Pulse) -> None:
        held = f"{format_bytes(pulse.rss)} of {format_bytes(limits.memory_bytes)}"
        lab.progress(f"{pulse.phase}, memory {held}", pulse.rss, limits.memory_bytes)

    order = WorkOrder(compiled.plan, datasets, str(output), limits, mask_key)
    outcome = await execute(order, on_pulse=report)
    if outcome.failure == "input":
        raise BadInput(outcome.findings[0])
    tally = outcome.tally
    return Trial(
        verdict="fail" if outcome.failure else "pass",
        counts=tally.counts if tally else None,
        findings=outcome.findings,
        failure=outcome.failure,
        rules=tally.rules if tally else (),
        sample=tally.sample if tally else (),
        output=outcome.output,
        quarantine=outcome.quarantine,
        peak_rss=outcome.peak_rss,
        seconds=outcome.seconds,
    )
