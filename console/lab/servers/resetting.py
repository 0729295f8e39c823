"""Saving a checkpoint and going back to one, for a caller who holds the slot."""

import asyncio
import time
from contextlib import suppress

from msgspec.structs import replace

from console.base.drafts import put_in_place
from console.base.errors import LabError
from console.base.files import private_folder
from console.base.waiting import all_ended, uninterrupted
from console.lab import history
from console.lab.context import Lab
from console.lab.leases.drift import note_now, read_trail
from console.lab.leases.store import Lease
from console.lab.pool import ROLES, Slot
from console.lab.servers import cold_copies
from console.lab.servers.data_marks import WarmMark, warm_mark
from console.lab.servers.lifecycle import known_server, sessions_on, start_checked
from console.lab.slots.checkpoints import (
    AUTOMATIC,
    BASELINE,
    UNDO,
    Checkpoints,
    Facts,
    Notes,
    describe,
)
from console.lab.slots.fingerprint import Fingerprint
from console.lab.slots.server_lookup import server_process
from console.lab.slots.swap import THEN
from probes.records import Record


class Reset(Record):
    slot: str
    to: str
    undo: str | None
    """The checkpoint that `--to undo` now means."""
    unchanged: bool = False
    """The data was that checkpoint's already, so the undo is still the earlier reset's."""
    kept: tuple[str, ...] = ()
    """Checkpoints that this reset made or left for good, because no other has their data."""

    def __str__(self) -> str:
        told = [f"Slot {self.slot} is reset to {self.to}."]
        if self.unchanged:
            told.append("Its data had not changed.")
        else:
            told.append(f"`labdeck reset {self.slot} --to {UNDO}` brings back what it held.")
        if self.kept:
            told.append(
                f"Data that no checkpoint had is kept as {' and '.join(self.kept)}, until "
                f"`labdeck checkpoint remove {self.slot} --automatic`."
            )
        return " ".join(told)


async def save_checkpoint(lab: Lab, lease: Lease, name: str | None) -> str:
    async with cold_copies.working_on(lab, lease) as slot:
        store = Checkpoints(lab.pool, slot)
        if name is None:
            name = store.dated_name("saved-") if BASELINE in store.names() else BASELINE
        store.check_new(name)
        lab.progress(f"Saving slot {slot.id} as {name}", brief=f"as {name}")
        await uninterrupted(_save(lab, lease, slot, store, name))
    return name


async def reset_to(lab: Lab, lease: Lease, name: str, run: str | None = None) -> Reset:
    async with cold_copies.working_on(lab, lease) as slot:
        store = Checkpoints(lab.pool, slot)
        target = store.resolved(name)
        lab.progress(f"Resetting slot {slot.id} to {target}", brief=f"to {target}")
        return await uninterrupted(_reset(lab, lease, slot, store, target, run))


def note_end_of_run(lab: Lab, slot: Slot, start: Fingerprint, end: Fingerprint) -> None:
    """If the run began on a checkpoint's data, all else that is there now is the run's."""
    store = Checkpoints(lab.pool, slot)
    if start.writes and (notes := store.notes()).writes == start.writes:
        store.save_notes(replace(notes, writes_after_run=end.writes))


async def _save(lab: Lab, lease: Lease, slot: Slot, store: Checkpoints, name: str) -> None:
    await all_ended(start_checked(lab, slot, role) for role in ROLES)
    fingerprint, _ = await note_now(lab.pool, lease)
    warm = await warm_mark(slot, fingerprint)
    cut = await _to_be_cut(lab, slot)
    with cold_copies.swap_draft(lab, slot) as draft:
        await cold_copies.copy_out(lab, slot, draft)
        mark = warm.finished({role: draft / role for role in ROLES}) if warm else None
        describe(draft, Facts(1, time.time_ns(), lab.owner, lease.id, mark), fingerprint)
        put_in_place(draft, private_folder(store.folder) / name)
    history.record(lab, "checkpoint saved", name + cut, lease=lease)
    after, _ = await note_now(lab.pool, lease)
    with suppress(OSError):
        notes = store.notes()
        notes = Notes(1, notes.undo, notes.undo_is_temporary, mark, lease.id, checkpoint=name)
        store.save_notes(replace(notes, writes=after.writes))


