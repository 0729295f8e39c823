"""What a trial hears from its relays, and the traps that it sets in them."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from console.lab.pool import Role
from console.suites.faults.plan import When
from console.suites.faults.points import shape_id
from console.suites.faults.records import Point, Shape, Transaction, Trial
from console.suites.faults.relay.conversation import Conversation, Listener, Side
from console.suites.faults.relay.procedures import hides_commits
from console.suites.faults.relay.statements import Statement, functions_made, headline
from console.suites.faults.relay.transactions import Commit

MAX_SHAPES = 500
_COMMITS_AFTERWARDS, _OF_THEM_IN_FULL = 8, 3


@dataclass
class CommitTrap:
    """For one point; else for the next commit, on the server and connection if they are named."""

    side: Side
    point: Point | None = None
    server: Role | None = None
    talk: Conversation | None = None
    at_once: Callable[[], None] = lambda: None
    """Called before any other byte is relayed."""
    aimed_at: Commit | None = None
    sprung: asyncio.Future[tuple[Conversation, Transaction]] = field(default_factory=asyncio.Future)


@dataclass
class StatementTrap:
    when: When
    seen: int = 0
    sprung: asyncio.Future[Conversation] = field(default_factory=asyncio.Future)


class Taps:
    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.commit_trap: CommitTrap | None = None
        self.statement_trap: StatementTrap | None = None
        self.begun: Counter[tuple[Role, str]] = Counter()
        """Commits by shape, those on their way included, so that no two get one number."""
        self.labels: dict[tuple[Role, str], str] = {}
        self.newest_shape_ns = 0

    def shapes(self) -> list[Shape]:
        return [Shape(*key, label, self.begun[key]) for key, label in self.labels.items()]


class Tap(Listener):
    """One server's."""

    def __init__(
        self,
        taps: Taps,
        server: Role,
        functions: frozenset[str],
        procedures: Mapping[str, str] | None = None,
    ) -> None:
        self._taps, self._server, self.functions = taps, server, functions
        self._procedures = procedures or {}
        self._numbers: dict[int, int] = {}

    def holds(self, talk: Conversation, statements: Sequence[Statement]) -> bool:
        trap = self._taps.statement_trap
        if not trap or trap.sprung.done() or trap.when.server not in (None, self._server):
            return False
        wanted = _plain(trap.when.statement or "")
        trap.seen += sum(wanted in _plain(it.text.decode(errors="replace")) for it in statements)
        if trap.seen >= trap.when.nth:
            trap.sprung.set_result(talk)
        return trap.sprung.done()

    def approaching(self, talk: Conversation, commit: Commit) -> Side | None:
        taps, key = self._taps, self._key(commit)
        if key not in taps.labels:
            self.functions |= functions_made(commit.forms)
        taps.begun[key] += 1
        self._numbers[id(commit)] = nth = taps.begun[key]
        trap = taps.commit_trap
        if not trap or trap.aimed_at or trap.sprung.done():
            return None
        if point := trap.point:
            is_due = key == (point.shape.server, point.shape.id) and nth >= point.nth
        else:
            is_due = trap.server in (None, self._server) and trap.talk in (None, talk)
        trap.aimed_at = commit if is_due else None
        return trap.side if is_due else None

    def committed(self, commit: Commit) -> None:
        taps, key, nth = self._taps, self._key(commit), self._numbers.pop(id(commit))
        if key not in taps.labels:
            if len(taps.labels) < MAX_SHAPES:
                taps.labels[key], taps.newest_shape_ns = commit.label, time.time_ns()
                if hides_commits(commit, self._procedures):
                    taps.trial.uncut.append(headline(commit.sent[-1].statement.form))
            else:
                self.unfollowed(f"the worker commits in more than {MAX_SHAPES} shapes")
        afterwards = taps.trial.afterwards
        if taps.trial.injections and len(afterwards) < _COMMITS_AFTERWARDS:
            statements = commit.statements() if len(afterwards) < _OF_THEM_IN_FULL else ()
            afterwards.append(self._transaction(commit, nth, statements))

    def withdrawn(self, commit: Commit) -> None:
        del self._numbers[id(commit)]
        self._taps.begun[self._key(commit)] -= 1
        if (trap := self._taps.commit_trap) and trap.aimed_at is commit:
            trap.aimed_at = None

    def caught(self, talk: Conversation, commit: Commit) -> None:
        trap, nth = self._taps.commit_trap, self._numbers.pop(id(commit))
        if trap and not trap.sprung.done():
            trap.at_once()
            self._taps.begun[self._key(commit)] -= trap.side == "before"
            trap.sprung.set_result((talk, self._transaction(commit, nth, commit.statements())))
        else:
            talk.ends.hang_up()

    def unfollowed(self, what: str) -> None:
        if what not in (gaps := self._taps.trial.gaps) and len(gaps) < 10:
            gaps.append(what)

    def _key(self, commit: Commit) -> tuple[Role, str]:
        return self._server, shape_id(commit.shape)

    def _transaction(self, commit: Commit, nth: int, statements: tuple[str, ...]) -> Transaction:
        return Transaction(self._server, commit.label, nth, statements, time.time_ns())


def _plain(text: str) -> str:
    return " ".join(text.lower().split())
