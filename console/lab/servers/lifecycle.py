"""Stopping and starting one server of a slot that the caller holds, knowing that it is that one."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager

from console.base.errors import LabError, Refused, Unknown
from console.base.files import private_folder
from console.base.locks import taking_turns
from console.base.text import counted, format_duration
from console.databases.mysql import mysql_client
from console.lab.context import Lab
from console.lab.pool import Role, Slot
from console.lab.servers.files import marker_statements, recorded_faults
from console.lab.servers.process import launch
from console.lab.slots.idle import ServerCheck, visit
from console.lab.slots.server_lookup import server_process
from console.lab.slots.swap import finish_swap
from console.lab.slots.vacancy import MAX_NAMED_OBSTACLES
from console.system.stopping import end_process
from probes.records import ProcessId

STOP_SECONDS = 120.0
_IDENTITY_SECONDS = 30.0


def turn_on(lab: Lab, slot: Slot) -> AbstractAsyncContextManager[None]:
    """The lease keeps other owners out; this keeps out a second command of the same owner."""
    return taking_turns(private_folder(lab.pool.state_folder / "servers") / f"{slot.id}.lock")


async def start_checked(lab: Lab, slot: Slot, role: Role, options: Sequence[str] = ()) -> ProcessId:
    finish_swap(lab.pool, slot)
    process = await launch(lab, slot.instance(role), options)
    await check_identity(slot, role)
    return process


async def stop_process(slot: Slot, role: Role, *, crash: bool) -> None:
    process = server_process(slot.instance(role))
    if process and not await end_process(process, crash=crash, seconds=STOP_SECONDS):
        raise LabError(
            f"{slot.server_name(role)} (process {process.pid}) still runs "
            f"{format_duration(STOP_SECONDS)} after the signal; `servers stop --crash` kills it"
        )


async def known_server(lab: Lab, slot: Slot, role: Role) -> tuple[ProcessId | None, ServerCheck]:
    """A server's process, or None if it is down. A silent or unmarked one is known by its files."""
    instance = slot.instance(role)
    process = server_process(instance)
    check = await visit(slot, role, lab.config.watch.deadline_seconds)
    if check.is_impostor and not check.unmarked:
        raise Unknown(f"{slot.server_name(role)}: {check.reason}")
    if process is None and check.state != "down":
        raise Unknown(
            f"{slot.server_name(role)}: something is on port {instance.port}, "
            "but no process of this account runs on the server's server.cnf"
        )
    if process and not check.identified:
        for fault in recorded_faults(instance):
            raise Unknown(f"{slot.server_name(role)} does not say who it is, and {fault}")
    return process, check


async def check_identity(slot: Slot, role: Role) -> None:
    """A MariaDB that has lost its marker gets it back, if its process and files vouch for it."""
    instance, check = slot.instance(role), await visit(slot, role, _IDENTITY_SECONDS)
    if check.unmarked and server_process(instance) and not any(recorded_faults(instance)):
        async with mysql_client(slot.server_name(role), slot.address(role)) as client:
            for statement in ("SET sql_log_bin = 0", *marker_statements(instance)):
                await client.ask(statement)
        check = await visit(slot, role, _IDENTITY_SECONDS)
    if not check.identified:
        kind = Refused if check.state == "down" else Unknown
        raise kind(f"{slot.server_name(role)} is {check.state}: {check.reason}")


def sessions_on(check: ServerCheck) -> str:
    sessions = check.reading.sessions if check.reading else ()
    named = [f"{it.id} ({it.user})" for it in sessions[:MAX_NAMED_OBSTACLES]]
    if len(sessions) > len(named):
        named.append(f"and {len(sessions) - len(named)} more")
    return f"{counted(len(sessions), 'session')}: {', '.join(named)}" if sessions else ""
