"""Starting and stopping a slot's servers, and archiving their binlogs, each under a lease."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Literal

from console.base.errors import LabError
from console.base.text import counted
from console.base.waiting import all_ended
from console.lab.actions.registry import action
from console.lab.context import Lab
from console.lab.leases.settling import settle_all
from console.lab.leases.store import Lease, budget_left, read_lease
from console.lab.pool import ROLES, Pool, Role, Slot
from console.lab.servers.binlogs import archive_and_purge
from console.lab.servers.files import first_start_file, initialize, is_initialized
from console.lab.servers.job_requests import holding_servers, record, slots_meant
from console.lab.servers.lifecycle import (
    check_identity,
    known_server,
    sessions_on,
    stop_process,
    turn_on,
)
from console.lab.servers.process import check_port, launch
from console.lab.slots.idle import ServerCheck
from console.lab.slots.registry import Registry
from console.lab.slots.server_lookup import server_process
from console.lab.slots.swap import finish_swap
from probes.records import ProcessId, Record

_SLOTS_AT_ONCE = 4

Outcome = Literal[
    "started", "already running", "stopped", "killed", "already down", "archived", "mended"
]


class ServerOutcome(Record):
    server: str
    port: int
    outcome: Outcome
    archive: Path | None = None
    detail: str = ""


class ServerReport(Record):
    servers: tuple[ServerOutcome, ...]

    def __str__(self) -> str:
        return "; ".join(f"{it.server}: {it.outcome}" for it in self.servers) + "."


SlotWork = Callable[[Slot, Sequence[Role]], Awaitable[list[ServerOutcome]]]


@action
async def start_servers(
    lab: Lab, *, slot: str | None = None, role: Role | None = None
) -> ServerReport:
    return await on_each_slot(lab, slot, role, lambda slot, roles: start(lab, slot, roles))


@action
async def stop_servers(
    lab: Lab, *, slot: str | None = None, role: Role | None = None, crash: bool = False
) -> ServerReport:
    """With `crash`, by SIGKILL."""

    async def stop(slot: Slot, roles: Sequence[Role]) -> list[ServerOutcome]:
        if not any(server_process(slot.instance(each)) for each in roles):
            for each in roles:
                await known_server(lab, slot, each)
            return [_outcome(slot, each, "already down") for each in roles]
        async with _maintaining(lab, slot, roles, "stopping servers") as lease:
            known = [await known_server(lab, slot, each) for each in roles]
            return await all_ended([_stop(lab, lease, slot, *it, crash) for it in known])

    return await on_each_slot(lab, slot, role, stop)


@action
async def restart_servers(
    lab: Lab, *, slot: str | None = None, role: Role | None = None, crash: bool = False
) -> ServerReport:
    """Stop and start under one lease, so that nobody finds the slot down."""

    async def restart(slot: Slot, roles: Sequence[Role]) -> list[ServerOutcome]:
        async with _maintaining(lab, slot, roles, "restarting servers") as lease:
            known = [await known_server(lab, slot, each) for each in roles]
            stopped = await all_ended(_stop(lab, lease, slot, *it, crash) for it in known)
            finish_swap(lab.pool, slot)
            return [*stopped, *await all_ended(_start(lab, lease, slot, it) for it in roles)]

    return await on_each_slot(lab, slot, role, restart)


@action
async def archive_binlogs(
    lab: Lab, *, slot: str | None = None, role: Role | None = None
) -> ServerReport:
    """Copy all but the newest binlog to a private folder, then purge them from the server."""

    async def archive(slot: Slot, roles: Sequence[Role]) -> list[ServerOutcome]:
        outcomes = []
        async with _maintaining(lab, slot, roles, "archiving binlogs") as lease:
            for each in roles:
                await check_identity(slot, each)
            for each in roles:
                folder, copied, kept = await archive_and_purge(lab, slot, each)
                detail = f"{counted(copied, 'binlog')} in {folder}"
                detail += f"; the server still needs {', '.join(kept)}" if kept else ""
                record(lab, "binlogs archived", f"{each}: {detail}", lease)
                port = slot.instance(each).port
                outcomes.append(
                    ServerOutcome(slot.server_name(each), port, "archived", folder, detail)
                )
        return outcomes

    return await on_each_slot(lab, slot, role, archive)


def slots_at_once(pool: Pool) -> int:
    return max(1, min(_SLOTS_AT_ONCE, budget_left(pool)))


async def on_each_slot(
    lab: Lab, slot_id: str | None, role: Role | None, work: SlotWork
) -> ServerReport:
    """One slot's refusal does not keep the work from the others."""
    pool = lab.pool
    slots = slots_meant(lab, slot_id)
    room = asyncio.Semaphore(slots_at_once(pool))
    outcomes: dict[str, list[ServerOutcome]] = {}
    failures: list[LabError] = []

    async def one(slot: Slot) -> None:
        async with room, turn_on(lab, slot):
            try:
                outcomes[slot.id] = await work(slot, ROLES if role is None else (role,))
            except LabError as failure:
                failures.append(failure)

    await asyncio.gather(*map(one, slots))
    done = tuple(outcome for slot in slots for outcome in outcomes.get(slot.id, ()))
    if failures:
        others = (f"{it.server}: {it.outcome}" for it in done)
        raise type(failures[0])("\n".join([*map(str, failures), *others]))
    return ServerReport(done)


