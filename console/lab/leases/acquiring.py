"""How a lease begins: in turn, on a slot seen idle both before and after it is taken."""

from collections.abc import Sequence
from contextlib import nullcontext

from console.base.errors import BadInput, LabError, Refused, Unknown
from console.base.text import format_duration
from console.base.waiting import Tries
from console.lab import history, people
from console.lab.context import Lab
from console.lab.leases import queue, store
from console.lab.leases.drift import note_start
from console.lab.leases.settling import POLL_SECONDS, settle_all
from console.lab.leases.store import Lease, LeaseNote, budget_left, read_lease
from console.lab.pool import Slot
from console.lab.slots.vacancy import SlotCheck, check_slot
from probes.host.processes import own_id
from probes.records import ProcessId, Record

_BACK_OF_THE_QUEUE_SECONDS = 1.5


class Claim(Record):
    slot: str | None = None
    """None takes any free slot."""
    reason: str = ""
    ttl_seconds: float | None = None
    repair: bool = False
    """Take the slot even if it is down, dirty or unknown."""
    run: str | None = None
    keeper: ProcessId | None = None


async def take_lease(lab: Lab, claim: Claim, wait_seconds: float = 0.0) -> Lease:
    """Raises Refused, or Unknown where a slot could not be observed."""
    pool = lab.pool
    slots = pool.slots if claim.slot is None else (pool.slot(claim.slot),)
    if not slots:
        raise BadInput("this pool has no slots")
    tries, told = Tries(wait_seconds, every=POLL_SECONDS), False
    in_queue = queue.waiting(pool, lab.owner, claim.slot, claim.reason, wait_seconds)
    with in_queue if wait_seconds else nullcontext() as ticket:
        async for _ in tries:
            # Only those at the front look at the servers, however long the queue is.
            if told and not (tries.is_last or claim.repair) and _all_spoken_for(lab, slots, ticket):
                tries.every = _BACK_OF_THE_QUEUE_SECONDS
                continue
            tries.every = POLL_SECONDS
            try:
                return await _take_one(lab, claim, slots, ticket)
            except (Refused, Unknown) as error:
                refusal = error
            if not (told or tries.is_last):
                told = True
                lab.progress(f"queued for up to {format_duration(wait_seconds)}: {refusal}")
    raise refusal


def _all_spoken_for(lab: Lab, slots: Sequence[Slot], ticket: queue.Ticket | None) -> bool:
    promised = queue.spoken_for(lab.pool, ticket, [slot.id for slot in lab.pool.slots])
    return all(slot.id in promised for slot in slots)


def held_by(lease: Lease) -> str:
    state = "quarantined" if lease.quarantine() else "draining" if lease.ending() else "held"
    reason = f": {lease.note.reason}" if lease.note.reason else ""
    return f"slot {lease.slot} is {state} under {lease.owner}'s lease {lease.id}{reason}"


def way_back_to(lab: Lab, lease: Lease) -> str:
    is_a_persons = lease.note.ours and not lease.note.keeper
    return people.way_back(lease.owner, lab.owner) if is_a_persons else ""


async def _take_one(
    lab: Lab, claim: Claim, slots: Sequence[Slot], ticket: queue.Ticket | None
) -> Lease:
    settled = await settle_all(lab, slot=claim.slot)
    waits_for = {
        it.slot: f", waiting for {'; '.join(it.obstacles)}" for it in settled if not it.ended
    }
    refusals: list[LabError] = []
    idle_so_far: list[str] = []
    for slot in slots:
        try:
            if lease := read_lease(lab.pool, slot.id):
                hint = way_back_to(lab, lease)
                why = waits_for.get(slot.id, "")
                if why and (quarantine := lease.quarantine()):
                    why = f" ({quarantine})"
                raise Refused(held_by(lease) + why + (hint and f".{hint}"))
            return await _take(lab, claim, slot, ticket, idle_so_far)
        except (Refused, Unknown) as refusal:
            refusals.append(refusal)
    kind = Unknown if all(isinstance(refusal, Unknown) for refusal in refusals) else Refused
    raise kind("\n".join(dict.fromkeys(map(str, refusals))))


async def _take(
    lab: Lab, claim: Claim, slot: Slot, ticket: queue.Ticket | None, idle_so_far: list[str]
) -> Lease:
    pool = lab.pool
    before = await check_slot(lab, slot)
    with pool.lock():
        if other := read_lease(pool, slot.id):
            raise Refused(held_by(other))
        if before.idle:
            idle_so_far.append(slot.id)
        elif not claim.repair:
            raise _not_idle(before)
        _check_turn(lab, slot, ticket, idle_so_far)
        # Until it is granted, the lease ends with this process, and no run borrows it.
        note = LeaseNote(1, reason=claim.reason, run=claim.run, keeper=own_id())
        lease = store.create(pool, slot.id, lab.owner, note)
    try:
        # A batch tool may have come and gone since the first look, and it never checks.
        if not claim.repair and not (after := await check_slot(lab, slot)).idle:
            raise _not_idle(after)
        if before.idle:
            await note_start(pool, lease)
        how = "for repair" if not before.idle else "after queueing" if ticket else ""
        with pool.lock():
            lease = store.grant(pool, lease, claim.keeper, claim.ttl_seconds)
            history.record(
                lab, "acquired", "; ".join(filter(None, (claim.reason, how))), lease=lease
            )
    except BaseException:
        store.give_back(pool, lease)
        raise
    return lease


def _check_turn(lab: Lab, slot: Slot, ticket: queue.Ticket | None, idle: Sequence[str]) -> None:
    pool = lab.pool
    promised = queue.spoken_for(pool, ticket, idle)
    if waiter := promised.get(slot.id):
        raise Refused(f"slot {slot.id} goes to {waiter.owner}, who is ahead in the queue")
    unleased = [it.id for it in pool.slots if it.id != slot.id and not read_lease(pool, it.id)]
    # Earlier waiters for other slots have first call on the budget too, but not before a repair,
    # which may be what they are waiting for.
    ahead = queue.spoken_for(pool, ticket, unleased) if slot.id in idle else {}
    if budget_left(pool) <= len(ahead):
        raise Refused(f"the pool's budget of {pool.max_parallel} leases at once is used up")


def _not_idle(checked: SlotCheck) -> LabError:
    states = {server.state for server in checked.pair.servers}
    slot = checked.pair.slot
    if checked.processes or "busy" in states:
        state, remedy = "dirty", f"`labdeck acquire {slot} --repair` takes it for cleaning"
    elif "unknown" in states:
        return Unknown(f"slot {slot} is unknown: {checked.summary}")
    else:
        state, remedy = "down", f"`labdeck servers start {slot}` starts it"
    return Refused(f"slot {slot} is {state}: {checked.summary}. {remedy}")
