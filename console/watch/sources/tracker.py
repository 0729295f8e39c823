"""A server's readings, one after another, as a snapshot shows them."""

import time
from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from console.base.redaction import SECRETS
from console.watch.snapshot import Gap, Reading, Restart, ServerStatus
from console.watch.sources.statements import StatementTally
from probes.records import Deadlock, ServerReading, Session, StatementTotal

MAX_STATEMENT_LENGTH = 16_384
_LONGEST_SECRET = 1024
_MISSED = ("deadlocks", "lock timeouts", "refused", "aborted", "failed logins")
_UPTIME_SLACK_SECONDS = 2


class ServerTracker:
    """Keeps the last reading, so that a failed one shows as old rows and never as none."""

    def __init__(self, name: str, address: str, *, local: bool, slot: str | None = None) -> None:
        self._blank = ServerStatus(name, address, "unwatched", slot, local)
        self._status = self._blank
        self._sessions: tuple[Session, ...] = ()
        self._queries: tuple[float, int] | None = None
        self._earlier: ServerReading | None = None
        self._missed: dict[str, int] = {}
        self._restart: Restart | None = None
        self._tally: StatementTally | None = None

    def seen(self, reading: ServerReading) -> Reading:
        counters = reading.counters
        self._follow(reading)
        self._status = replace(
            self._lasting(),
            state="watched",
            observed_ns=time.time_ns(),
            identity=reading.identity,
            transactions=reading.transactions or (),
            prepared=tuple(map(SECRETS.text, reading.prepared or ())),
            named_locks=reading.named_locks,
            lock_waits=tuple(
                replace(it, on=_redacted(it.on), prepared=_redacted(it.prepared))
                for it in reading.lock_waits or ()
            ),
            queries_per_second=self._query_rate(counters.get("queries")),
            connected=counters.get("connected"),
            running=counters.get("running"),
            max_connections=reading.max_connections,
            room=reading.room,
            uptime_seconds=reading.uptime_seconds,
            missed=self._missed,
            deadlock=reading.deadlock and _cleaned_deadlock(reading.deadlock),
            replicas=tuple(replace(it, error=_redacted(it.error)) for it in reading.replicas or ()),
            cost=reading.cost,
            incomplete=("sessions",) * ("sessions" in reading.gaps)
            + ("transactions",) * (reading.transactions is None),
        )
        self._sessions = _all_cleaned(reading.sessions)
        gaps = tuple(Gap(self._blank.name, SECRETS.text(why)) for why in reading.gaps.values())
        return Reading(servers=(self._status,), sessions=self._sessions, unknown=gaps)

    def lost(
        self, state: Literal["down", "unknown"], reason: str, *, is_full: bool = False
    ) -> Reading:
        self._queries = None
        gap = Gap(self._blank.name, SECRETS.text(reason))
        status = replace(self._status, state=state, queries_per_second=None, refuses=is_full)
        return Reading(servers=(status,), sessions=self._sessions, unknown=(gap,))

    def unwatched(self) -> Reading:
        self._status, self._sessions, self._queries = self._lasting(), (), None
        return Reading(servers=(self._status,))

    def count_statements(self, totals: Sequence[StatementTotal]) -> None:
        if self._tally:
            self._tally.add(totals)
        else:
            self._tally = StatementTally(totals, time.time_ns())

    def forget_statements(self) -> None:
        self._tally = None

    def _lasting(self) -> ServerStatus:
        """What has happened stays so, whether or not the server is still watched."""
        return replace(
            self._blank,
            restart=self._restart,
            deadlock=self._status.deadlock,
            statements=self._tally.top if self._tally else (),
            statements_since_ns=self._tally.since_ns if self._tally else None,
        )

    def _follow(self, reading: ServerReading) -> None:
        """Note what happened between the last look and this one."""
        earlier = self._earlier or reading
        self._earlier = replace(reading, sessions=(), transactions=(), statements=None)
        if has_restarted := _has_restarted(earlier, reading):
            now = time.time_ns()
            self._restart = Restart(now - reading.uptime_seconds * 10**9, now)
        before = reading.counters | earlier.counters
        # PostgreSQL keeps its counts, unless it crashed.
        is_kept = reading.identity.engine == "postgresql" and all(
            count >= before[name] for name, count in reading.counters.items() if name in _MISSED
        )
        before = {} if has_restarted and not is_kept else before
        self._missed = self._missed | {
            name: self._missed.get(name, 0) + max(0, reading.counters[name] - before.get(name, 0))
            for name in _MISSED
            if name in reading.counters
        }
        if reading.statements is not None:
            self.count_statements(reading.statements)

    def _query_rate(self, queries: int | None) -> float | None:
        now, earlier = time.monotonic(), self._queries
        self._queries = None if queries is None else (now, queries)
        if queries is None or earlier is None or queries < earlier[1]:
            return None
        return round((queries - earlier[1]) / (now - earlier[0]), 1)


def _has_restarted(earlier: ServerReading, later: ServerReading) -> bool:
    """It is younger than it was, or than it would be by now, and not by a step of its clock."""
    passed = later.asked_at - earlier.asked_at - (earlier.cost.seconds if earlier.cost else 0)
    due = earlier.uptime_seconds + max(0, passed - _UPTIME_SLACK_SECONDS)
    return later.uptime_seconds < due and later.joined_at != earlier.joined_at


def _redacted(text: str | None) -> str | None:
    """Redact before cutting, or the cut could leave half a secret."""
    if text is None:
        return None
    kept = SECRETS.text(text[: MAX_STATEMENT_LENGTH + _LONGEST_SECRET])
    is_cut = len(text) > MAX_STATEMENT_LENGTH + _LONGEST_SECRET
    return f"{kept[:-_LONGEST_SECRET]}…" if is_cut else kept


def _all_cleaned(sessions: tuple[Session, ...]) -> tuple[Session, ...]:
    """Mostly there is nothing to take out, and one search of all statements shows that."""
    talking = [it for it in sessions if it.info or it.last_statement]
    texts = [text for it in talking for text in (it.info, it.last_statement) if text]
    is_short = max(map(len, texts), default=0) <= MAX_STATEMENT_LENGTH
    if is_short and SECRETS.text(joined := "\n".join(texts)) == joined:
        return sessions
    return tuple([_cleaned(it) if it.info or it.last_statement else it for it in sessions])


def _cleaned(session: Session) -> Session:
    info, last = _redacted(session.info), _redacted(session.last_statement)
    is_clean = info == session.info and last == session.last_statement
    return session if is_clean else replace(session, info=info, last_statement=last)


def _cleaned_deadlock(deadlock: Deadlock) -> Deadlock:
    parties = tuple(replace(it, statement=_redacted(it.statement)) for it in deadlock.parties)
    return replace(deadlock, parties=parties)
