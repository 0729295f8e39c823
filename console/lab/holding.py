"""Working on a slot under a lease that cannot end meanwhile."""

from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager

from console.base.errors import Refused
from console.lab import lease_files
from console.lab.acquiring import Claim, take_lease
from console.lab.batch_runners import live_runner
from console.lab.context import Lab
from console.lab.lease_files import Lease, read_lease
from console.lab.leases import refuse_under_a_run
from console.lab.registry import Registration, registered_as
from console.lab.settling import drain, same_lease
from probes.processes import own_id

_CLOSING_WAIT_SECONDS = 5.0


@contextmanager
def using(
    lab: Lab, lease: Lease, kind: str, *, run: str | None = None, alone: bool = False
) -> Iterator[None]:
    """Register this process under the lease, so that nobody settles it during the block.

    With `alone`, refuse if a run, labdeck's or a batch tool's, is on the slot.
    """
    entry = Registration(1, own_id(), kind, slot=lease.slot, lease=lease.id, run=run)
    if alone and (runner := live_runner(lease)):
        raise Refused(f"a batch runner (process {runner}) is alive on slot {lease.slot}")
    with ExitStack() as registered:
        with lab.pool.lock():
            if alone:
                refuse_under_a_run(lab, lease.slot)
            current = same_lease(lab.pool, lease)
            # In this order: a settle reads the revision first, and the registry without the lock.
            registered.enter_context(registered_as(lab.pool, entry))
            lease_files.amend(lab.pool, current)
        yield


@asynccontextmanager
async def holding(lab: Lab, slot: str, *, reason: str, repair: bool = True) -> AsyncIterator[Lease]:
    """The caller's own lease, else one just for the block. Refused while a run is on the slot."""
    held = read_lease(lab.pool, lab.pool.slot(slot).id)
    temporary = not (held and held.belongs_to(lab.owner))
    if held is None or temporary:
        held = await take_lease(lab, Claim(slot, reason, repair=repair, keeper=own_id()))
    try:
        with using(lab, held, "maintenance", alone=True):
            yield held
    finally:
        if temporary:
            await drain(lab, held, _CLOSING_WAIT_SECONDS)
