"""How a lease ends: it drains, and is removed only once its slot has been seen idle."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from console.base.errors import Refused
from console.base.waiting import Tries
from console.lab import history
from console.lab.actions.registry import action
from console.lab.context import Lab
from console.lab.leases import store
from console.lab.leases.drift import note_end
from console.lab.leases.store import Cleanup, Lease, read_lease, same_lease
from console.lab.pool import Pool, Role
from console.lab.slots.idle import PairCheck
from console.lab.slots.registry import forget_own, forget_the_dead
from console.lab.slots.vacancy import (
    MAX_NAMED_OBSTACLES,
    Obstacle,
    check_slot,
    job_at_work,
    slot_users,
)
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
    subjects: tuple[str, ...] = ()
    """Each obstacle without its details."""


async def settle(
    lab: Lab, lease: Lease, *, clearing: str | None = None, is_noted: bool = False
) -> Settlement:
    """End this very lease if it is draining and nobody uses its slot.

    `clearing` is the reason for lifting a quarantine, which nothing else ends. `is_noted` says
    that the holder has only just taken the slot's fingerprint.
    """
    pool = lab.pool
    current = read_lease(pool, lease.slot)
    if current is None or current.id != lease.id:
        return _already_gone(pool, lease)
    if obstacle := _reason_to_stay(current, clearing):
        return _staying(lease, [Obstacle(obstacle)])
    if job_at_work(pool, lease.slot) and (users := list(slot_users(pool, pool.slot(lease.slot)))):
        return _staying(lease, users[:MAX_NAMED_OBSTACLES])
    checked = await check_slot(lab, pool.slot(lease.slot))
    if not checked.vacant:
        return _staying(lease, checked.obstacles)
    if not is_noted:
        await note_end(pool, current)
    with pool.lock():
        ending = current.ending()
        try:
            if not ((ending or clearing) and store.end(pool, current, _cleanup(checked.pair))):
                return _staying(lease, [Obstacle("the lease was used or renewed during the check")])
        except Refused:
            return _already_gone(pool, lease)
        forget_own(pool, lease.id)
        seen = "seen idle" if checked.idle else checked.summary
        if ending and not clearing:
            history.record(lab, ending, f"{_CAUSES[ending]}{seen}", lease=current)
        else:
            history.record(lab, "cleared", f"{clearing}; {seen}", lease=current)
    forget_the_dead(pool)
    return Settlement(lease.slot, lease.id, ended=True, down=not checked.idle)


async def drain(
    lab: Lab, lease: Lease, wait_seconds: float, *, is_noted: bool = False
) -> Settlement:
    """Mark the lease released, and settle it for up to `wait_seconds`."""
    store.mark_released(lab.pool, lease)
    tries = Tries(wait_seconds, every=POLL_SECONDS)
    told: tuple[str, ...] = ()
    async for _ in tries:
        settlement, is_noted = await settle(lab, lease, is_noted=is_noted), False
        if settlement.ended or tries.is_last or not _still_draining(lab.pool, lease):
            break
        if told != settlement.subjects:  # The details hold ages, which change at every look.
            told = settlement.subjects
            lab.progress(f"slot {lease.slot} waits for: {'; '.join(settlement.obstacles)}")
    return settlement


@action
async def settle_all(lab: Lab, *, slot: str | None = None) -> list[Settlement]:
    """Try once to end each lease that was released, has expired or was abandoned."""

    async def unless_taken_away(lease: Lease) -> Settlement | None:
        with suppress(Refused):
            return await settle(lab, lease)
        return None

    leases = (read_lease(lab.pool, it.id) for it in lab.pool.slots if slot in (None, it.id))
    draining = [lease for lease in leases if lease and lease.ending()]
    return list(filter(None, await asyncio.gather(*map(unless_taken_away, draining))))


def _staying(lease: Lease, obstacles: Sequence[Obstacle]) -> Settlement:
    subjects = tuple(it.subject for it in obstacles)
    return Settlement(lease.slot, lease.id, False, tuple(map(str, obstacles)), subjects=subjects)


def _reason_to_stay(lease: Lease, clearing: str | None) -> str | None:
    if not clearing:
        if quarantine := lease.quarantine():
            return f"it is quarantined ({quarantine})"
        if not lease.ending():
            return "the lease was renewed"
    # Before any look: a batch runner would take labdeck's connection for a user.
    if runner := lease.live_runner():
        return f"a batch runner (process {runner}) is alive on it"
    return None


def _still_draining(pool: Pool, lease: Lease) -> bool:
    with suppress(Refused):
        current = same_lease(pool, lease)
        return current.ending() is not None and not current.quarantine()
    return True  # It has just gone, and one more settle says how.


def _already_gone(pool: Pool, lease: Lease) -> Settlement:
    note = store.read_note(pool, lease.id)
    if note and note.ended:
        return Settlement(
            lease.slot, lease.id, ended=True, down="down" in note.ended.servers.values()
        )
    raise Refused(
        f"lease {lease.id} on slot {lease.slot} was taken over, or removed without an idle check"
    )


def _cleanup(check: PairCheck) -> Cleanup:
    servers: dict[Role, Literal["idle", "down"]] = {
        server.role: "idle" if server.state == "idle" else "down" for server in check.servers
    }
    return Cleanup(check.observed_ns, servers)
