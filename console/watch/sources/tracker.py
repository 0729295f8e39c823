"""A server's readings, one after another, as a snapshot shows them."""

import time
from typing import Literal

from msgspec.structs import replace

from console.base.redaction import SECRETS
from console.watch.snapshot import Gap, Reading, ServerStatus
from probes.records import ServerReading, Session

MAX_STATEMENT_LENGTH = 16_384
_LONGEST_SECRET = 1024


class ServerTracker:
    """Keeps the last reading, so that a failed one shows as old rows and never as none."""

    def __init__(self, name: str, address: str, *, local: bool, slot: str | None = None) -> None:
        self._blank = ServerStatus(name, address, "unwatched", slot, local)
        self._status = self._blank
        self._sessions: tuple[Session, ...] = ()
        self._queries: tuple[float, int] | None = None

    def seen(self, reading: ServerReading) -> Reading:
        counters = reading.counters
        self._status = replace(
            self._blank,
            state="watched",
            observed_ns=time.time_ns(),
            identity=reading.identity,
            transactions=reading.transactions or (),
            prepared=tuple(map(SECRETS.text, reading.prepared or ())),
            named_locks=reading.named_locks,
            lock_waits=reading.lock_waits or (),
            queries_per_second=self._query_rate(counters.get("queries")),
            connected=counters.get("connected"),
            running=counters.get("running"),
        )
        self._sessions = tuple([it if it.info is None else _cleaned(it) for it in reading.sessions])
        gaps = tuple(Gap(self._blank.name, SECRETS.text(why)) for why in reading.gaps.values())
        return Reading(servers=(self._status,), sessions=self._sessions, unknown=gaps)

    def lost(self, state: Literal["down", "unknown"], reason: str) -> Reading:
        self._queries = None
        gap = Gap(self._blank.name, SECRETS.text(reason))
        status = replace(self._status, state=state, queries_per_second=None)
        return Reading(servers=(status,), sessions=self._sessions, unknown=(gap,))

    def unwatched(self) -> Reading:
        self._status, self._sessions, self._queries = self._blank, (), None
        return Reading(servers=(self._blank,))

    def _query_rate(self, queries: int | None) -> float | None:
        now, earlier = time.monotonic(), self._queries
        self._queries = None if queries is None else (now, queries)
        if queries is None or earlier is None or queries < earlier[1]:
            return None
        return round((queries - earlier[1]) / (now - earlier[0]), 1)


def _cleaned(session: Session) -> Session:
    """Redact before cutting, or the cut could leave half a secret."""
    assert session.info is not None
    info = SECRETS.text(session.info[: MAX_STATEMENT_LENGTH + _LONGEST_SECRET])
    if len(session.info) > MAX_STATEMENT_LENGTH + _LONGEST_SECRET:
        info = f"{info[:-_LONGEST_SECRET]}…"
    return session if info == session.info else replace(session, info=info)
