"""Making the ledger and the stores agree, and removing what has expired."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from console.lab.actions import action
from console.lab.context import Lab
from console.rules.ledger import artifacts, runs
from console.rules.ledger.records import Artifact
from console.rules.settling import settle
from console.rules.site import Site, open_site
from console.rules.stores.base import Store, StoreTrouble
from console.rules.workspace import remove_abandoned

BATCH = 100
MAX_TROUBLES = 3


class Reconciled(msgspec.Struct):
    settled: int = 0
    """Runs that were abandoned, or whose commit was unknown."""
    checked: int = 0
    """Ready artifacts that are still in their store."""
    lost: int = 0
    """Ready artifacts that are not."""
    removed: int = 0
    """Artifacts that had expired or failed."""
    orphans: int = 0
    """Objects and tables that no row answered for."""
    samples: int = 0
    workspaces: int = 0
    troubles: list[str] = msgspec.field(default_factory=list)
    """Why some things were left as they were."""


class _GivingUp(Exception):
    """A store that keeps failing is not asked about everything that it holds."""


@action
async def reconcile(lab: Lab) -> Reconciled:
    async with open_site(lab) as site:
        return await Reconciler(site).run()


async def tidy(site: Site) -> Reconciled:
    """The routine pass of services and finished flows. It skips what was checked lately."""
    return await Reconciler(site, fresh_seconds=3600).run()


class Reconciler:
    """One pass, in batches. Any number may run at once, beside any number of runners."""

    def __init__(self, site: Site, batch: int = BATCH, fresh_seconds: float = 0) -> None:
        self.site = site
        self.batch = batch
        self.fresh_seconds = fresh_seconds
        self.done = Reconciled()
        self._failures = 0

    async def run(self) -> Reconciled:
        site = self.site
        self.done.workspaces = remove_abandoned(site.config.work)
        while forgotten := await runs.forget_samples(site.ledger, site.config.scope, self.batch):
            self.done.samples += forgotten
        for part in (self._settle_runs, self._check_artifacts, self._remove_orphans):
            self._failures = 0
            with suppress(_GivingUp):
                await part()
        return self.done

    async def _settle_runs(self) -> None:
        ledger, scope, after = self.site.ledger, self.site.config.scope, 0
        while batch := await runs.unattended(ledger, scope, after, self.batch):
            for run in batch:
                with self._noting_trouble():
                    self.done.settled += await settle(self.site, run)
            after = batch[-1].number

    async def _check_artifacts(self) -> None:
        ledger, scope = self.site.ledger, self.site.config.scope
        (began,) = await ledger.values(
            "SELECT now() - make_interval(secs => $1)", self.fresh_seconds
        )
        grace = self.site.settings.grace_seconds
        while batch := await artifacts.claim_due(ledger, scope, began, grace, self.batch):
            gone = []
            try:
                for artifact in batch:
                    with self._noting_trouble():
                        if await self._is_gone(artifact):
                            gone.append(artifact)
            finally:
                await artifacts.release(ledger, batch, gone)

    async def _is_gone(self, artifact: Artifact) -> bool:
        store = self.site.store_of(artifact.medium)
        if store is None:
            return False
        if artifact.state != "ready":
            # If it is in another host's store, it is an orphan there from now on.
            await store.remove(artifact.key)
            self.done.removed += 1
            return True
        if store.location != artifact.location:
            return False
        if await store.holds(artifact.key):
            self.done.checked += 1
            return False
        self.done.lost += 1
        return True

    async def _remove_orphans(self) -> None:
        for store in filter(None, (self.site.objects, self.site.staging)):
            with self._noting_trouble():
                await self._sweep(store)

    async def _sweep(self, store: Store) -> None:
        async for keys in store.keys(self.site.settings.grace_seconds, self.batch):
            ours = list(filter(self.site.made_key, keys))
            for key in await artifacts.unaccounted(self.site.ledger, ours):
                await store.remove(key)
                self.done.orphans += 1

    @contextmanager
    def _noting_trouble(self) -> Iterator[None]:
        try:
            yield
        except StoreTrouble as trouble:
            if str(trouble) not in self.done.troubles:
                self.done.troubles.append(str(trouble))
            self._failures += 1
            if self._failures >= MAX_TROUBLES:
                raise _GivingUp from trouble
