"""Ending runs that their runner cannot: abandoned ones, unknown commits, and cancellations."""

from console.rules.ledger import runs
from console.rules.ledger.records import Artifact, RuleRun
from console.rules.storage import Storage
from console.rules.stores.base import StoreTrouble


async def recover(storage: Storage, run: RuleRun) -> bool:
    """It has its verdict if all its results were written; otherwise it may be attempted again.

    False if its runner came back, or somebody else recovered it first.
    """
    pending = [artifact for artifact in run.results if artifact.state == "pending"]
    written = bool(pending) and all([await _is_written(storage, artifact) for artifact in pending])
    async with storage.ledger.transaction() as connection:
        if not await runs.hold(connection, run, recovering=True):
            return False
        if written and any(artifact.kind == "output" for artifact in pending):
            await runs.end(connection, run, "succeeded")
        elif written and run.report:  # Only a run that its rules failed leaves just these rows.
            await runs.end(connection, run, "failed", "rules", run.report.findings[0])
        else:
            cause = run.message or f"its runner on {run.host} went silent"
            message = f"no result was written: {cause}"
            await runs.end(connection, run, "failed", "abandoned", message)
    return True


async def recovered(storage: Storage, run: RuleRun) -> RuleRun:
    """The run as it stands once nothing is left for a dead runner to decide."""
    if run.abandoned or run.state == "commit_unknown":
        await recover(storage, run)
        return await _again(storage, run)
    return run


async def cancel(storage: Storage, run: RuleRun) -> RuleRun:
    """A live runner, on whichever host, learns of it with its next heartbeat."""
    await runs.request_cancel(storage.ledger, run)
    await runs.close_for_good(storage.ledger, run)
    return await recovered(storage, await _again(storage, run))


async def disown(storage: Storage, run: RuleRun) -> RuleRun:
    """Recover a run whose runner is known to be gone, without waiting out its lease."""
    await runs.beat(
        storage.ledger,
        run,
        runs.Vitals(run.phase, run.pid, None, run.peak_rss, run.memory_limit),
        0,
    )
    return await recovered(storage, await _again(storage, run))


async def _again(storage: Storage, run: RuleRun) -> RuleRun:
    return await runs.read(storage.ledger, storage.config.scope, run.id) or run


async def _is_written(storage: Storage, artifact: Artifact) -> bool:
    store = storage.store_of(artifact.medium)
    if store is None:
        raise StoreTrouble(f"its result is in {artifact.location}, which this config does not name")
    return await store.digest_of(artifact.key) == artifact.digest