async def _reset(
    lab: Lab, lease: Lease, slot: Slot, store: Checkpoints, target: str, run: str | None
) -> Reset:
    before, source = store.notes(), store.folder / target
    wanted = facts.mark if (facts := store.facts(target)) else None
    earlier = before.undo if before.undo in store.names() else None
    name = store.dated_name(AUTOMATIC)
    with cold_copies.swap_draft(lab, slot) as draft:
        staging = asyncio.ensure_future(cold_copies.stage(slot, source, draft))
        try:
            fingerprint, warm, settings = await _read_present(lab, lease, slot)
        finally:
            await staging
        cut = "" if warm else await _to_be_cut(lab, slot)
        by_a_run = bool(fingerprint.writes) and fingerprint.writes == before.writes_after_run
        is_inherited = not _began_on_a_checkpoint(lab, lease, store)

        def decide() -> Facts | None:
            """What is replaced, unless it is thrown away."""
            datadirs = {role: slot.instance(role).datadir for role in ROLES}
            mark = warm.finished(datadirs) if warm else None
            notes = Notes(1, earlier, before.undo_is_temporary, wanted, lease.id, checkpoint=target)
            replaced = None
            if not (mark and mark == wanted and earlier):
                replaced = Facts(1, time.time_ns(), lab.owner, lease.id, mark, by_a_run)
                is_for_good = is_inherited and not store.holder_of(mark)
                notes = replace(notes, undo=name, undo_is_temporary=not is_for_good)
                describe(private_folder(draft / THEN / name), replaced, fingerprint)
                cold_copies.write_note(slot, draft / THEN / name, settings)
            store.save_notes(notes, draft / THEN)
            return replaced

        replaced = await cold_copies.copy_in(
            lab, slot, source, draft, old_states=settings, when_cold=decide
        )
    notes, kept = store.notes(), []
    if replaced and earlier and before.undo_is_temporary:
        if earlier == target or _may_go(store, earlier, replaced, is_for_a_run=run is not None):
            await asyncio.to_thread(store.remove, earlier)
        else:
            kept.append(earlier)
    if replaced and not notes.undo_is_temporary:
        kept.append(name)
    unchanged = replaced is None or (wanted is not None and replaced.mark == wanted)
    detail = f"to {target}" + (f"; kept {', '.join(kept)}" if kept else "")
    history.record(lab, "reset", detail + cut, lease=lease, run=run)
    after, _ = await note_now(lab.pool, lease, run)
    with suppress(OSError):
        store.save_notes(replace(notes, writes=after.writes))
    return Reset(slot.id, target, notes.undo, unchanged, tuple(kept))


async def _read_present(
    lab: Lab, lease: Lease, slot: Slot
) -> tuple[Fingerprint, WarmMark | None, cold_copies.WarmStates]:
    """A server that will not start or answer may be why the reset is wanted, so it is no bar."""
    down = [role for role in ROLES if not server_process(slot.instance(role))]
    with suppress(LabError):
        await all_ended(start_checked(lab, slot, role) for role in down)
    fingerprint, _ = await note_now(lab.pool, lease)
    settings: cold_copies.WarmStates = {}
    with suppress(LabError):
        settings = await cold_copies.read_warm_states(slot)
    return fingerprint, await warm_mark(slot, fingerprint), settings


async def _to_be_cut(lab: Lab, slot: Slot) -> str:
    """For the history."""
    known = await all_ended(known_server(lab, slot, role) for role in ROLES)
    named = ((check.role, sessions_on(check)) for _, check in known)
    return "".join(f"; on {role}, cutting {sessions}" for role, sessions in named if sessions)


def _began_on_a_checkpoint(lab: Lab, lease: Lease, store: Checkpoints) -> bool:
    """Whether all that no checkpoint has was written under this lease."""
    notes, trail = store.notes(), read_trail(lab.pool, lease.slot)
    start = trail.start if trail and trail.lease == lease.id else None
    if notes.lease == lease.id and notes.checkpoint in store.lasting():
        return True
    if notes.lease == lease.id or (start and start.writes and start.writes == notes.writes):
        return store.holder_of(notes.mark) is not None
    return start is not None and start.was_bare


def _may_go(store: Checkpoints, earlier: str, replaced: Facts, *, is_for_a_run: bool) -> bool:
    """Whether the undo of the reset before may make way for this one's."""
    facts = store.facts(earlier)
    if facts is None:
        return False
    twins = (store.facts(it) for it in store.names() if it != earlier)
    if facts.mark and any(it and it.mark == facts.mark for it in twins):
        return True
    if store.holder_of(replaced.mark):
        return False  # Two resets in a row: nothing was done in between.
    # Work done by hand makes way only for later such work, at a reset that its owner typed.
    # Data that could not be read may hold none.
    is_by_hand_again = bool(replaced.mark) and not (is_for_a_run or replaced.by_a_run)
    return facts.lease == replaced.lease and (facts.by_a_run or is_by_hand_again)
