"""Ending runs that their runner cannot: abandoned ones, unknown commits, and cancellations."""

from console.rules.ledger import runs
from console.rules.ledger.records import Artifact, RuleRun
from console.rules.site import Site
from console.rules.stores.base import StoreTrouble


async def settle(site: Site, run: RuleRun) -> bool:
    """It succeeded if all its results were written; otherwise it may be attempted again.

    False if its runner came back, or somebody else settled it first.
    """
    pending = [artifact for artifact in run.results if artifact.state == "pending"]
    written = bool(pending) and all([await _is_written(site, artifact) for artifact in pending])
    async with site.ledger.transaction() as connection:
        if not await runs.hold(connection, run, settling=True):
            return False
        if written:
            await runs.end(connection, run, "succeeded")
        else:
            cause = run.message or f"its runner on {run.host} went silent"
            message = f"no result was written: {cause}"
            await runs.end(connection, run, "failed", "abandoned", message)
    return True


async def settled(site: Site, run: RuleRun) -> RuleRun:
    """The run as it stands once nothing is left for a dead runner to decide."""
    if run.abandoned or run.state == "commit_unknown":
        await settle(site, run)
        return await _again(site, run)
    return run


async def cancel(site: Site, run: RuleRun) -> RuleRun:
    """A live runner, on whichever host, learns of it with its next heartbeat."""
    await runs.request_cancel(site.ledger, run)
    await runs.close_for_good(site.ledger, run)
    return await settled(site, await _again(site, run))


async def disown(site: Site, run: RuleRun) -> RuleRun:
    """Settle a run whose runner is known to be gone, without waiting out its lease."""
    await runs.beat(
        site.ledger, run, runs.Vitals(run.phase, run.pid, None, run.peak_rss, run.memory_limit), 0
    )
    return await settled(site, await _again(site, run))


async def _again(site: Site, run: RuleRun) -> RuleRun:
    return await runs.read(site.ledger, site.config.scope, run.id) or run


async def _is_written(site: Site, artifact: Artifact) -> bool:
    store = site.store_of(artifact.medium)
    if store is None:
        raise StoreTrouble(f"its result is in {artifact.location}, which this config does not name")
    return await store.digest_of(artifact.key) == artifact.digest
