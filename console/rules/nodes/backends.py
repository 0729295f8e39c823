"""Producing a node's results and writing them: in its database if SQL is exact, else by Polars."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

import asyncpg

from console.base.drafts import draft_folder
from console.base.files import private_folder
from console.base.text import format_duration
from console.rules import bindings
from console.rules.engine.execute import execute
from console.rules.engine.order import Outcome, Pulse, ResultFile, WorkOrder
from console.rules.flows import PinnedNode
from console.rules.ledger.records import Artifact, Backend, Handoff, Kind, Report
from console.rules.nodes.attempt import Attempt, Failed
from console.rules.plans.compiled import CompiledPlan, schema_hash
from console.rules.plans.tally import Violation
from console.rules.sources.datasets import Dataset, LocalFile, Table
from console.rules.sources.postgres_tables import without_values
from console.rules.sql.run import SqlOutcome, run_in_sql
from console.rules.sql.terms import Inexact
from console.rules.storage import Storage
from console.rules.stores.base import StoreTrouble
from console.rules.stores.staging import StagingStore
from console.rules.tasks import digest_of

KINDS: tuple[Kind, ...] = ("output", "quarantine")
OnWorker = Callable[[int], None]


async def produce(
    attempt: Attempt,
    node: PinnedNode,
    plan: CompiledPlan,
    source: Artifact | None,
    on_worker: OnWorker | None,
) -> None:
    """Return once every result is written. Raises Failed, after any offending rows are."""
    storage = attempt.storage
    with draft_folder(private_folder(storage.config.work)) as folder:
        datasets = {name: bindings.dataset(storage.config, name) for name in plan.lookups}
        if source:
            attempt.vitals.phase = "fetching"
            datasets[plan.datasets[0]] = await fetched(storage, source, folder)
        elif node.input.dataset:
            datasets[plan.datasets[0]] = bindings.dataset(storage.config, node.input.dataset)
        why_not_sql = None
        if node.output == "table":
            try:
                await _in_sql(attempt, plan, datasets)
                return
            except Inexact as reason:
                why_not_sql = str(reason)
        key = bindings.mask_key(storage.config) if plan.needs_mask_key else None
        order = WorkOrder(
            plan.plan, datasets, str(folder / "results"), storage.settings.limits, key
        )
        await _in_polars(attempt, order, why_not_sql, on_worker)


async def fetched(storage: Storage, source: Artifact, folder: Path) -> Dataset:
    if source.medium == "object":
        path = folder / "input.parquet"
        if await storage.objects.get(source.key, path, source.bytes):
            return LocalFile(str(path), source.digest)  # The worker checks the digest.
    elif storage.staging and await storage.staging.digest_of(source.key) == source.digest:
        return storage.staging.table(source.key)
    if (store := storage.store_of(source.medium)) is None or store.location != source.location:
        raise StoreTrouble(f"its input is in {source.location}, which this config does not name")
    raise Failed("input", "its input is no longer stored as it was written")


async def _in_polars(
    attempt: Attempt, order: WorkOrder, why_not_sql: str | None, on_worker: OnWorker | None
) -> None:
    storage, vitals = attempt.storage, attempt.vitals

    def note(pulse: Pulse) -> None:
        vitals.pid, vitals.phase = pulse.pid, pulse.phase
        vitals.rss, vitals.peak_rss = pulse.rss, pulse.peak_rss

    await storage.objects.check_health()  # Before an hour's work, not after it.
    vitals.memory_limit = order.limits.memory_bytes
    outcome = await execute(order, on_start=on_worker, on_pulse=note)
    vitals.phase, vitals.rss, vitals.peak_rss = "publishing", None, outcome.peak_rss
    report, sample = _reported("polars", outcome, outcome.seconds, why_not_sql)
    results = _files(outcome)
    handoffs = []
    for kind, file in results.items():
        fresh, key = storage.new_key("object", attempt.run.correlation)
        described = (file.sha256, file.schema_hash, file.rows, file.size)
        handoffs.append(Handoff(fresh, kind, "object", storage.objects.location, key, *described))
    for it in await attempt.record(report, sample, handoffs):
        written = await storage.objects.put(it.key, Path(results[it.kind].path), it.digest)
        if not written and await storage.objects.digest_of(it.key) != it.digest:
            raise Failed("conflict", "its result's key is taken by a different object")
    _raise_if_failed(outcome)


async def _in_sql(attempt: Attempt, plan: CompiledPlan, datasets: dict[str, Dataset]) -> None:
    storage, began = attempt.storage, time.monotonic()
    staging, tables = _staged_inputs(storage, datasets)
    timeout = storage.settings.limits.timeout_seconds
    ids, keys = {}, {}
    for kind in KINDS:
        ids[kind], keys[kind] = storage.new_key("table", attempt.run.correlation)
    attempt.vitals.phase = "running SQL"
    async with staging.writing(
        [*keys.values()], timeout, storage.settings.lease_seconds
    ) as connection:
        targets = {kind: (staging.schema, key) for kind, key in keys.items()}
        try:
            async with asyncio.timeout(timeout):
                outcome = await run_in_sql(connection, plan, tables, **targets)
        except asyncpg.PostgresError as error:
            raise Failed("source", f"the staging database: {without_values(error)}") from error
        except TimeoutError as error:
            raise Failed("timeout", f"it ran past its {format_duration(timeout)}") from error
        seconds = {"running": round(time.monotonic() - began, 3)}
        report, sample = _reported("sql", outcome, seconds)
        attempt.vitals.phase = "publishing"
        rows = {"output": outcome.output_rows, "quarantine": outcome.quarantine_rows}
        schemas = {"output": schema_hash(plan.output), "quarantine": digest_of(*plan.input)}
        handoffs = []
        for kind, key in keys.items():
            if not rows[kind] and (kind == "quarantine" or outcome.failure):
                await staging.discard(connection, key)
                continue
            digest, size = await staging.measure(connection, key)
            described = (digest, schemas[kind], rows[kind], size)
            handoffs.append(Handoff(ids[kind], kind, "table", staging.location, key, *described))
        await attempt.record(report, sample, handoffs)
        await connection.execute("COMMIT")
    _raise_if_failed(outcome)


def _reported(
    backend: Backend,
    outcome: Outcome | SqlOutcome,
    seconds: dict[str, float],
    why_not_sql: str | None = None,
) -> tuple[Report, tuple[Violation, ...]]:
    tally = outcome.tally
    counts, rules, sample = (tally.counts, tally.rules, tally.sample) if tally else (None, (), ())
    return Report(backend, counts, rules, outcome.findings, seconds, why_not_sql), sample


def _raise_if_failed(outcome: Outcome | SqlOutcome) -> None:
    if outcome.failure:
        raise Failed(outcome.failure, next(iter(outcome.findings), outcome.failure))


def _staged_inputs(
    storage: Storage, datasets: dict[str, Dataset]
) -> tuple[StagingStore, dict[str, Table]]:
    if storage.staging is None:
        raise Inexact("this config has no [rules.staging]")
    tables = {}
    for name, dataset in datasets.items():
        if not (isinstance(dataset, Table) and storage.staging.reaches(dataset)):
            raise Inexact(f"the dataset {name!r} is not a table in the staging database")
        tables[name] = dataset
    return storage.staging, tables


def _files(outcome: Outcome) -> dict[Kind, ResultFile]:
    results: dict[Kind, ResultFile] = {"output": outcome.output} if outcome.output else {}
    if outcome.quarantine and outcome.quarantine.rows:
        results["quarantine"] = outcome.quarantine
    return results
