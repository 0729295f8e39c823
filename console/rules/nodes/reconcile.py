"""Making the ledger and the stores agree, and removing what has expired."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from console.base.drafts import remove_abandoned
from console.lab.actions.registry import action
from console.lab.context import Lab
from console.rules.ledger import artifacts, runs
from console.rules.ledger.records import Artifact
from console.rules.nodes.recovery import recover
from console.rules.storage import Storage, is_artifact_key, open_storage
from console.rules.stores.base import Store, StoreTrouble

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
    async with open_storage(lab) as storage:
        return await Reconciler(storage).run()


async def tidy(storage: Storage) -> Reconciled:
    """The routine pass of services and finished flows. It skips what was checked lately."""
    return await Reconciler(storage, fresh_seconds=3600).run()


class Reconciler:
    """One pass, in batches. Any number may run at once, beside any number of runners."""

    def __init__(self, storage: Storage, batch: int = BATCH, fresh_seconds: float = 0) -> None:
        self.storage = storage
        self.batch = batch
        self.fresh_seconds = fresh_seconds
        self.done = Reconciled()
        self._failures = 0

    async def run(self) -> Reconciled:
        storage = self.storage
        self.done.workspaces = remove_abandoned(storage.config.work)
        while forgotten := await runs.forget_samples(
            storage.ledger, storage.config.scope, self.batch
        ):
            self.done.samples += forgotten
        for part in (self._recover_runs, self._check_artifacts, self._remove_orphans):
            self._failures = 0
            with suppress(_GivingUp):
                await part()
        return self.done

    async def _recover_runs(self) -> None:
        ledger, scope, after = self.storage.ledger, self.storage.config.scope, 0
        while batch := await runs.unattended(ledger, scope, after, self.batch):
            for run in batch:
                with self._noting_trouble():
                    self.done.settled += await recover(self.storage, run)
            after = batch[-1].number

    async def _check_artifacts(self) -> None:
        ledger, scope = self.storage.ledger, self.storage.config.scope
        (began,) = await ledger.values(
            "SELECT now() - make_interval(secs => $1)", self.fresh_seconds
        )
        grace = self.storage.settings.grace_seconds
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
        store = self.storage.store_of(artifact.medium)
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
        for store in filter(None, (self.storage.objects, self.storage.staging)):
            with self._noting_trouble():
                await self._sweep(store)

    async def _sweep(self, store: Store) -> None:
        storage = self.storage
        async for keys in store.keys(storage.settings.grace_seconds, self.batch):
            made = list(filter(is_artifact_key, keys))
            for key in await artifacts.unaccounted(storage.ledger, storage.ledger_id, made):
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
