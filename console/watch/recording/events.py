"""The moments that a replay can jump to."""

from console.watch.snapshot import CaseState, Snapshot

_CASE_NEWS: dict[CaseState, str] = {"running": "starts", "done": "ends", "failed": "fails"}


def events_between(before: Snapshot, after: Snapshot) -> list[str]:
    """What happened from one snapshot to the next, a phrase for each event."""
    known = {(run.id, case.name): case.state for run in before.runs for case in run.cases}
    events = [
        f"case {case.name} {_CASE_NEWS[case.state]}"
        for run in after.runs
        for case in run.cases
        if case.state in _CASE_NEWS and known.get((run.id, case.name)) != case.state
    ]
    told = {it.key for it in before.diagnoses}
    events += [it.message.removesuffix(".") for it in after.diagnoses if it.key not in told]
    alive = {(worker.pid, worker.start) for worker in after.workers}
    events += [
        f"{worker.kind} worker {worker.pid} exits"
        for worker in before.workers
        if (worker.pid, worker.start) not in alive
    ]
    return events + [f"slot {slot} goes idle" for slot in sorted(_idle(after) - _idle(before))]


def fully_read(snapshot: Snapshot) -> set[str]:
    """The servers whose lists are fresh and whole. Only theirs can be called empty."""
    watched = {server.name for server in snapshot.servers if server.state == "watched"}
    return watched - {gap.source for gap in snapshot.unknown}


def _idle(snapshot: Snapshot) -> set[str]:
    empty = fully_read(snapshot) - {session.server for session in snapshot.sessions}
    busy = {worker.slot for worker in snapshot.workers if worker.kind != "supervisor"} | {
        server.slot
        for server in snapshot.servers
        if server.name not in empty or server.transactions or server.prepared
    }
    quiet = {server.slot for server in snapshot.servers} - busy
    return {
        slot.id
        for slot in snapshot.slots
        if slot.state == "free" or (slot.id in quiet and slot.state != "unknown")
    }
