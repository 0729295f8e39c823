"""A slot's state, and the one sentence that says why and what will change it."""

import time

from console.base.text import counted, format_duration
from console.lab.leases.store import Lease
from console.lab.slots.idle import ServerCheck
from console.lab.slots.registry import Registration
from console.lab.slots.vacancy import STRAY, SavedCheck, obstacles_on
from console.watch.snapshot import LeaseStatus, SlotState, SlotStatus
from probes.records import Record

_NAMED_IN_A_SENTENCE = 2


class SlotFacts(Record):
    slot: str
    lease: Lease | None
    checks: tuple[ServerCheck, ...]
    """Of the servers that could be looked at. Under a lease, that may be none."""
    processes: tuple[Registration, ...] = ()
    quarantine: str | None = None
    batch_runner: int | None = None
    saved: SavedCheck | None = None
    last_idle_ns: int | None = None
    budget_left: int = 1
    strays: tuple[str, ...] = ()
    connections: int = 0
    """In the socket table, to the servers that were not looked at."""

    def seen(self, state: str) -> bool:
        return any(check.state == state for check in self.checks)

    @property
    def supervisor(self) -> Registration | None:
        return next((entry for entry in self.processes if entry.kind == "supervisor"), None)

    @property
    def workers(self) -> list[Registration]:
        return [entry for entry in self.processes if entry.kind != "supervisor"]


def slot_status(facts: SlotFacts) -> SlotStatus:
    lease = facts.lease
    state, why = _leased(facts, lease) if lease else _unleased(facts)
    shown = _lease_status(lease, facts.supervisor) if lease else None
    return SlotStatus(facts.slot, state, why, shown, facts.last_idle_ns)


def _lease_status(lease: Lease, supervisor: Registration | None) -> LeaseStatus:
    return LeaseStatus(
        id=lease.id,
        owner=lease.owner,
        since_ns=lease.file.created_ns,
        reason=lease.note.reason,
        expires_ns=lease.note.expires_ns,
        run=supervisor.run if supervisor else lease.note.run,
        batch=not lease.note.ours,
        lent=lease.note.loan is not None,
    )


def _unleased(facts: SlotFacts) -> tuple[SlotState, str]:
    found = _in_the_way(facts)
    if facts.processes or facts.strays or facts.seen("busy"):
        return "dirty", f"Nobody holds it, yet it has {found}; it is free once that ends."
    if facts.seen("unknown") or len(facts.checks) < 2:
        return "unknown", f"{found or 'It was just released'}; it is not free until seen idle."
    if facts.seen("down"):
        return "down", f"{found}; `labdeck servers start {facts.slot}` starts it."
    if facts.budget_left <= 0:
        return "free", "It is idle, but the pool's budget is used up until another lease ends."
    return "free", "Both servers are idle and nobody holds it; acquire takes it."


def _leased(facts: SlotFacts, lease: Lease) -> tuple[SlotState, str]:
    if facts.quarantine:
        return "quarantined", (
            f"Quarantined because {facts.quarantine}; `clear` lifts that once it is seen idle."
        )
    if lease.damage:
        return "unknown", (
            f"Its lease cannot be read ({lease.damage}); it stays held until released by id."
        )
    orphan = next((it for it in facts.workers if it.run and not facts.supervisor), None)
    if orphan:
        return "overdue", (
            f"The supervisor of run {orphan.run} is gone but its workers live; `stop` ends them."
        )
    if ending := lease.ending():
        return _ending(facts, lease, ending)
    if facts.supervisor:
        return _in_a_run(facts, lease, facts.supervisor)
    if facts.batch_runner:
        return "running", (
            f"A batch runner (process {facts.batch_runner}) is on it, with {_use(facts)}; "
            "the slot is its own until it ends."
        )
    reason = f" ({lease.note.reason})" if lease.note.reason else ""
    return "leased", f"Held by {lease.owner}{reason} {_until(lease)}; {_use(facts)}."


def _in_a_run(facts: SlotFacts, lease: Lease, supervisor: Registration) -> tuple[SlotState, str]:
    if not facts.workers and facts.seen("busy"):
        return "draining", (
            f"The workers of run {supervisor.run} have exited; it waits for {_in_the_way(facts)}."
        )
    then = "releases it" if lease.note.keeper else f"leaves it to {lease.owner}"
    return "running", f"Run {supervisor.run} is on it, with {_use(facts)}, and {then} at its end."


def _ending(facts: SlotFacts, lease: Lease, ending: str) -> tuple[SlotState, str]:
    cause = {
        "released": f"{lease.owner}'s lease was released",
        "expired": f"{lease.owner}'s lease has expired",
        "abandoned": f"The process that kept {lease.owner}'s lease is gone",
    }[ending]
    in_use = facts.processes or facts.strays or facts.connections or facts.seen("busy")
    if in_use or facts.seen("unknown"):
        state: SlotState = "overdue" if in_use and ending != "released" else "draining"
        return state, f"{cause}; it waits for {_in_the_way(facts)}, or for a renew."
    saved = facts.saved
    if saved and saved.obstacles and saved.at_ns > lease.file.created_ns:
        return "draining", (
            f"{cause}; {_ago(saved.at_ns)} it still had {_some_of(list(saved.obstacles))}, "
            "and the next release or acquire looks again."
        )
    return "draining", f"{cause}; the next acquire or release frees it, if it is seen idle."


def _use(facts: SlotFacts) -> str:
    troubles = [
        f"{facts.slot}/{check.role} {check.state} ({check.reason})"
        for check in facts.checks
        if check.state in ("down", "unknown")
    ]
    readings = [check.reading for check in facts.checks if check.state == "busy" and check.reading]
    counts = {
        "worker": len(facts.workers),
        "session": sum(len(reading.sessions) for reading in readings),
        "connection": facts.connections,
        "prepared XA transaction": sum(len(reading.prepared or ()) for reading in readings),
        "enabled event": sum(len(reading.events or ()) for reading in readings),
        "running replica": sum(it.running for each in readings for it in each.replicas or ()),
    }
    parts = [counted(count, noun) for noun, count in counts.items() if count]
    if not (readings or troubles or facts.connections):
        last = f" (last seen idle {_ago(facts.last_idle_ns)})" if facts.last_idle_ns else ""
        parts.append(f"no clients seen{last}")
    return " and ".join(parts + troubles)


def _in_the_way(facts: SlotFacts) -> str:
    on_servers = [
        str(obstacle)
        for check in facts.checks
        for obstacle in obstacles_on(f"{facts.slot}/{check.role}", check)
    ]
    sockets = [counted(facts.connections, "connection")] if facts.connections else []
    processes = [f"process {it.process.pid} ({it.kind})" for it in facts.processes]
    return _some_of(on_servers + sockets + processes + [f"{it} ({STRAY})" for it in facts.strays])


def _some_of(obstacles: list[str]) -> str:
    more = len(obstacles) - _NAMED_IN_A_SENTENCE
    return ", ".join(obstacles[:_NAMED_IN_A_SENTENCE]) + (f" and {more} more" if more > 0 else "")


def _until(lease: Lease) -> str:
    if lease.note.expires_ns is None:
        return "until released"
    return f"for another {format_duration((lease.note.expires_ns - time.time_ns()) / 1e9)}"


def _ago(moment_ns: int) -> str:
    return f"{format_duration((time.time_ns() - moment_ns) / 1e9)} ago"
