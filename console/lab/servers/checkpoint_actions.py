"""What an operator does with checkpoints, and asking how a slot has drifted."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from console.base.errors import BadInput, Refused
from console.base.text import counted, format_bytes
from console.lab import history
from console.lab.actions.registry import action, query
from console.lab.context import Lab
from console.lab.leases.drift import Drift, drift_of, last_drift, note_removed, turn_to_read
from console.lab.leases.holding import holding
from console.lab.leases.store import Lease, read_lease
from console.lab.pool import ROLES, Slot
from console.lab.servers import resetting
from console.lab.servers.lifecycle import known_server, turn_on
from console.lab.servers.resetting import Reset
from console.lab.slots.checkpoints import BASELINE, Checkpoint, Checkpoints
from console.lab.slots.fingerprint import take_fingerprint
from console.lab.slots.registry import Registry
from console.lab.slots.swap import is_swapping
from console.lab.slots.vacancy import check_slot
from probes.records import Record


class CheckpointList(Record):
    slot: str
    checkpoints: tuple[Checkpoint, ...]
    """Oldest first."""


class Saved(Record):
    slot: str
    name: str

    def __str__(self) -> str:
        return f"Slot {self.slot} is saved as {self.name}."


class Removed(Record):
    slot: str
    names: tuple[str, ...]
    bytes: int

    def __str__(self) -> str:
        what = f": {', '.join(self.names)} ({format_bytes(self.bytes)})" if self.names else ""
        return f"Removed {counted(len(self.names), 'checkpoint')} of slot {self.slot}{what}."


@action
async def save_checkpoint(lab: Lab, *, slot: str, name: str | None = None) -> Saved:
    """With no name: the baseline if there is none, else one with the date."""
    target = lab.pool.slot(slot)
    store = Checkpoints(lab.pool, target)
    if name is not None:
        store.check_new(name)
    if name in (None, BASELINE) and BASELINE not in store.names() and not _is_held(lab, target):
        raise Refused(
            f"only a slot's holder saves its baseline: `labdeck acquire {slot}`, "
            "see that it is as it should be, and save it then"
        )
    async with _restarting(lab, target, "saving a checkpoint") as lease:
        return Saved(slot, await resetting.save_checkpoint(lab, lease, name))


@action
async def reset(lab: Lab, *, slot: str, to: str = BASELINE) -> Reset:
    target = lab.pool.slot(slot)
    if not is_swapping(lab.pool, target):
        Checkpoints(lab.pool, target).resolved(to)
    async with _restarting(lab, target, "a reset") as lease:
        return await resetting.reset_to(lab, lease, to)


@action
async def remove_checkpoints(
    lab: Lab, *, slot: str, names: tuple[str, ...] = (), automatic: bool = False
) -> Removed:
    """`automatic` takes all that resets have kept, the undo among them."""
    target = lab.pool.slot(slot)
    store = Checkpoints(lab.pool, target)
    if not (names or automatic):
        raise BadInput("name the checkpoints to remove, or give --automatic")
    async with holding(lab, slot, reason="removing checkpoints") as lease, turn_on(lab, target):
        named = set(map(store.resolved, names))
        chosen = [
            it for it in store.listed() if it.name in named or (automatic and it.kind != "saved")
        ]
        for checkpoint in chosen:
            await asyncio.to_thread(store.remove, checkpoint.name)
            history.record(lab, "checkpoint removed", checkpoint.name, lease=lease)
        if BASELINE in named:
            note_removed(lab.pool, slot)
    return Removed(slot, tuple(it.name for it in chosen), sum(it.bytes for it in chosen))


@query
async def list_checkpoints(lab: Lab, *, slot: str) -> CheckpointList:
    store = Checkpoints(lab.pool, lab.pool.slot(slot))
    return CheckpointList(slot, tuple(await asyncio.to_thread(store.listed)))


@query
async def drift(lab: Lab, *, slot: str) -> Drift:
    """Read now; or, where a job could see the connection, as last read."""
    pool, target = lab.pool, lab.pool.slot(slot)
    async with turn_to_read(pool, slot):
        lease = read_lease(pool, slot)
        is_anothers = lease and (not lease.belongs_to(lab.owner) or lease.live_runner())
        if not (is_anothers or Registry(pool).live(slot)):
            return replace(drift_of(pool, target, lease, await take_fingerprint(target)), live=True)
    return await known_drift(lab, slot=slot)


@query
async def known_drift(lab: Lab, *, slot: str) -> Drift:
    """As last read. It does not connect."""
    has_baseline = BASELINE in Checkpoints(lab.pool, lab.pool.slot(slot)).names()
    return last_drift(lab.pool, slot) or Drift(slot, (), None, has_baseline)


def _is_held(lab: Lab, slot: Slot) -> bool:
    lease = read_lease(lab.pool, slot.id)
    return lease is not None and lease.belongs_to(lab.owner)


@asynccontextmanager
async def _restarting(lab: Lab, slot: Slot, reason: str) -> AsyncIterator[Lease]:
    """Only a holder may cut sessions. An impostor is refused first, so that it leaves no lease."""
    if read_lease(lab.pool, slot.id) is None:
        for role in ROLES:
            await known_server(lab, slot, role)
        checked = await check_slot(lab, slot)
        if checked.processes or any(it.state == "busy" for it in checked.pair.servers):
            raise Refused(
                f"slot {slot.id} is in use without a lease: {checked.summary}. "
                f"To go on all the same, first `labdeck acquire {slot.id} --repair`"
            )
    async with holding(lab, slot.id, reason=reason) as lease:
        yield lease
