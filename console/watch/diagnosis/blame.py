"""From a session or a process to someone who can act on it."""

from msgspec.structs import replace

from console.watch.snapshot import Diagnosis, ServerStatus, Snapshot
from probes.records import Session

NEWS_SECONDS = 60


def is_news(at_ns: int, server: ServerStatus, now: Snapshot, seen_ns: int | None = None) -> bool:
    """Whether an event is recent, and not of an earlier holder of the slot."""
    lease = next((it.lease for it in now.slots if it.id == server.slot), None)
    is_recent = now.taken_ns - (seen_ns or at_ns) < NEWS_SECONDS * 10**9
    return is_recent and not (lease and at_ns < lease.since_ns)


def client_of(session: Session) -> str:
    """Who it is where no process is known. The same for all connections of one client."""
    if session.own_thread:
        return ""
    host, _, port = session.host.rpartition(":")
    program = f"{session.application}, as " if session.application else ""
    return f"{program}{session.user} at {host if port.isdigit() else session.host}"


def blamed(diagnosis: Diagnosis, snapshot: Snapshot) -> Diagnosis:
    """With the process, case, run, slot and owner that its server, session or pid lead to."""
    key = (diagnosis.server, diagnosis.session)
    session = next((it for it in snapshot.sessions if (it.server, it.id) == key), None)
    pid = diagnosis.pid or (session.pid if session else None)
    run = diagnosis.run or (session.run if session else None)
    worker = next((it for it in snapshot.workers if it.pid == pid), None)
    slot = diagnosis.slot or (worker.slot if worker else None)
    slot = next((it.slot for it in snapshot.servers if it.name == diagnosis.server), slot)
    lease = next((it.lease for it in snapshot.slots if it.id == slot), None)
    run = run or (worker.run if worker else None)
    status = next((it for it in snapshot.runs if it.id == (run or (lease and lease.run))), None)
    case = (
        diagnosis.case or (session.case if session else None) or (worker.case if worker else None)
    )
    if status and not case and (run or not pid):
        # Trouble with a server befalls whatever began before it, and still runs.
        at_ns = diagnosis.since_ns or snapshot.taken_ns
        running = [
            it.name
            for it in status.cases
            if it.state == "running" and it.slot == slot and (it.started_ns or 0) <= at_ns
        ]
        case, run = running[0] if len(running) == 1 else None, status.id
    run = run or (lease.run if lease and not pid else None)
    owner = status.owner if status else lease.owner if lease else None
    return replace(diagnosis, pid=pid, case=case, run=run, slot=slot, owner=owner)


def with_culprit(diagnosis: Diagnosis, snapshot: Snapshot, otherwise: str = "") -> Diagnosis:
    """Ends the message with "It is pid 14472, case transfers, in ops's run."

    `otherwise` names it where no process is known, as in "app at 10.0.0.7".
    """
    found = blamed(diagnosis, snapshot)
    parts = [f"pid {found.pid}" if found.pid else otherwise]
    if found.pid and found.run:
        parts.append(f"case {found.case}" if found.case else "")
        parts.append(f"in {found.owner}'s run" if found.owner else f"in run {found.run}")
    elif found.owner:
        parts.append(f"on {found.owner}'s slot")
    who = ", ".join(filter(None, parts))
    return replace(found, message=f"{found.message} It is {who}.") if who else found
