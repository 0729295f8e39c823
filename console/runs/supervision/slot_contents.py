"""What is on a run's slots: a reset if one was asked for, and a fingerprint at each end."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from console.base.text import format_moment
from console.base.waiting import all_ended
from console.evidence.fingerprints import Moment, SavedFingerprint, file_name, read_saved
from console.lab.context import Lab
from console.lab.history import events_since
from console.lab.leases.drift import last_noted, note_now
from console.lab.leases.store import Lease, read_lease
from console.lab.servers.resetting import Reset, note_end_of_run, reset_to
from console.lab.slots.checkpoints import BASELINE, Checkpoints
from console.lab.slots.fingerprint import SETTINGS, changes_between
from console.runs.run import Run

REQUESTS_NAME = "server-requests.json"
_NAMED = 5
# Tables and accounts stay from lease to lease on purpose. These change what any job does.
_WORTH_A_FINDING = (*SETTINGS, "replication", "event", "plugin")


async def reset_slots(lab: Lab, leases: Sequence[Lease], run: str) -> dict[str, Reset]:
    for lease in leases:  # All or none.
        Checkpoints(lab.pool, lab.pool.slot(lease.slot)).resolved(BASELINE)
    resets = await all_ended(reset_to(lab, lease, BASELINE, run) for lease in leases)
    for reset in resets:
        lab.progress(str(reset))
    return {it.slot: it for it in resets}


async def read_at_start(run: Run, resets: Mapping[str, Reset]) -> None:
    async def read(lease: Lease) -> None:
        if reset := resets.get(lease.slot):
            run.log(str(reset))
        saved = await _read(run, lease, "start", reset.to if reset else None)
        telling = [it for it in saved.drift.changes if it.kind in _WORTH_A_FINDING]
        for change in telling[:_NAMED]:
            run.note(f"slot {lease.slot} had drifted: {change}")
        if telling[_NAMED:]:
            more = len(telling) - _NAMED
            run.note(f"slot {lease.slot} had drifted in {more} more ways, which the report lists")

    await all_ended(map(read, run.leases.values()))


async def read_at_end(run: Run) -> None:
    """The workers are gone, unless the slot is quarantined."""

    async def read(lease: Lease) -> None:
        current = read_lease(run.lab.pool, lease.slot)
        start = read_saved(run.bundle, lease.slot, "start")
        if not (start and current and current.id == lease.id) or current.quarantine():
            return
        end = await _read(run, lease, "end")
        changes = changes_between(start.fingerprint, end.fingerprint)
        for change in changes[:_NAMED]:
            run.log(f"left on slot {lease.slot}: {change}")
        if more := len(changes[_NAMED:]):
            run.log(f"left on slot {lease.slot}: {more} more, which the report lists")
        if run.ending != "crashed":  # Else its holder may have written since.
            with suppress(OSError):
                slot = run.lab.pool.slot(lease.slot)
                note_end_of_run(run.lab, slot, start.fingerprint, end.fingerprint)

    await all_ended(map(read, run.leases.values()))


async def record_requests(run: Run) -> None:
    """The sessions that its holder killed, and what its jobs had done to their own servers."""
    since_ns = run.record.status.started_ns
    events = [it for it in await events_since(run.lab, since_ns) if it.run == run.id]
    for kill in (it for it in events if it.kind == "session killed"):
        run.note(f"at {format_moment(kill.at_ns)}, {kill.by} killed {kill.detail}")
    if requests := [it for it in events if it.job]:
        run.publish(REQUESTS_NAME, {"version": 1, "requests": requests})
    for it in requests[:_NAMED]:
        moment = format_moment(it.at_ns)
        run.note(f"as {it.job} asked, at {moment} on slot {it.slot}: {it.kind}: {it.detail}")
    if requests[_NAMED:]:
        run.note(f"{REQUESTS_NAME} lists all {len(requests)} things that jobs asked of servers")


async def _read(
    run: Run, lease: Lease, moment: Moment, reset_to: str | None = None
) -> SavedFingerprint:
    pool = run.lab.pool
    # With several slots, the first may have been read long before the last was free.
    if moment == "start" and lease.note.run == run.id and len(run.leases) == 1:
        fingerprint, drift = await last_noted(pool, lease)
    else:
        fingerprint, drift = await note_now(pool, lease, run.id if moment == "end" else None)
    saved = SavedFingerprint(1, fingerprint, replace(drift, live=True), reset_to)
    run.publish(file_name(lease.slot, moment), saved)
    return saved
