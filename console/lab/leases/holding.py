"""Working on a slot under a lease that cannot end meanwhile."""

from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager

from console.base.errors import Refused
from console.lab.context import Lab
from console.lab.leases import store
from console.lab.leases.acquiring import Claim, take_lease
from console.lab.leases.settling import drain
from console.lab.leases.store import Lease, read_lease, same_lease
from console.lab.slots.registry import ProcessKind, Registration, Registry, registered_as
from probes.host.processes import own_id

_CLOSING_WAIT_SECONDS = 5.0


@contextmanager
def using(
    lab: Lab, lease: Lease, kind: ProcessKind, *, run: str | None = None, alone: bool = False
) -> Iterator[None]:
    """Register this process under the lease, so that nobody settles it during the block.

    With `alone`, refuse if a run, labdeck's or a batch tool's, is on the slot.
    """
    entry = Registration(1, own_id(), kind, slot=lease.slot, lease=lease.id, run=run)
    if alone:
        refuse_under_a_runner(lease)
    with ExitStack() as registered:
        with lab.pool.lock():
            if alone:
                refuse_under_a_run(lab, lease.slot)
            same_lease(lab.pool, lease)
            # In this order: a settle reads the revision first, and the registry without the lock.
            registered.enter_context(registered_as(lab.pool, entry))
            store.mark_used(lab.pool, lease)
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


def refuse_under_a_run(lab: Lab, slot: str) -> None:
    for entry in Registry(lab.pool).live(slot):
        if entry.kind == "supervisor":
            raise Refused(
                f"run {entry.run} is using slot {slot}; `labdeck stop {entry.run}` ends it"
            )


def refuse_under_a_runner(lease: Lease) -> None:
    if runner := lease.live_runner():
        raise Refused(f"a batch runner (process {runner}) is alive on slot {lease.slot}")
