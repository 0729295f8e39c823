"""The actions that need no ledger: draft a plan, check it, and try it on data."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from console.base import files
from console.base.errors import BadInput
from console.base.redaction import SECRETS
from console.base.text import format_bytes
from console.evidence.verdict import Verdict
from console.lab.actions.registry import action, query
from console.lab.context import Lab
from console.rules import bindings
from console.rules.engine.examples import examples_path
from console.rules.engine.execute import execute, raise_if_failed, run_worker, scratch_for
from console.rules.engine.order import (
    EXAMPLES_NAME,
    PLAN_NAME,
    DraftOrder,
    Pulse,
    ResultFile,
    WorkOrder,
)
from console.rules.limits import Limits
from console.rules.plans.compiled import check_encoding, check_name, load_plan
from console.rules.plans.format import Quoting
from console.rules.plans.tally import Counts, Failure, RuleCount, Violation
from console.rules.settings import RulesConfig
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


class Drafted(Record):
    plan: str
    examples: str
    rows: int
    columns: dict[str, str]
    null_words: tuple[str, ...]
    findings: tuple[str, ...]


@action
async def draft_plan(
    lab: Lab,
    *,
    source: str,
    name: str | None = None,
    output: Path | None = None,
    quoting: Quoting | None = None,
    encoding: str | None = None,
) -> Drafted:
    """Write a plan that reads all of a bound dataset or a file, and an example for it."""
    config = RulesConfig(lab) if lab.config_path else None
    dataset: Dataset = LocalFile(source)
    if config and source in config.settings.datasets:
        dataset, name = bindings.dataset(config, source), name or source
    name = name or _name_for(Path(source))
    check_name(name)
    check_encoding(encoding)
    plan = (output or (config.folder if config else Path())).absolute() / f"{name}.json"
    limits = config.settings.limits if config else Limits()
    with scratch_for(plan, examples_path(plan)) as scratch:
        order = DraftOrder(name, dataset, str(scratch), limits, quoting, encoding)
        raise_if_failed(outcome := await run_worker(order, on_pulse=reporter(lab, limits)))
        files.publish(examples_path(plan), (scratch / EXAMPLES_NAME).read_bytes())
        files.publish(plan, (scratch / PLAN_NAME).read_bytes())
    main = load_plan(plan).plan.input
    types = {name: column.type for name, column in main.columns.items()}
    paths = str(plan), str(examples_path(plan))
    return Drafted(*paths, outcome.rows, types, main.null_words, outcome.findings)


def _name_for(path: Path) -> str:
    stems = (re.sub(r"\W+", "-", it.split(".")[0]).strip("-_") for it in reversed(path.parts))
    return next(filter(None, stems), "data")[:100]


def reporter(lab: Lab, limits: Limits) -> Callable[[Pulse], None]:
    def report(pulse: Pulse) -> None:
        held = f"{format_bytes(pulse.rss)} of {format_bytes(limits.memory_bytes)}"
        lab.progress(f"{pulse.phase}, memory {held}", pulse.rss, limits.memory_bytes)

    return report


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
    """Run the real worker, and register nothing. Datasets not in `data` are as the config binds."""
    compiled = load_plan(plan)
    if unknown := [name for name in data if name not in compiled.datasets]:
        reads = ", ".join(compiled.datasets)
        raise BadInput(f"{plan} has no dataset {unknown[0]!r}; it reads {reads}")
    datasets: dict[str, Dataset] = {name: LocalFile(str(path)) for name, path in data.items()}
    for name in (it for it in compiled.datasets if it not in data):
        if not (lab.config_path and name in (config := RulesConfig(lab)).settings.datasets):
            raise BadInput(f"{plan} also needs --data {name}=FILE, or [rules.datasets.{name}]")
        datasets[name] = bindings.dataset(config, name)
    mask_key = os.environ.get(MASK_KEY_VARIABLE)
    SECRETS.add(mask_key)
    if compiled.needs_mask_key and not mask_key:
        if datasets.keys() == data.keys():
            raise BadInput(f"{plan} has a hash mask: put its key in {MASK_KEY_VARIABLE}")
        mask_key = bindings.mask_key(RulesConfig(lab))
    order = WorkOrder(compiled.plan, datasets, str(output), limits, mask_key)
    outcome = await execute(order, on_pulse=reporter(lab, limits))
    if outcome.failure in ("input", "source", "login"):
        raise_if_failed(outcome)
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
