"""Saving and restoring both of a slot's datadirs. The caller holds the slot under `lease`.

A restart would undo SET GLOBAL and STOP REPLICA, so a copy notes those, and they hold afterwards.
"""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Literal, TypeVar

from console.base.cloning import clone_folder
from console.base.documents import read_state, write_state
from console.base.drafts import draft_folder, put_in_place
from console.base.errors import BadInput, LabError, Refused, Unknown
from console.base.files import entries_under, private_folder
from console.base.waiting import all_ended, uninterrupted
from console.databases.mysql import mysql_client
from console.lab.context import Lab
from console.lab.leases.store import Lease, same_lease
from console.lab.pool import ROLES, Role, Slot
from console.lab.servers.files import paths_outside_datadir
from console.lab.servers.lifecycle import known_server, start_checked, stop_process, turn_on
from console.lab.slots.idle import SlotObserver
from console.lab.slots.swap import NEW, finish_swap, slot_folder, swap
from probes.mysql.contents import WarmState, global_values, read_warm_state
from probes.records import ProbeError, Record

T = TypeVar("T")
WarmStates = dict[Role, WarmState]
READ_SECONDS = 60.0
_NO_REPLICAS = ("--loose-skip-replica-start", "--loose-skip-slave-start")
_NOTE = "copy.json"
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?", re.IGNORECASE)


class CopyNote(Record):
    version: Literal[1]
    at_ns: int
    uuids: dict[Role, str]
    warm: WarmStates


async def save_copy(lab: Lab, lease: Lease, folder: Path) -> None:
    """Copy the slot into `folder`, which must be new, and leave both servers running as they were.

    The folder appears whole or not at all. It holds accounts, so keep it out of bundles.
    """
    async with working_on(lab, lease) as slot:
        with draft_folder(private_folder(folder.parent)) as draft:
            await uninterrupted(copy_out(lab, slot, draft))
            put_in_place(draft, folder)


async def restore_copy(lab: Lab, lease: Lease, folder: Path) -> None:
    """Put the slot back as `save_copy` found it, and start it. What was there is thrown away."""
    async with working_on(lab, lease) as slot:
        with swap_draft(lab, slot) as draft:
            await uninterrupted(stage(slot, folder, draft))
            await uninterrupted(copy_in(lab, slot, folder, draft, crash=True))


async def resume(lab: Lab, lease: Lease, states: WarmStates) -> None:
    """Start the slot as it was, after a `save_copy` that was killed with its servers stopped."""
    async with working_on(lab, lease) as slot, _stopped(lab, slot, lambda: states):
        pass


@asynccontextmanager
async def working_on(lab: Lab, lease: Lease) -> AsyncIterator[Slot]:
    """The slot, once it is this caller's turn and its servers are known to be its own."""
    slot = lab.pool.slot(lease.slot)
    async with turn_on(lab, slot):
        same_lease(lab.pool, lease)
        await all_ended(known_server(lab, slot, role) for role in ROLES)
        finish_swap(lab.pool, slot)
        for fault in _why_not_copyable(lab, slot):
            raise Refused(f"slot {slot.id} cannot be copied whole: {fault}")
        yield slot


@contextmanager
def swap_draft(lab: Lab, slot: Slot) -> Iterator[Path]:
    with draft_folder(slot_folder(lab.pool, slot)) as draft:
        yield draft


async def copy_out(lab: Lab, slot: Slot, draft: Path) -> None:
    settings = await read_warm_states(slot)
    draft.chmod(0o700)
    async with _stopped(lab, slot, lambda: settings):
        await all_ended(
            asyncio.to_thread(clone_folder, slot.instance(role).datadir, draft / role)
            for role in ROLES
        )
        write_note(slot, draft, settings)


async def stage(slot: Slot, folder: Path, draft: Path) -> None:
    """All the writing that a restore needs, done while the servers still run."""
    _read_note(slot, folder)
    new = private_folder(draft / NEW)
    await all_ended(asyncio.to_thread(clone_folder, folder / role, new / role) for role in ROLES)


