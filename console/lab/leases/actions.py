"""What an operator does with leases."""

from pathlib import Path

from msgspec.structs import replace

from console.base.errors import BadInput, Refused
from console.base.redaction import SECRETS
from console.base.text import format_duration
from console.batch.tokens import read_token_file, write_token_file
from console.lab import history
from console.lab.actions.registry import action
from console.lab.context import Lab
from console.lab.leases import store
from console.lab.leases.acquiring import Claim, held_by, take_lease, way_back_to
from console.lab.leases.drift import Drift, last_drift
from console.lab.leases.holding import refuse_under_a_run, refuse_under_a_runner
from console.lab.leases.settling import Settlement, drain, settle
from console.lab.leases.store import Lease, read_lease, same_lease
from console.lab.slots.registry import Registry
from probes.records import Record

DEFAULT_RELEASE_WAIT_SECONDS = 180.0
MAX_REASON_LENGTH = 500


class Grant(Record):
    slot: str
    lease: str
    owner: str
    expires_ns: int | None
    drift: Drift | None = None
    """Given by `acquire`, where the slot is not as it should be."""


@action
async def acquire(
    lab: Lab,
    *,
    slot: str | None = None,
    reason: str = "",
    ttl_seconds: float | None = None,
    wait_seconds: float = 0.0,
    token_file: Path | None = None,
    repair: bool = False,
) -> Grant:
    if repair and slot is None:
        raise BadInput("name the slot to repair")
    _check_new_token_file(token_file)
    claim = Claim(slot, checked_reason(reason), _checked_ttl(ttl_seconds), repair)
    lease = await take_lease(lab, claim, wait_seconds)
    if token_file:
        try:
            write_token_file(token_file, lease.slot, lease.file)
        except OSError:
            store.give_back(lab.pool, lease)
            history.record(lab, "released", "its token file could not be written", lease=lease)
            raise
    drift = last_drift(lab.pool, lease.slot)
    if not (drift and drift.changes):
        return _grant(lease)
    is_current = (drift.at_ns or 0) >= lease.file.created_ns
    return replace(_grant(lease), drift=replace(drift, live=is_current))


@action
async def renew(
    lab: Lab,
    *,
    slot: str,
    ttl_seconds: float | None = None,
    token_file: Path | None = None,
    lease: str | None = None,
) -> Grant:
    """Start the ttl again, and take back a lease that is draining."""
    with lab.pool.lock():
        held = own_lease(lab, slot, token_file, lease)
        ttl = _checked_ttl(ttl_seconds) or held.note.ttl_seconds
        if ttl and not held.note.ours:
            raise Refused(f"lease {held.id} is a batch tool's, and those never expire")
        held = store.renew(lab.pool, held, ttl)
        history.record(lab, "renewed", f"for {format_duration(ttl)}" if ttl else "", lease=held)
    return _grant(held)


@action
async def release(
    lab: Lab,
    *,
    slot: str,
    token_file: Path | None = None,
    lease: str | None = None,
    reason: str = "",
    wait_seconds: float = DEFAULT_RELEASE_WAIT_SECONDS,
) -> Settlement:
    """End a lease once its slot is idle. Someone else's takes its id and a reason."""
    target = named_lease(lab, slot, lease) if lease and not token_file else None
    target = target or own_lease(lab, slot, token_file, lease)
    forced = not token_file and not target.belongs_to(lab.owner)
    reason = checked_reason(reason, needed_for="releasing someone else's lease" if forced else None)
    if quarantine := target.quarantine():
        raise Refused(f"slot {slot} is quarantined ({quarantine}); `labdeck clear` lifts that")
    refuse_under_a_runner(target)
    if forced:
        history.record(lab, "release forced", reason, lease=target)
    settlement = await drain(lab, target, wait_seconds)
    if not settlement.ended:
        obstacles = "".join(f"\n  {obstacle}" for obstacle in settlement.obstacles)
        if not same_lease(lab.pool, target).ending():
            raise Refused(f"slot {slot} was not released: its holder renewed the lease")
        history.record(lab, "draining", "; ".join(settlement.obstacles), lease=target)
        raise Refused(
            f"slot {slot} is not idle, so it stays draining. In the way:{obstacles}\n"
            f"Release again when these are gone, or take it back with `labdeck renew {slot}`."
        )
    return settlement