async def start(
    lab: Lab, slot: Slot, roles: Sequence[Role], mysqld: Path | None = None
) -> list[ServerOutcome]:
    """Given `mysqld`, first make the files of a server that has none."""
    outcomes = {role: _outcome(slot, role, "already running") for role in roles}
    wanted = [role for role in roles if not await _is_running(lab, slot, role)]
    if wanted:
        async with holding_servers(lab, slot, "starting servers") as lease:
            finish_swap(lab.pool, slot)
            for role in wanted:
                if mysqld and not is_initialized(slot.instance(role)):
                    await initialize(lab, mysqld, slot, role)
            started = await all_ended([_start(lab, lease, slot, role) for role in wanted])
            outcomes.update(zip(wanted, started, strict=True))
    await settle_all(lab, slot=slot.id)  # A killed start leaves its lease behind.
    return list(outcomes.values())


async def _is_running(lab: Lab, slot: Slot, role: Role) -> bool:
    """It refuses another program on the port, beside whom a lease taken now could never end."""
    instance = slot.instance(role)
    if not server_process(instance):
        check_port(instance)
        return False
    if first_start_file(instance).exists():
        return False
    lease = read_lease(lab.pool, slot.id)
    if lease and (not lease.note.ours or _is_in_a_run(lab, slot)):
        return True  # A job would take a visit for a user of its slot.
    _, check = await known_server(lab, slot, role)
    return check.identified


def _is_in_a_run(lab: Lab, slot: Slot) -> bool:
    return any(it.kind == "supervisor" for it in Registry(lab.pool).live(slot.id))


async def _start(lab: Lab, lease: Lease, slot: Slot, role: Role) -> ServerOutcome:
    instance = slot.instance(role)
    if server_process(instance) and (await known_server(lab, slot, role))[1].unmarked:
        await launch(lab, instance)
        await check_identity(slot, role)
        record(lab, "server mended", f"{role}: labdeck.identity is back", lease)
        return _outcome(slot, role, "mended")
    lab.progress(f"Starting {slot.server_name(role)} on port {instance.port}")
    process = await launch(lab, instance)
    record(lab, "server started", f"{role}, process {process.pid}", lease)
    await check_identity(slot, role)
    return _outcome(slot, role, "started")


async def _stop(
    lab: Lab, lease: Lease, slot: Slot, process: ProcessId | None, check: ServerCheck, crash: bool
) -> ServerOutcome:
    role, sessions = check.role, sessions_on(check)
    cut = sessions and f", cutting {sessions}"
    if process is None:
        return _outcome(slot, role, "already down")
    lab.progress(f"Stopping {slot.server_name(role)}{cut}")
    await stop_process(slot, role, crash=crash)
    outcome = _outcome(slot, role, "killed" if crash else "stopped")
    detail = f"{role}, process {process.pid}{cut}"
    record(lab, "server killed" if crash else "server stopped", detail, lease)
    return outcome


@asynccontextmanager
async def _maintaining(
    lab: Lab, slot: Slot, roles: Sequence[Role], reason: str
) -> AsyncIterator[Lease]:
    """Hold a slot, even a dirty one. An impostor is refused first, so that it leaves no lease."""
    if read_lease(lab.pool, slot.id) is None:
        for role in roles:
            await known_server(lab, slot, role)
    async with holding_servers(lab, slot, reason) as lease:
        yield lease
    await settle_all(lab, slot=slot.id)


def _outcome(slot: Slot, role: Role, outcome: Outcome) -> ServerOutcome:
    return ServerOutcome(slot.server_name(role), slot.instance(role).port, outcome)
