"""A server that restarted, and a replica that does not keep up."""

from collections.abc import Iterator

from console.base.text import format_duration
from console.watch.diagnosis.blame import client_of, is_news, with_culprit
from console.watch.diagnosis.chains import chains
from console.watch.diagnosis.locks import BRIEF_SECONDS
from console.watch.diagnosis.recent import Recent
from console.watch.snapshot import Diagnosis, ServerStatus, Snapshot
from probes.records import Replica

_STILL_SECONDS = 10
_UPTIME_ERROR_NS = 2 * 10**9
"""Uptime is in whole seconds, and is read a moment before it is dated."""


def restarts(recent: Recent) -> Iterator[Diagnosis]:
    now = recent.now
    for server in now.servers:
        restart = server.restart
        if not restart or not is_news(restart.at_ns, server, now, restart.seen_ns):
            continue
        if restart.at_ns - _UPTIME_ERROR_NS > _lent_until_ns(recent, server.slot):
            ago = format_duration((now.taken_ns - restart.at_ns) / 1e9)
            message = f"The server restarted {ago} ago, which ended every session that it had."
            yield Diagnosis("server_restarted", message, server.name, since_ns=restart.at_ns)


def _lent_until_ns(recent: Recent, slot: str | None) -> int:
    """A sweep restarts its servers, and its last restart may be found only after it has ended."""
    until_ns = recent.now.taken_ns
    for snapshot in (recent.now, *reversed(recent.past)):
        if any(it.id == slot and it.lease and it.lease.lent for it in snapshot.slots):
            return until_ns
        until_ns = snapshot.taken_ns
    return 0


def stuck_replicas(recent: Recent) -> Iterator[Diagnosis]:
    for server in recent.now.servers:
        for replica in server.replicas if server.state == "watched" else ():
            name = " ".join(filter(None, ["Replication", replica.channel, "from", replica.source]))
            behind = (
                f" {format_duration(replica.lag_seconds)} behind" if replica.lag_seconds else ""
            )
            if blocked := _blocked(f"{name} is stuck{behind}", server, recent.now):
                yield blocked
                break
            if cause := _cause(replica, server, recent):
                message = f"{name} is stuck{behind}: {cause.rstrip('.')}."
                yield Diagnosis("replica_stuck", message, server.name)


def _blocked(opening: str, server: ServerStatus, now: Snapshot) -> Diagnosis | None:
    if not server.lock_waits:
        return None
    sessions = {it.id: it for it in now.sessions if it.server == server.name}
    for chain in chains(server.lock_waits):
        holder = sessions.get(chain.root or 0)
        for _, wait in chain.links:
            waiter = sessions.get(wait.waiting)
            is_applier = waiter and waiter.own_thread and waiter.user in ("system user", "startup")
            if is_applier and wait.seconds >= BRIEF_SECONDS:
                whom = f"session {chain.root}" if chain.root else f"a {wait.what}"
                message = f"{opening}: its applier waits for {whom}"
                message += f" on {wait.on}" * bool(wait.on)
                found = Diagnosis("replica_stuck", f"{message}.", server.name, chain.root or None)
                return with_culprit(found, now, client_of(holder)) if holder else found
    return None


def _cause(replica: Replica, server: ServerStatus, recent: Recent) -> str | None:
    if replica.error:
        return replica.error
    if not replica.running:
        return None  # Somebody stopped all of it, on purpose.
    if not replica.applying:
        return "its applier is stopped"
    past = [
        (it.observed_ns or 0, same)
        for it in recent.of(server.name, _STILL_SECONDS + 5)
        for same in it.replicas
        if same.channel == replica.channel
    ]
    if not replica.receiving and len(past) > 1 and not past[-2][1].receiving:
        return "it is not connected to its source"
    is_still = all(it.position == replica.position and it.lag_seconds for _, it in past)
    if is_still and (seconds := (past[-1][0] - past[0][0]) / 1e9) >= _STILL_SECONDS:
        return f"it has applied nothing for at least {format_duration(seconds)}"
    return None
