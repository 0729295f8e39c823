"""Stopping and starting one server of a slot that the caller holds, knowing that it is that one."""

from contextlib import AbstractAsyncContextManager

from console.base.errors import LabError, Refused, Unknown
from console.base.files import private_folder
from console.base.locks import taking_turns
from console.base.text import format_duration
from console.lab.context import Lab
from console.lab.pool import Role, Slot
from console.lab.servers.files import recorded_faults
from console.lab.servers.process import launch
from console.lab.slots.idle import ServerCheck, visit, visit_own
from console.lab.slots.server_lookup import server_process
from console.lab.slots.swap import finish_swap
from console.system.stopping import end_process
from probes.records import ProcessId

STOP_SECONDS = 120.0
_IDENTITY_SECONDS = 30.0


def turn_on(lab: Lab, slot: Slot) -> AbstractAsyncContextManager[None]:
    """The lease keeps other owners out; this keeps out a second command of the same owner."""
    return taking_turns(private_folder(lab.pool.state_folder / "servers") / f"{slot.id}.lock")


async def start_checked(lab: Lab, slot: Slot, role: Role) -> ProcessId:
    finish_swap(lab.pool, slot)
    process = await launch(lab, slot.instance(role))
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
    """A server's process, or None if it is down. A silent one is known by its files."""
    instance = slot.instance(role)
    process = server_process(instance)
    check = await visit_own(slot, role, lab.config.watch.deadline_seconds)
    if process is None and check.state != "down":
        raise Unknown(
            f"{slot.server_name(role)}: something is on port {instance.port}, "
            "but no process of this account runs on the server's server.cnf"
        )
    if process and not check.identified:
        for fault in recorded_faults(instance):
            raise Unknown(f"{slot.server_name(role)} does not answer, and {fault}")
    return process, check


async def check_identity(slot: Slot, role: Role) -> None:
    check = await visit(slot, role, _IDENTITY_SECONDS)
    if not check.identified:
        kind = Refused if check.state == "down" else Unknown
        raise kind(f"{slot.server_name(role)} is {check.state}: {check.reason}")
