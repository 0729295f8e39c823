"""How a lease ends: it drains, and is removed only once its slot has been seen idle."""

import asyncio
import time
from contextlib import suppress
from typing import Literal

from console.base.errors import Refused
from console.lab import history, lease_files
from console.lab.actions import action
from console.lab.batch_runners import live_runner, quarantine_of
from console.lab.context import Lab
from console.lab.idle import SlotLook, SlotObserver
from console.lab.inspection import inspect_slot
from console.lab.lease_files import Cleanup, Lease, read_lease
from console.lab.pool import Pool, Role
from console.lab.registry import forget_own, forget_the_dead
from probes.records import Record

POLL_SECONDS = 0.4
_CAUSES = {
    "released": "",
    "expired": "its ttl ran out; ",
    "abandoned": "the process that kept it is gone; ",
}


class Settlement(Record):
    slot: str
    lease: str
    ended: bool
    obstacles: tuple[str, ...] = ()
    down: bool = False
    """The lease ended with a server down, so the slot is down and not free."""


class Settlements(Record):
    settlements: tuple[Settlement, ...]


def same_lease(pool: Pool, lease: Lease) -> Lease:
    """The lease as it is now. Refused if it has ended or changed hands."""
    current = read_lease(pool, lease.slot)
    if current is None or current.id != lease.id:
        raise Refused(f"lease {lease.id} no longer holds slot {lease.slot}")
    return current


async def settle(
    lab: Lab, lease: Lease, observer: SlotObserver | None = None, *, clearing: str | None = None
) -> Settlement:
    """End this very lease if it is draining and nobody uses its slot.

    `clearing` is the reason for lifting a quarantine, which nothing else ends.
    """
    pool = lab.pool
    current = read_lease(pool, lease.slot)
    if current is None or current.id != lease.id:
        return _already_gone(pool, lease)
    if obstacle := _reason_to_stay(current, clearing):
        return Settlement(lease.slot, lease.id, ended=False, obstacles=(obstacle,))
    inspection = await inspect_slot(lab, pool.slot(lease.slot), observer)
    if not inspection.vacant:
        return Settlement(lease.slot, lease.id, ended=False, obstacles=inspection.obstacles)
    with pool.lock():
        latest = read_lease(pool, lease.slot)
        if latest is None or latest.id != lease.id:
            return _already_gone(pool, lease)
        ending = latest.ending()
        if latest != current or not (ending or clearing):
            changed = ("the lease was used or renewed during the check",)
            return Settlement(lease.slot, lease.id, ended=False, obstacles=changed)
        lease_files.amend(pool, latest, released=True, ended=_cleanup(inspection.look))
        lease_files.remove(pool, latest)
        forget_own(pool, latest.id)
        seen = "seen idle" if inspection.idle else inspection.summary
        if ending and not clearing:
            history.record(lab, ending, f"{_CAUSES[ending]}{seen}", lease=latest)
        else:
            history.record(lab, "cleared", f"{clearing}; {seen}", lease=latest)
    forget_the_dead(pool)
    return Settlement(lease.slot, lease.id, ended=True, down=not inspection.idle)


async def drain(
    lab: Lab, lease: Lease, wait_seconds: float, observer: SlotObserver | None = None
) -> Settlement:
    """Mark the lease released, and settle it for up to `wait_seconds`."""
    with lab.pool.lock():
        current = read_lease(lab.pool, lease.slot)
        if current and current.id == lease.id and not current.note.released:
            lease_files.amend(lab.pool, current, released=True)
    give_up = time.monotonic() + wait_seconds
    told: str | None = None
    while not (settlement := await settle(lab, lease, observer)).ended:
        if time.monotonic() >= give_up or not _still_draining(lab.pool, lease):
            break
        # Ages change at every look; what precedes the bracket names the obstacle.
        if told != (names := "; ".join(it.partition(" (")[0] for it in settlement.obstacles)):
            told = names
            lab.progress(f"slot {lease.slot} waits for: {'; '.join(settlement.obstacles)}")
        await asyncio.sleep(POLL_SECONDS)
    return settlement


@action
async def settle_all(lab: Lab, *, slot: str | None = None) -> Settlements:
    """Try once to end each lease that was released, has expired or was abandoned."""

    async def unless_taken_away(lease: Lease) -> Settlement | None:
        with suppress(Refused):
            return await settle(lab, lease)
        return None

    leases = (read_lease(lab.pool, it.id) for it in lab.pool.slots if slot in (None, it.id))
    draining = [lease for lease in leases if lease and lease.ending()]
    return Settlements(tuple(filter(None, await asyncio.gather(*map(unless_taken_away, draining)))))


def _reason_to_stay(lease: Lease, clearing: str | None) -> str | None:
    if not clearing:
        if quarantine := quarantine_of(lease):
            return f"it is quarantined ({quarantine})"
        if not lease.ending():
            return "the lease was renewed"
    # Before any look: a batch runner would take labdeck's connection for a user.
    if runner := live_runner(lease):
        return f"a batch runner (process {runner}) is alive on it"
    return None


def _still_draining(pool: Pool, lease: Lease) -> bool:
    with suppress(Refused):
        current = same_lease(pool, lease)
        return current.ending() is not None and not quarantine_of(current)
    return True  # It has just gone, and one more settle says how.


def _already_gone(pool: Pool, lease: Lease) -> Settlement:
    note = lease_files.read_note(pool, lease.id)
    if note and note.ended:
        return Settlement(
            lease.slot, lease.id, ended=True, down="down" in note.ended.servers.values()
        )
    raise Refused(
        f"lease {lease.id} on slot {lease.slot} was taken over, or removed without an idle check"
    )


def _cleanup(look: SlotLook) -> Cleanup:
    servers: dict[Role, Literal["idle", "down"]] = {
        server.role: "idle" if server.state == "idle" else "down" for server in look.servers
    }
    return Cleanup(look.observed_ns, servers)
