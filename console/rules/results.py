"""Copying a node's output or quarantine out of its store, for the lab's account alone."""

import asyncio
import os
from pathlib import Path

from console.base.errors import BadInput, Refused
from console.base.hashing import sha256_file
from console.lab.context import Lab
from console.rules.authoring import reporter
from console.rules.engine.execute import raise_if_failed, run_worker, scratch_for
from console.rules.engine.order import COPY_NAME, CopyOrder
from console.rules.ledger import registry, runs
from console.rules.ledger.records import Artifact, Kind, RuleRun
from console.rules.nodes.attempt import Failed
from console.rules.nodes.backends import fetched
from console.rules.plans.compiled import parse_plan
from console.rules.plans.format import Column
from console.rules.sources.datasets import Dataset, LocalFile
from console.rules.storage import Storage, open_storage


async def copy_out(lab: Lab, name: str, kind: Kind, target: Path) -> Artifact:
    if target.suffix.lower() not in (".csv", ".parquet"):
        raise BadInput(f"{target}: end its name with .parquet or .csv")
    async with open_storage(lab) as storage:
        run = await _run_named(storage, name)
        artifact, limits = _artifact_of(run, kind), storage.settings.limits
        columns = await _output_columns(storage, run) if kind == "output" else {}
        with scratch_for(target) as scratch:
            dataset = await _intact(storage, artifact, scratch)
            as_csv = target.suffix.lower() == ".csv"
            order = CopyOrder(dataset, str(scratch), limits, columns, as_csv)
            raise_if_failed(await run_worker(order, on_pulse=reporter(lab, limits)))
            os.link(scratch / COPY_NAME, target)
    return artifact


async def _run_named(storage: Storage, name: str) -> RuleRun:
    run = await runs.named(storage.ledger, storage.config.scope, name)
    if run is None:
        raise runs.no_such_run(name)
    return run


def _artifact_of(run: RuleRun, kind: Kind) -> Artifact:
    kept = {it.kind: it for it in run.results if run.final}
    which = f"run {run.id} of {run.flow}/{run.node}"
    if kind not in kept:
        if run.state == "succeeded":
            raise Refused(f"{which} quarantined no rows")
        hint = "; --quarantine gives its offending rows" if "quarantine" in kept else ""
        raise Refused(f"{which} has no {kind} ({run.ending}){hint}")
    if kept[kind].state != "ready":
        fate = "has expired (keep_seconds)" if kept[kind].state == "expired" else "was lost"
        raise Refused(f"the {kind} of {which} {fate}")
    return kept[kind]


async def _output_columns(storage: Storage, run: RuleRun) -> dict[str, Column]:
    scope = storage.config.scope
    published = await registry.plan_at(storage.ledger, scope, run.plan, run.plan_version)
    schema = parse_plan(published.document, run.plan).output
    return {name: Column(kind.name, zone=kind.zone) for name, kind in schema.items()}


async def _intact(storage: Storage, artifact: Artifact, scratch: Path) -> Dataset:
    changed = Refused(f"the {artifact.kind} is no longer stored as it was written")
    try:
        dataset = await fetched(storage, artifact, scratch)
    except Failed as error:
        raise changed from error
    path = Path(dataset.path) if isinstance(dataset, LocalFile) else None
    if path and await asyncio.to_thread(sha256_file, path) != artifact.digest:
        raise changed
    return dataset
