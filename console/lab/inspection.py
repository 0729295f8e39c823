"""Whether a slot can be handed on and, if not, everything that is in the way, by name."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

import psutil

from console.base.documents import read_state, write_state
from console.base.redaction import SECRETS
from console.base.text import format_duration
from console.lab.context import Lab
from console.lab.environment import slot_markers
from console.lab.idle import ServerLook, SlotLook, SlotObserver, is_server_command
from console.lab.pool import Pool, Slot
from console.lab.registry import Registry
from probes import processes, sockets
from probes.records import ProbeError, Record, ServerReading

_PATIENCE_SECONDS = 1.5
MAX_NAMED_OBSTACLES = 50


class Inspection(Record):
    look: SlotLook
    processes: tuple[str, ...]
    """Live processes that were started for this slot."""
    obstacles: tuple[str, ...]
    """Those processes, and each session, transaction, and server that is not seen idle."""

    @property
    def idle(self) -> bool:
        return self.look.idle and not self.processes

    @property
    def vacant(self) -> bool:
        return self.look.vacant and not self.processes

    @property
    def summary(self) -> str:
        return "; ".join(self.obstacles)


class Sighting(Record):
    """What an action last saw of a slot, for watchers that must stay away from it."""

    version: Literal[1]
    at_ns: int
    idle_ns: int | None
    obstacles: tuple[str, ...]


async def inspect_slot(lab: Lab, slot: Slot, observer: SlotObserver | None = None) -> Inspection:
    # Processes first: whatever one leaves on a server as it exits is then seen there.
    users = tuple(_slot_users(lab.pool, slot))
    if observer:
        look = await observer.look(patience=_PATIENCE_SECONDS)
    else:
        async with SlotObserver(slot, lab.config.watch.deadline_seconds) as visitor:
            look = await visitor.look(patience=_PATIENCE_SECONDS)
    on_servers = [
        obstacle
        for server in look.servers
        for obstacle in obstacles_on(slot.server_name(server.role), server, _clients(server))
    ]
    obstacles = [*on_servers, *users]
    if (more := len(obstacles) - MAX_NAMED_OBSTACLES) > 0:
        obstacles[MAX_NAMED_OBSTACLES:] = [f"and {more} more"]
    inspection = Inspection(look, users, tuple(map(SECRETS.text, obstacles)))
    with suppress(OSError):  # Only watchers read it, and a full disk must not hide the answer.
        _note_sighting(lab.pool, inspection)
    return inspection


def last_sighting(pool: Pool, slot: str) -> Sighting | None:
    return read_state(_sighting_path(pool, slot), Sighting)


def obstacles_on(
    name: str, server: ServerLook, clients: Mapping[int, int] | None = None
) -> Iterator[str]:
    """`clients` gives the process behind each session, if they were traced."""
    if server.state in ("down", "unknown"):
        yield f"{name} is {server.state} ({server.reason})"
    if server.reading and server.identified:
        yield from _users_of(name, server.reading, clients)


def describe_process(pid: int) -> str:
    words = processes.command_line(pid)
    return f"process {pid} {Path(words[0]).name}" if words else f"process {pid}"


def _users_of(
    name: str, reading: ServerReading, clients: Mapping[int, int] | None
) -> Iterator[str]:
    transactions = list(reading.transactions or ())
    for session in reading.sessions:
        facts = [
            f"user {session.user}",
            f"{session.command} for {format_duration(session.seconds)}",
        ]
        if clients is not None:
            pid = clients.get(session.id)
            facts.append(describe_process(pid) if pid else "no client process found")
        for transaction in [each for each in transactions if each.session == session.id]:
            transactions.remove(transaction)
            facts.append(
                f"transaction {transaction.id} open for {format_duration(transaction.seconds)}"
            )
        yield f"session {session.id} on {name} ({', '.join(facts)})"
    for xid in reading.prepared or ():
        yield f"prepared XA transaction '{xid}' on {name} (only XA COMMIT or XA ROLLBACK ends it)"
    for transaction in transactions:
        age = format_duration(transaction.seconds)
        yield f"transaction {transaction.id} on {name} (open for {age}, no session)"


def _clients(server: ServerLook) -> dict[int, int]:
    if server.reading and server.reading.sessions:
        port = server.reading.identity.port
        with suppress(ProbeError):
            return sockets.client_pids(sockets.sockets_on([port]), server.reading.sessions, port)
    return {}


def _slot_users(pool: Pool, slot: Slot) -> Iterator[str]:
    """Registered processes, and any that inherited the slot's variables: a daemon, an orphan."""
    own_pid = os.getpid()
    roles = {
        process.id.pid: f"{entry.kind} of run {entry.run}" if entry.run else entry.kind
        for entry in Registry(pool).entries()
        if entry.slot == slot.id
        for process in entry.live_processes()
    }
    if strays := processes.started_with(slot_markers(slot)):
        callers = {parent.pid for parent in psutil.Process().parents()}
        for pid in (stray.id.pid for stray in strays):
            if pid not in callers and not is_server_command(processes.command_line(pid)):
                roles.setdefault(pid, "started with this slot's variables")
    return (f"{describe_process(pid)} ({role})" for pid, role in roles.items() if pid != own_pid)


def _note_sighting(pool: Pool, inspection: Inspection) -> None:
    look = inspection.look
    earlier = last_sighting(pool, look.slot)
    idle_ns = look.observed_ns if inspection.idle else earlier.idle_ns if earlier else None
    sighting = Sighting(1, look.observed_ns, idle_ns, inspection.obstacles)
    write_state(_sighting_path(pool, look.slot), sighting)


def _sighting_path(pool: Pool, slot: str) -> Path:
    return pool.state_folder / "sightings" / f"{slot}.json"