@action
async def takeover(
    lab: Lab, *, slot: str, lease: str, reason: str, token_file: Path | None = None
) -> Grant:
    """Move a lease to the caller without freeing the slot. The old token stops working."""
    reason = checked_reason(reason, needed_for="a takeover")
    _check_new_token_file(token_file)
    target = named_lease(lab, slot, lease)
    refuse_under_a_runner(target)
    with lab.pool.lock():
        refuse_under_a_run(lab, slot)
        for entry in Registry(lab.pool).live(slot):
            if entry.kind == "maintenance":
                raise Refused(f"process {entry.process.pid} is working on slot {slot}'s servers")
        successor = store.hand_over(lab.pool, target, lab.owner, reason)
        history.record(lab, "taken over", f"{reason}; now lease {successor.id}", lease=target)
    if token_file:
        write_token_file(token_file, successor.slot, successor.file)
    return _grant(successor)


@action
async def clear(lab: Lab, *, slot: str, reason: str, lease: str | None = None) -> Settlement:
    """Lift a quarantine and end its lease, once the slot is seen idle."""
    reason = checked_reason(reason, needed_for="clearing a quarantine")
    target = named_lease(lab, slot, lease)
    if not target.quarantine():
        raise Refused(f"{held_by(target)}, and is not quarantined")
    settlement = await settle(lab, target, clearing=reason)
    if not settlement.ended:
        raise Refused(f"slot {slot} stays quarantined: {'; '.join(settlement.obstacles)}")
    return settlement


def named_lease(lab: Lab, slot: str, identity: str | None) -> Lease:
    """The slot's lease, which must be the one that the caller named, if they named one."""
    lease = read_lease(lab.pool, lab.pool.slot(slot).id)
    if lease is None:
        raise Refused(f"slot {slot} is not leased")
    if identity not in (None, lease.id):
        raise Refused(f"that lease does not hold the slot: {held_by(lease)}")
    return lease


def own_lease(
    lab: Lab, slot: str, token_file: Path | None = None, identity: str | None = None
) -> Lease:
    """The slot's lease, if the caller has its token: in a file, or kept under their name."""
    if token_file:
        named_lease(lab, slot, identity)
        return named_lease(lab, slot, read_token_file(token_file))
    lease = named_lease(lab, slot, identity)
    if not lease.belongs_to(lab.owner):
        way = f"use `release` or `takeover` with --lease {lease.id}"
        if lease.note.run and not lease.ending():
            way = f"use `labdeck stop {lease.note.run}` with"
        elif not lease.note.ours:
            way = f"pass the batch tool's --token-file, or {way}"
        raise Refused(
            f"{held_by(lease)}.{way_back_to(lab, lease)} {lab.owner} has no token for it: "
            f"{way} --reason ..."
        )
    return lease


def _grant(lease: Lease) -> Grant:
    return Grant(lease.slot, lease.id, lease.owner, lease.note.expires_ns)


def checked_reason(reason: str, needed_for: str | None = None) -> str:
    if needed_for and not reason.strip():
        raise BadInput(f"{needed_for} needs a reason")
    if len(reason) > MAX_REASON_LENGTH:
        raise BadInput(f"a reason is at most {MAX_REASON_LENGTH} characters")
    return SECRETS.text(reason.strip())


def _checked_ttl(ttl_seconds: float | None) -> float | None:
    if ttl_seconds is not None and ttl_seconds <= 0:
        raise BadInput("a ttl must be longer than zero; give none for a lease that never expires")
    return ttl_seconds


def _check_new_token_file(path: Path | None) -> None:
    if path and path.exists():
        raise BadInput(f"{path}: a token file is never overwritten; name a new one")
    if path and not path.parent.is_dir():
        raise BadInput(f"{path}: its folder does not exist")
