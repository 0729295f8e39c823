"""InnoDB's transactions, and the prepared ones."""

import asyncio
import os
import random
import re
import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from probes.looks import LONGEST_REST_SECONDS, MAX_ROWS, text
from probes.mysql import queries as sql
from probes.mysql.asking import Answer, Asker, is_denied, why_unread
from probes.mysql.connection import Rows, StatementFailed
from probes.records import Session, Transaction

# InnoDB refreshes its list only after this long with no reader.
_CACHE_SECONDS = 0.1
_TRIES = 3
_WORTH_SPARING_SECONDS = 0.02
_STAMP = sql.STAMP.encode()


class Open(NamedTuple):
    """A transaction, with what is needed to tell whom it waits for."""

    shown: Transaction
    locks: int
    wanted: str | None
    waited: float


class _Standstill(NamedTuple):
    """A pile-up in which nobody moves. Listing n waiters costs the server n² steps."""

    at: float
    involved: dict[int, Session]

    @classmethod
    def of(cls, opened: list[Open], sessions: Mapping[int, Session]) -> "_Standstill | None":
        numbers = [it.shown.session or 0 for it in opened if it.locks]
        involved = {it: sessions[it] for it in numbers if it in sessions}
        # A clock that has barely begun does not show that it began again.
        is_told = len(involved) == len(numbers) and all(it.seconds >= 2 for it in involved.values())
        return (
            cls(time.monotonic(), involved) if is_told and any(it.wanted for it in opened) else None
        )

    def lasts(self, sessions: Mapping[int, Session]) -> bool:
        """Those with locks are where they were, and no other can have waited for a second."""
        passed = time.monotonic() - self.at
        unmoved = (
            (now := sessions.get(number))
            and now.command == then.command
            and now.seconds > then.seconds + passed - 1.5
            for number, then in self.involved.items()
        )
        slow = (it.id for it in sessions.values() if it.seconds and not it.is_idle)
        return passed < LONGEST_REST_SECONDS and all(unmoved) and self.involved.keys() >= set(slow)


class Transactions:
    """Reads the list, makes sure that it is fresh, and keeps it while a slow server rests."""

    def __init__(self) -> None:
        self.is_fresh = False
        self._stamp: str | None = None
        self._last: list[Open] | None = None
        self._gap: tuple[str, str] | None = None
        self._read_at = 0.0
        self._standstill: _Standstill | None = None

    def statements(self, asker: Asker, *, has_company: bool) -> dict[str, str]:
        """Alone on a server, nobody can keep the list stale, and no look may be spared."""
        if has_company and (self._standstill or not asker.look.pace.is_due("transactions")):
            return {}
        self._stamp = os.urandom(6).hex() if has_company else None
        return sql.transactions(self._stamp)

    async def read(
        self,
        asker: Asker,
        answer: Answer | None,
        sessions: Mapping[int, Session],
        unlisted: set[int],
    ) -> list[Open] | None:
        """`answer` is to `statements`. `unlisted` are the observers."""
        if answer is None and self._standstill and not self._standstill.lasts(sessions):
            self._standstill = None
            answer = (await asker.ask(self.statements(asker, has_company=True))).get("transactions")
        self.is_fresh = answer is not None
        if answer is None:
            span, still_wait = (self._read_at, time.monotonic()), bool(self._standstill)
            self._last = self._last and _aged(self._last, sessions, *span, still_wait=still_wait)
        else:
            rows = await self._unfrozen(asker, answer)
            asker.look.pace.took("transactions", asker.seconds["transactions"])
            self._gap = _gap(rows)
            if rows is None or isinstance(rows, StatementFailed):
                self._last = None
            else:
                self._last = _opened(rows, unlisted)
            is_costly = asker.seconds["transactions"] >= _WORTH_SPARING_SECONDS
            self._standstill = _Standstill.of(self._last or [], sessions) if is_costly else None
        self._read_at = time.monotonic()
        if self._gap:
            asker.look.gap(*self._gap)
        asker.look.cut("transactions", len(self._last or ()) + 1, MAX_ROWS)
        return self._last

    async def _unfrozen(self, asker: Asker, answer: Answer) -> Answer | None:
        for tries_left in reversed(range(_TRIES)):
            if isinstance(answer, StatementFailed) or self._stamp is None:
                return answer
            stamp = self._stamp.encode()
            if any(row[-1] and stamp in row[-1] for row in answer):
                return answer
            if not tries_left or asker.look.seconds_left < 4 * _CACHE_SECONDS:
                break
            await asyncio.sleep(_CACHE_SECONDS * random.uniform(1.1, 2))
            answer = (await asker.ask(sql.transactions(self._stamp)))["transactions"]
        return None


def _gap(answer: Answer | None) -> tuple[str, str] | None:
    if answer is None:
        return "transactions", (
            "transactions are hidden: InnoDB's list is stale, as it is while another client "
            "reads INNODB_TRX ten times a second"
        )
    if not isinstance(answer, StatementFailed):
        return None
    # Without PROCESS the list silently shrinks to one's own sessions; only this error tells.
    if is_denied(answer):
        return "sessions", (
            "the list is partial and transactions are hidden: the account needs GRANT PROCESS"
        )
    return "transactions", why_unread("transactions", answer, "PROCESS")


def _opened(listed: Rows, observers: set[int]) -> list[Open]:
    found = []
    for _, name, state, session, seconds, locked, changed, locks, wanted, waited, query in listed:
        # An observer that has left may still be in the server's cache.
        if not locks and not changed and (session in observers or (query and _STAMP in query)):
            continue
        age = max(0, seconds or 0)
        shown = Transaction(text(name), text(state), session or None, age, locked, changed)
        found.append(Open(shown, locks, wanted and text(wanted), max(0, waited or 0) / 1e6))
    return found


def _aged(
    last: list[Open], sessions: Collection[int], then: float, now: float, *, still_wait: bool
) -> list[Open]:
    # Rounding the moments, not each step between them, keeps the error from adding up.
    seconds, waited = round(now) - round(then), (now - then) * still_wait
    return [
        Open(
            replace(it.shown, seconds=it.shown.seconds + seconds),
            it.locks,
            it.wanted,
            it.waited + waited,
        )
        for it in last
        if it.shown.session is None or it.shown.session in sessions
    ]


def prepared_names(recovered: Rows) -> tuple[str, ...]:
    """As `XA ROLLBACK` takes them."""
    names = []
    for form, length, _, data in recovered:
        parts = [_literal(data[:length]), _literal(data[length:]), str(form)]
        names.append(",".join(parts[: 3 if form != 1 else 2 if data[length:] else 1]))
    return tuple(names)


def _literal(part: bytes) -> str:
    is_plain = re.fullmatch(rb"[ -&(-\[\]-~]*", part)
    return f"'{part.decode()}'" if is_plain else f"X'{part.hex()}'"
