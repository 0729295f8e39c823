"""What a trial asks of a slot's servers, and does to them."""

import ssl
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from console.base.errors import Unknown
from console.base.waiting import Tries, uninterrupted
from console.databases.mysql import mysql_client
from console.lab.pool import ROLES, Role, Slot
from console.lab.servers.lifecycle import start_checked, stop_process, turn_on
from console.lab.slots.server_lookup import server_process
from console.runs.run import Run
from console.suites.faults.relay.procedures import outline
from console.suites.faults.relay.relay import Certificate

_PURGE_SECONDS = 20


class Facts(NamedTuple):
    """What a relay must know of its server."""

    certificate: Certificate | None
    functions: frozenset[str]
    procedures: Mapping[str, str]
    """The outline of each, by name."""


async def facts_of(slot: Slot, role: Role) -> Facts:
    async with mysql_client(slot.server_name(role), slot.address(role)) as client:
        ((pem, key),) = await client.ask("SELECT @@ssl_cert, @@ssl_key")
        routines = await client.ask(
            "SELECT LOWER(routine_name), routine_type, routine_definition"
            " FROM information_schema.routines WHERE routine_schema <> 'sys' LIMIT 100000"
        )
    certificate, datadir = None, slot.instance(role).datadir
    if pem:
        with suppress(OSError, ssl.SSLError):  # Then TLS is not offered.
            certificate = Certificate(datadir / Path(pem), datadir / Path(key or pem))
    procedures: dict[str, str] = {}
    for name, kind, body in routines:
        if kind == "PROCEDURE":  # Two schemas may each have one of this name.
            procedures[name] = procedures.get(name, "") + outline(body)
    functions = frozenset(name for name, kind, _ in routines if kind == "FUNCTION")
    return Facts(certificate, functions, procedures)


def expect_restart(run: Run, slot: Slot, roles: Sequence[Role] = ROLES) -> None:
    run.ended_on_purpose |= {server_process(slot.instance(role)) for role in roles}


async def restart(run: Run, slot: Slot, role: Role, *, crash: bool) -> tuple[int, int] | None:
    """The old process and the new; None if the server was not running."""

    async def both() -> tuple[int, int] | None:
        async with turn_on(run.lab, slot):
            expect_restart(run, slot, [role])
            old = server_process(slot.instance(role))
            await stop_process(slot, role, crash=crash)
            new = await start_checked(run.lab, slot, role)
        return (old.pid, new.pid) if old and old != new else None

    return await uninterrupted(both())


async def purge_binlogs(slot: Slot, role: Role) -> int:
    """Leave only a new binlog, and count those that went. A reader keeps its own for a moment."""
    async with mysql_client(slot.server_name(role), slot.address(role)) as client:
        await client.ask("FLUSH BINARY LOGS")
        *closed, newest = [row[0] for row in await client.ask("SHOW BINARY LOGS")]
        async for _ in Tries(_PURGE_SECONDS, every=0.1):
            await client.ask("PURGE BINARY LOGS TO %s", newest)
            if (await client.ask("SHOW BINARY LOGS"))[0][0] == newest:
                return len(closed)
    raise Unknown(f"{slot.server_name(role)} would not purge its binlogs, which are in use")
