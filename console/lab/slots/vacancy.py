"""Whether a slot can be handed on and, if not, everything that is in the way, by name."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from console.base.documents import read_or_none, write_state
from console.base.redaction import SECRETS
from console.base.text import format_duration
from console.lab.context import Lab
from console.lab.pool import Pool, Slot
from console.lab.slots.idle import PairCheck, ServerCheck, SlotObserver
from console.lab.slots.registry import Registry
from console.lab.slots.strays import strays_of, unreadable_since
from probes.host import processes, sockets
from probes.records import ProbeError, Record, Replica, ServerIdentity, ServerReading

_PATIENCE_SECONDS = 1.5
MAX_NAMED_OBSTACLES = 50
STRAY = "left by a job or a command on this slot"


class Obstacle(Record):
    subject: str
    detail: str = ""

    def __str__(self) -> str:
        return SECRETS.text(f"{self.subject} ({self.detail})" if self.detail else self.subject)


class SlotCheck(Record):
    pair: PairCheck
    processes: tuple[Obstacle, ...]
    """Live processes that were started for this slot."""
    obstacles: tuple[Obstacle, ...]
    """Those processes, whatever is at work on a server, and each server that is not seen."""

    @property
    def idle(self) -> bool:
        return self.pair.idle and not self.processes

    @property
    def vacant(self) -> bool:
        return self.pair.vacant and not self.processes

    @property
    def summary(self) -> str:
        return "; ".join(map(str, self.obstacles))


class SavedCheck(Record):
    """What an action last saw of a slot, for watchers that must stay away from it."""

    version: Literal[1]
    at_ns: int
    idle_ns: int | None
    obstacles: tuple[str, ...]


async def check_slot(lab: Lab, slot: Slot, observer: SlotObserver | None = None) -> SlotCheck:
    # Processes first: whatever one leaves on a server as it exits is then seen there.
    users = tuple(slot_users(lab.pool, slot))
    if observer:
        check = await observer.check(patience=_PATIENCE_SECONDS)
    else:
        async with SlotObserver(slot, lab.config.watch.deadline_seconds) as visitor:
            check = await visitor.check(patience=_PATIENCE_SECONDS)
    on_servers = [
        obstacle
        for server in check.servers
        for obstacle in obstacles_on(slot.server_name(server.role), server, _clients(server))
    ]
    obstacles = [*on_servers, *users]
    if (more := len(obstacles) - MAX_NAMED_OBSTACLES) > 0:
        obstacles[MAX_NAMED_OBSTACLES:] = [Obstacle(f"and {more} more")]
    checked = SlotCheck(check, users, tuple(obstacles))
    with suppress(OSError):  # Only watchers read it, and a full disk must not hide the answer.
        _save_check(lab.pool, checked)
    return checked


def job_at_work(pool: Pool, slot: str) -> bool:
    """Another process's run or `exec`, which would count a look as a user."""
    return any(
        (entry.run or entry.kind == "exec") and entry.process.pid != os.getpid()
        for entry in Registry(pool).live(slot)
    )


def last_check(pool: Pool, slot: str) -> SavedCheck | None:
    return read_or_none(_saved_path(pool, slot), SavedCheck)


def obstacles_on(
    name: str, server: ServerCheck, clients: Mapping[int, int] | None = None
) -> Iterator[Obstacle]:
    """`clients` gives the process behind each session, if they were traced."""
    if server.state in ("down", "unknown"):
        yield Obstacle(f"{name} is {server.state}", server.reason)
    if server.reading and server.identified:
        yield from _users_of(name, server.reading, clients)


def describe_process(pid: int) -> str:
    # One that renamed itself may have anything in its first word, a password too.
    words = processes.command_line(pid)
    return f"process {pid} {Path(words[0].partition(' ')[0]).name}" if words else f"process {pid}"


def _users_of(
    name: str, reading: ServerReading, clients: Mapping[int, int] | None
) -> Iterator[Obstacle]:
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
        yield Obstacle(f"session {session.id} on {name}", ", ".join(facts))
    for xid in reading.prepared or ():
        yield Obstacle(
            f"prepared XA transaction {xid} on {name}", "only XA COMMIT or XA ROLLBACK ends it"
        )
    for event in reading.events or ():
        yield Obstacle(f"enabled event {event} on {name}", f"ALTER EVENT {event} DISABLE stops it")
    for replica in reading.replicas or ():
        if replica.running:
            statement = _stop_statement(replica, reading.identity)
            yield Obstacle(
                f"running replica of {replica.source} on {name}", f"{statement} stops it"
            )
    for transaction in transactions:
        age = format_duration(transaction.seconds)
        yield Obstacle(f"transaction {transaction.id} on {name}", f"open for {age}, no session")


def _stop_statement(replica: Replica, server: ServerIdentity) -> str:
    channel = "'{}'".format(replica.channel.replace("\\", "\\\\").replace("'", "''"))
    if server.engine == "mariadb":
        return f"STOP SLAVE {channel}" if replica.channel else "STOP SLAVE"
    release = [int(it) for it in re.findall(r"\d+", server.version)]
    stop = "STOP SLAVE" if release < [8, 0, 22] else "STOP REPLICA"
    return f"{stop} FOR CHANNEL {channel}" if replica.channel else stop


def _clients(server: ServerCheck) -> dict[int, int]:
    if server.reading and server.reading.sessions:
        port = server.reading.identity.port
        with suppress(ProbeError):
            return sockets.client_pids(sockets.sockets_on([port]), server.reading.sessions, port)
    return {}


def slot_users(pool: Pool, slot: Slot) -> Iterator[Obstacle]:
    """Registered processes, and any that descends from one: a daemon, an orphan."""
    own_pid = os.getpid()
    roles: dict[int, str] = {
        process.id.pid: f"{entry.kind} of run {entry.run}" if entry.run else entry.kind
        for entry in Registry(pool).entries()
        if entry.slot == slot.id
        for process in entry.live_processes()
    }
    for pid, its_slot in strays_of(pool.slots).items():
        if its_slot == slot.id:
            roles.setdefault(pid, STRAY)
    with suppress(OSError):
        for pid in unreadable_since((pool.leases_folder / slot.id).stat().st_mtime_ns):
            roles.setdefault(pid, "begun under the lease, and it cannot be read")
    return (Obstacle(describe_process(pid), role) for pid, role in roles.items() if pid != own_pid)


def _save_check(pool: Pool, checked: SlotCheck) -> None:
    check = checked.pair
    earlier = last_check(pool, check.slot)
    idle_ns = check.observed_ns if checked.idle else earlier.idle_ns if earlier else None
    saved = SavedCheck(1, check.observed_ns, idle_ns, tuple(map(str, checked.obstacles)))
    write_state(_saved_path(pool, check.slot), saved, durable=False)


def _saved_path(pool: Pool, slot: str) -> Path:
    return pool.state_folder / "sightings" / f"{slot}.json"
