"""What a trial hears from its relays, and the traps that it sets in them."""

import asyncio
import re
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
_STREAM, _READ = "binlog", re.compile(r"(select|with)\b.*?\bfrom\b", re.DOTALL)
Sign = tuple[Role, str]
"""What a worker does on a server once it has started: a read's form, or a commit's shape."""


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
    def __init__(self, trial: Trial, awaited: frozenset[Sign] = frozenset()) -> None:
        self.trial, self.awaited = trial, awaited
        self.at_work_ns = 0
        """When one of the awaited signs last came."""
        self.used_ns: Counter[Role] = Counter()
        """When each server last had a read or a commit. A driver's greetings do not count."""
        self.last_reads: dict[Role, str] = {}
        self.streams: set[Sign] = set()
        self.commit_trap: CommitTrap | None = None
        self.statement_trap: StatementTrap | None = None
        self.begun: Counter[tuple[Role, str]] = Counter()
        """Commits by shape, those on their way included, so that no two get one number."""
        self.labels: dict[tuple[Role, str], str] = {}
        self.newest_shape_ns = 0

    def shapes(self) -> list[Shape]:
        return [Shape(*key, label, self.begun[key]) for key, label in self.labels.items()]

    def signs_of_work(self) -> frozenset[Sign]:
        """How the worker asked for its input, and the last shape that it came to commit.

        With nothing left to do a right worker commits nothing, but it still asks.
        """
        asking = self.streams or sorted(self.last_reads.items())[:1]  # The source's, if any.
        return frozenset([*asking, *list(self.labels)[-1:]] if asking else ())

    def saw(self, sign: Sign) -> None:
        self.used_ns[sign[0]] = time.time_ns()
        if sign in self.awaited:
            self.at_work_ns = time.time_ns()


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
        for form in (it.form for it in statements if _READ.match(it.form)):
            self._taps.last_reads[self._server] = form
            self._taps.saw((self._server, form))
        trap = self._taps.statement_trap
        if not trap or trap.sprung.done() or trap.when.server not in (None, self._server):
            return False
        wanted = _plain(trap.when.statement or "")
        trap.seen += sum(wanted in _plain(it.text.decode(errors="replace")) for it in statements)
        if trap.seen >= trap.when.nth:
            trap.sprung.set_result(talk)
        return trap.sprung.done()

    def streaming(self) -> None:
        self._taps.streams.add(sign := (self._server, _STREAM))
        self._taps.saw(sign)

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
        taps.saw(key)
        if key not in taps.labels:
            if len(taps.labels) < MAX_SHAPES:
                taps.labels[key], taps.newest_shape_ns = commit.label, time.time_ns()
            else:
                self.unfollowed(f"the worker commits in more than {MAX_SHAPES} shapes")
        # One shape can be safe inside a transaction, and not outside it.
        if key in taps.labels and hides_commits(commit, self._procedures):
            hider = headline(commit.sent[-1].statement.form)
            if hider not in taps.trial.uncut:
                taps.trial.uncut.append(hider)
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