async def copy_in(
    lab: Lab,
    slot: Slot,
    folder: Path,
    draft: Path,
    *,
    crash: bool = False,
    old_states: WarmStates | None = None,
    when_cold: Callable[[], T | None] = lambda: None,
) -> T | None:
    """Swap in what `stage` prepared. `when_cold` may still add to the draft."""
    wanted = _read_note(slot, folder).warm
    async with _stopped(
        lab, slot, lambda: (old_states or {}) if draft.exists() else wanted, crash=crash
    ):
        decided = when_cold()
        await asyncio.to_thread(swap, lab.pool, slot, draft)
    return decided


def write_note(slot: Slot, folder: Path, settings: WarmStates) -> None:
    write_state(folder / _NOTE, CopyNote(1, time.time_ns(), _uuids(slot), settings))


async def read_warm_states(slot: Slot) -> WarmStates:
    """A server that is down has none."""

    async def of(role: Role) -> WarmState:
        check = await observer.check_server(role)
        if check.state == "down":
            return WarmState({})
        if not check.reading:
            raise Unknown(f"{slot.server_name(role)}: {check.reason}")
        try:
            select = partial(observer.select, role)
            return await read_warm_state(select, check.reading.identity.engine)
        except ProbeError as error:
            raise Unknown(f"{slot.server_name(role)}: {error}") from error

    async with SlotObserver(slot, READ_SECONDS) as observer:
        return dict(zip(ROLES, await all_ended(map(of, ROLES)), strict=True))


@asynccontextmanager
async def _stopped(
    lab: Lab, slot: Slot, settings: Callable[[], WarmStates], *, crash: bool = False
) -> AsyncIterator[None]:
    """Both servers are down in the block, and are started again however it ends."""

    async def start(role: Role) -> None:
        state = settings().get(role) or WarmState({})
        await start_checked(lab, slot, role, _NO_REPLICAS if state.replicas_stopped else ())
        await _set_globals(lab, slot, role, state.globals)

    def start_both() -> Awaitable[list[None]]:
        return all_ended(map(start, ROLES))

    try:
        await all_ended(stop_process(slot, role, crash=crash) for role in ROLES)
        yield
    except Exception:
        with suppress(LabError, OSError):
            await start_both()
        raise
    await start_both()


async def _set_globals(lab: Lab, slot: Slot, role: Role, wanted: dict[str, str | None]) -> None:
    if not wanted:
        return
    async with mysql_client(slot.server_name(role), slot.address(role)) as client:
        for name, value in wanted.items():
            typed = value if value is None or not _NUMBER.fullmatch(value) else Decimal(value)
            try:
                if await global_values(client.ask, [name]) != {name: value}:
                    await client.ask(f"SET GLOBAL `{name}` = %s", typed)
            except Unknown as error:
                lab.progress(f"{name} could not be set again: {error}")


def _read_note(slot: Slot, folder: Path) -> CopyNote:
    note = read_state(folder / _NOTE, CopyNote)
    if note is None or not all((folder / role).is_dir() for role in ROLES):
        raise BadInput(f"{folder} is not a whole copy of a slot")
    if note.uuids != _uuids(slot):
        raise BadInput(f"{folder} is a copy of other servers than slot {slot.id}'s")
    return note


def _uuids(slot: Slot) -> dict[Role, str]:
    return {role: slot.instance(role).uuid for role in ROLES}


def _why_not_copyable(lab: Lab, slot: Slot) -> Iterator[str]:
    device = slot_folder(lab.pool, slot).stat().st_dev
    for instance in map(slot.instance, ROLES):
        yield from paths_outside_datadir(instance)
        if not instance.datadir.is_dir():
            continue
        if instance.datadir.stat().st_dev != device:
            yield f"{instance.datadir} is on another file system than the slot's folder"
        for path in entries_under(instance.datadir):
            if path.suffix == ".isl" or path.is_symlink():
                yield f"{path} leads to data outside the datadir"
