"""An SQL client or a command, in the operator's terminal, on a slot that they hold."""

import asyncio
import os
import signal
import tempfile
from collections.abc import Sequence
from pathlib import Path

from console.base.errors import BadInput, Unknown
from console.base.files import private_folder
from console.lab.actions import action
from console.lab.context import Lab
from console.lab.environment import slot_environment, slot_markers
from console.lab.holding import using
from console.lab.idle import SlotObserver
from console.lab.lease_files import Lease
from console.lab.leases import own_lease
from console.lab.pool import HOST, ROLES, Role
from console.lab.programs import find_program
from console.lab.registry import Registration, registered_as
from probes.processes import identify
from probes.records import Record


class Exit(Record):
    code: int
    """As a shell reports it: 128 plus the signal, for a command that was killed."""


@action
async def open_sql(
    lab: Lab,
    *,
    slot: str,
    role: Role = "source",
    arguments: tuple[str, ...] = (),
    token_file: Path | None = None,
) -> Exit:
    lease, target = own_lease(lab, slot, token_file), lab.pool.slot(slot)
    await _check_identity(lab, slot, (role,))
    client, login = await find_program(lab, "mysql"), target.login(role)
    # A private option file keeps the password out of argv. It holds only what client.cnf does.
    folder = private_folder(lab.pool.state_folder)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=folder, prefix=".sql-") as options:
        options.write(f"[client]\nuser={_quoted(login.user)}\npassword={_quoted(login.password)}\n")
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
        return await _run_in_terminal(lab, lease, "sql", command, slot_markers(target))


@action
async def run_command(
    lab: Lab, *, slot: str, command: tuple[str, ...], token_file: Path | None = None
) -> Exit:
    if not command:
        raise BadInput("give the command after --")
    lease = own_lease(lab, slot, token_file)
    await _check_identity(lab, slot, ROLES)
    return await _run_in_terminal(
        lab, lease, "exec", command, slot_environment(lab.pool.slot(slot))
    )


async def _check_identity(lab: Lab, slot: str, roles: Sequence[Role]) -> None:
    """A server that is down or hung may be what the operator came to mend. A stranger is not."""
    async with SlotObserver(lab.pool.slot(slot), lab.config.watch.deadline_seconds) as observer:
        for look in await asyncio.gather(*map(observer.look_at, roles)):
            if look.reading and not look.identified:
                raise Unknown(f"{slot}/{look.role}: {look.reason}")


async def _run_in_terminal(
    lab: Lab, lease: Lease, kind: str, command: Sequence[str], variables: dict[str, str]
) -> Exit:
    loop = asyncio.get_running_loop()
    with using(lab, lease, "terminal"):
        child = await asyncio.create_subprocess_exec(*command, env=os.environ | variables)
        loop.add_signal_handler(signal.SIGINT, lambda: None)  # The terminal sends it to the child.
        loop.add_signal_handler(signal.SIGTERM, child.terminate)
        try:
            if process := identify(child.pid):
                entry = Registration(1, process, kind, Path(command[0]).name, lease.slot, lease.id)
                with registered_as(lab.pool, entry):
                    await child.wait()
            code = await child.wait()
        finally:
            loop.remove_signal_handler(signal.SIGINT)
            loop.remove_signal_handler(signal.SIGTERM)
    return Exit(code if code >= 0 else 128 - code)


def _quoted(value: str) -> str:
    escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'
