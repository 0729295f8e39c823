"""A server that has no room left, and a client that is using it up."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from msgspec.structs import replace

from console.base.text import format_duration
from console.watch.diagnosis.blame import client_of, with_culprit
from console.watch.diagnosis.recent import Recent
from console.watch.snapshot import Diagnosis, ServerStatus
from probes.records import Session

_WINDOWS_SECONDS = (3.5, 8, 20, 60, 200, 600)
_STEPS = 4
# A small server may be full before those have passed, so in its last moments less will do.
_HURRIED_SECONDS, _HURRIED_STEPS = 1.5, 2
_LEAST_GROWTH = 4
# A short rise is a pool that fills, unless it would soon fill the server too.
_HORIZON_IN_WINDOWS = 60
_USUAL_POOL = 10
_REFUSAL_SECONDS = 10
_Point = tuple[float, int]


def full_servers(recent: Recent) -> Iterator[Diagnosis]:
    now, past = recent.now, recent.by_server(_REFUSAL_SECONDS)
    for server in now.servers:
        counts = [it.missed.get("refused", 0) for it in past[server.name]]
        refused = counts[-1] - counts[0] if counts else 0
        is_read = server.state == "watched"
        if not (server.refuses or (is_read and (server.room == 0 or refused > 0))):
            continue
        taken = f"{server.connected} of {server.max_connections} connections"
        largest: list[Session] = []
        if not is_read:
            message = "The server is full, and turns away labdeck too"
        elif (server.room or 0) > 1:
            # Whoever filled it may have left, so nobody who is there now is named.
            message = f"The server was just full, and refused {refused}; it now has {taken}"
        else:
            is_short = not server.room and (server.connected or 0) < (server.max_connections or 0)
            message = f"The server is full: {taken}"
            message += " (the rest reserved or labdeck's)" * is_short
            message += f", and it refused {refused}" * (refused > 0)
            largest = _largest(it for it in now.sessions if it.server == server.name)
        if not largest:
            yield Diagnosis("connections_full", f"{message}.", server.name)
            continue
        idle = sum(it.is_idle for it in largest)
        message += f"; one client has {len(largest)}, {idle} of them idle."
        yield _of_client(Diagnosis("connections_full", message, server.name), largest[0], recent)


def leaks(recent: Recent) -> Iterator[Diagnosis]:
    past = recent.by_server(_WINDOWS_SECONDS[-1])
    for server in recent.now.servers:
        if server.state != "watched" or not server.room:
            continue
        points = [
            (it.observed_ns / 1e9, it.connected)
            for it in past[server.name]
            if it.observed_ns and it.connected is not None and it.state == "watched"
        ]
        if not points or points[-1][1] - min(count for _, count in points) < _LEAST_GROWTH:
            continue
        windows = [(_last(points, seconds, _STEPS), _STEPS) for seconds in _WINDOWS_SECONDS]
        latest = _last(points, _HURRIED_SECONDS, _HURRIED_STEPS)
        if latest and server.room <= 0.75 * (latest[-1][1] - latest[0][1]):
            windows.append((latest, _HURRIED_STEPS))
        for window, steps in windows:
            if _rises(window, steps) and (found := _leak(recent, server, window)):
                yield found
                break


def _last(points: list[_Point], seconds: float, steps: int) -> list[_Point]:
    """The fewest that span so long, or none."""
    for at in reversed(range(len(points) - steps)):
        if points[-1][0] - points[at][0] >= seconds:
            return points[at:]
    return []


def _rises(window: list[_Point], steps: int) -> bool:
    """Its floor goes up step by step, whatever comes and goes above that."""
    if not window or window[-1][1] - window[0][1] < _LEAST_GROWTH:
        return False
    edges = [1 + (len(window) - 1) * step // steps for step in range(steps + 1)]
    floors = [min(count for _, count in window[a:b]) for a, b in pairwise(edges)]
    return window[0][1] <= floors[0] and all(a < b for a, b in pairwise(floors))


def _leak(recent: Recent, server: ServerStatus, window: list[_Point]) -> Diagnosis | None:
    seconds, growth = window[-1][0] - window[0][0], window[-1][1] - window[0][1]
    rate = growth / seconds
    left = (server.room or 0) / rate
    sessions = [it for it in recent.now.sessions if it.server == server.name]
    if not (server.identity and server.identity.engine == "postgresql"):  # It lists them by age.
        sessions.sort(key=lambda it: it.id)
    # What is leaked is not used again: about half has been idle for half of the window.
    forgotten = [it for it in sessions[-2 * growth :] if it.is_idle and seconds / 4 <= it.seconds]
    leaked = _largest(it for it in forgotten if it.seconds <= seconds + 1)
    if left > _HORIZON_IN_WINDOWS * seconds or 5 * len(leaked) < 2 * growth:
        return None
    if max(it.seconds for it in leaked) < 0.6 * seconds:
        return None  # These come and go.
    own = [it for it in sessions if _may_be_one_client(it, leaked[0])]
    if len(own) <= min(_USUAL_POOL, (server.max_connections or 0) // 2):
        return None
    earlier = own[-growth:][: growth // 3]
    if sum(it.is_idle and it.seconds >= 0.4 * seconds for it in earlier) < 0.9 * len(earlier):
        return None  # They are used again, if seldom.
    pace = f"{rate:.1f} a second" if rate >= 1 else f"{60 * rate:.1f} a minute"
    message = (
        f"Connections leak at {pace}: {server.connected} of {server.max_connections} are taken, "
        f"and the server is full in about {format_duration(max(1, left))}."
    )
    return _of_client(Diagnosis("connection_leak", message, server.name), leaked[-1], recent)


def _of_client(found: Diagnosis, example: Session, recent: Recent) -> Diagnosis:
    """One session stands for the client from look to look, so that it stays one problem."""
    told = {it.session for it in recent.told(found.kind, example.server)}
    for session in recent.now.sessions if told else ():
        is_alike = (session.server, _client(session)) == (example.server, _client(example))
        if session.id in told and is_alike:
            example = session
    return with_culprit(replace(found, session=example.id), recent.now, client_of(example))


def _client(session: Session) -> object:
    return session.pid or client_of(session)


def _may_be_one_client(one: Session, other: Session) -> bool:
    """Only sessions that were on screen may have been traced to their process."""
    return one.pid == other.pid if one.pid and other.pid else client_of(one) == client_of(other)


def _largest(sessions: Iterable[Session]) -> list[Session]:
    """Those of the client that has most."""
    clients: dict[object, list[Session]] = defaultdict(list)
    for session in sessions:
        if not session.own_thread:
            clients[_client(session)].append(session)
    return max(clients.values(), key=len, default=[])
