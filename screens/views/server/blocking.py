"""Who blocks whom, as trees with their roots first."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from console.base.text import format_duration
from console.watch.diagnosis.chains import Chain, chains
from console.watch.diagnosis.locks import BRIEF_SECONDS
from console.watch.snapshot import ServerStatus, SessionKey, Snapshot
from probes.records import LockWait, Session
from screens.lines import Cell, Line, line
from screens.panes.table import Column
from screens.views.server.session import SessionDetail, statement_of, subject_of
from screens.views.view import Subject, View, ViewContext, ViewTable

_LEAVES_SHOWN = 2
_DEEPEST_DRAWN = 6


class Node(NamedTuple):
    server: ServerStatus
    root: int | None
    label: str
    session: Session | None
    wait: LockWait
    """Its own; for a root, the longest that it causes."""
    depth: int = 0


class BlockingTree(ViewTable[Node]):
    least = 7

    def __init__(self) -> None:
        self._has_many_servers = False
        columns: list[Column[Node]] = [
            Column("Session", lambda it: (it.label, "warning" if it.depth else "bold bad")),
            Column(
                "Server", lambda it: it.server.name * self._has_many_servers, optional=True, spare=1
            ),
            Column("For", _lasting, right=True),
            Column("Lock", _lock, most=60),
            Column("Statement", _statement, share=0.3),
        ]
        super().__init__("Blocking", columns, _key, note=self._whole_lock)

    def update(self, snapshot: Snapshot, servers: Sequence[ServerStatus]) -> None:
        """Brief waits are a healthy server's daily work, and would only make the screen jump."""
        self._has_many_servers = len(snapshot.servers) > 1
        nodes: list[Node] = []
        for server in servers:
            is_stuck = any(it.seconds >= BRIEF_SECONDS for it in server.lock_waits)
            if is_stuck and server.state == "watched":
                sessions = {it.id: it for it in snapshot.sessions if it.server == server.name}
                for chain in chains(server.lock_waits):
                    if any(link.wait.seconds >= BRIEF_SECONDS for link in chain.links):
                        nodes += _nodes(server, chain, sessions)
        self.show(nodes)

    def subject(self) -> Subject:
        node = self.selected
        if node is None or node.session is None:
            return Subject(node.server.slot, server=node.server.name) if node else Subject()
        return subject_of(node.session, node.server.slot)

    def opened(self, context: ViewContext) -> View | None:
        session = self.selected.session if self.selected else None
        return SessionDetail(context, session) if session else None

    def in_sight(self) -> list[SessionKey]:
        return [(it.server.name, it.session.id) for it in self.visible if it.session]

    def _whole_lock(self, node: Node) -> Line:
        is_cut = any(len(_lock(it)[0]) > self.width_of("Lock") for it in self.rows[:20])
        return line(_lock(node)) if is_cut else ()


def _key(node: Node) -> object:
    return node.server.name, node.root, node.session.id if node.session else node.wait.blocking


def _nodes(server: ServerStatus, chain: Chain, sessions: dict[int, Session]) -> Iterator[Node]:
    """Of many that wait for one session and block nobody, a few stand for all."""
    name = {None: "unseen", 0: "prepared"}.get(chain.root, str(chain.root))
    yield Node(server, chain.root, name, sessions.get(chain.root or 0), chain.first)
    blockers = {link.wait.blocking for link in chain.links}
    leaves = Counter(it.wait.blocking for it in chain.links if it.wait.waiting not in blockers)
    drawn: Counter[int | None] = Counter()
    for depth, wait in chain.links:
        branch = "  " * (min(depth, _DEEPEST_DRAWN) - 1) + "└ "
        drawn[wait.blocking] += wait.waiting not in blockers
        rest = leaves[wait.blocking] - _LEAVES_SHOWN
        if wait.waiting in blockers or drawn[wait.blocking] <= _LEAVES_SHOWN or rest == 1:
            session = sessions.get(wait.waiting)
            yield Node(server, chain.root, f"{branch}{wait.waiting}", session, wait, depth)
        elif drawn[wait.blocking] == _LEAVES_SHOWN + 1:
            yield Node(server, chain.root, f"{branch}{rest} more", None, wait, depth)


def _lasting(node: Node) -> str:
    if node.depth:
        return format_duration(node.wait.seconds)
    return format_duration(node.session.seconds) if node.session else ""


def _lock(node: Node) -> tuple[str, str]:
    wait = node.wait
    if node.depth and node.session is None:
        return "", ""
    verb, mode = ("wants", wait.wanted) if node.depth else ("holds", wait.held)
    words = [verb, wait.what, wait.on and f"on {wait.on}", mode and f"({mode})"]
    return " ".join(filter(None, words)), ""


def _statement(node: Node) -> Cell:
    if node.session:
        return statement_of(node.session)
    return "" if node.depth else (node.wait.prepared or "", "faint")
