"""An SQL client or a command, in the operator's terminal, on a slot that they hold."""

import asyncio
import os
import signal
import tempfile
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from console.base.errors import BadInput
from console.base.files import private_folder
from console.databases.option_files import option_file
from console.lab.actions.registry import action
from console.lab.context import Lab
from console.lab.leases.actions import own_lease
from console.lab.leases.drift import turn_to_read
from console.lab.leases.holding import using
from console.lab.leases.store import Lease
from console.lab.pool import ROLES, Role
from console.lab.slots.idle import SlotObserver, visit_own
from console.lab.slots.registry import ProcessKind, Registration, register, registered_as
from console.lab.slots.server_lookup import is_server
from console.system.descendants import Lineage, keeping_descendants, mark_of
from console.system.ports import HOST
from console.system.programs import find_program
from console.system.spawning import spawn_child
from probes.host.processes import identify, own_id


@action
async def open_sql(
    lab: Lab,
    *,
    slot: str,
    role: Role = "source",
    arguments: tuple[str, ...] = (),
    token_file: Path | None = None,
) -> int:
    lease, target = own_lease(lab, slot, token_file), lab.pool.slot(slot)
    await visit_own(target, role, lab.config.watch.deadline_seconds)
    client, login = await find_program(lab, "mysql"), target.login(role)
    # A private option file keeps the password out of argv. It holds only what client.cnf does.
    folder = private_folder(lab.pool.state_folder)
    with tempfile.NamedTemporaryFile(dir=folder, prefix=".sql-") as options:
        options.write(option_file("client", {"user": login.user, "password": login.password}))
        options.flush()
        command = [
            str(client),
            f"--defaults-file={options.name}",
            "--protocol=TCP",
            f"--host={HOST}",
            f"--port={target.instance(role).port}",
            f"--prompt={target.server_name(role)} \\d> ",
            *arguments,
        ]
        return await _run_in_terminal(lab, lease, "sql", command, target.markers())


@action
async def run_command(
    lab: Lab, *, slot: str, command: tuple[str, ...], token_file: Path | None = None
) -> int:
    if not command:
        raise BadInput("give the command after --")
    lease = own_lease(lab, slot, token_file)
    for role in ROLES:
        await visit_own(lab.pool.slot(slot), role, lab.config.watch.deadline_seconds)
    await SlotObserver(lab.pool.slot(slot)).step_aside()
    return await _run_in_terminal(lab, lease, "exec", command, lab.pool.slot(slot).variables())


async def _run_in_terminal(
    lab: Lab, lease: Lease, kind: ProcessKind, command: Sequence[str], variables: dict[str, str]
) -> int:
    lineage = Lineage(lab.pool.slot(lease.slot).source.uuid, lease.id, {}, is_server)
    entry = Registration(1, own_id(), kind, Path(command[0]).name, lease.slot, lease.id)
    async with keeping_descendants():
        with using(lab, lease, "terminal"):
            async with turn_to_read(lab.pool, lease.slot):
                pass  # A `drift` that began before this process was registered has now left.
            child = await lineage.spawn(spawn_child, command, env=os.environ | variables)
            code = await _waited_for(lab, child, entry)
            # What the operator left running holds the slot. A marked one is found by its mark.
            for process in lineage.members():
                if mark_of(process.id.pid) != lineage.mark:
                    register(lab.pool, replace(entry, process=process.id, label=""))
    return code if code >= 0 else 128 - code  # As a shell reports a signal.


async def _waited_for(lab: Lab, child: asyncio.subprocess.Process, entry: Registration) -> int:
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGINT, lambda: None)  # The terminal sends it to the child.
    loop.add_signal_handler(signal.SIGTERM, child.terminate)
    try:
        if process := identify(child.pid):
            with registered_as(lab.pool, replace(entry, process=process)):
                await child.wait()
        return await child.wait()
    finally:
        loop.remove_signal_handler(signal.SIGINT)
        loop.remove_signal_handler(signal.SIGTERM)
