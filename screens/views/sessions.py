"""Sessions: every connection, with its transaction, locks, process, run and lease."""

from collections.abc import Sequence
from operator import attrgetter

from console.base.text import counted, format_duration
from console.watch.snapshot import ServerStatus, SessionKey, Snapshot
from probes.records import Session
from screens.lines import Cell, Line, line
from screens.panes.graphs import Graph, Graphs
from screens.panes.table import Column, number
from screens.panes.text import Problems, Text
from screens.views.diagnoses import Diagnoses
from screens.views.frame import Frame
from screens.views.server.blocking import BlockingTree
from screens.views.server.session import Joins, SessionDetail, key_of, statement_of, subject_of
from screens.views.view import Subject, View, ViewContext, ViewTable

IDLE_COMMANDS = ("Sleep", "idle")


class SessionTable(ViewTable[Session]):
    def __init__(self, empty: str = "No sessions.") -> None:
        self.joins = Joins()
        self.hides_idle = False
        server, user, lease = map(attrgetter, ("server", "user", "lease"))
        columns: list[Column[Session]] = [
            number("Id", attrgetter("id")),
            Column("Stale", lambda s: (self.joins.stale.get(s.server, ""), "bad"), optional=True),
            Column("Server", self._server, value=server, folds=server, optional=True, most=20),
            Column("User", user, value=user, folds=user, most=16, spare=4),
            Column("Host", attrgetter("host"), value=attrgetter("host"), most=21, spare=9),
            Column("DB", lambda s: s.db or "", folds=attrgetter("db"), most=24, spare=6),
            Column("Command", self._command, value=attrgetter("command"), most=16),
            number("Time", attrgetter("seconds"), format_duration),
            number("Trx", self._transaction_seconds, _age, optional=True),
            Column("Waits", lambda s: self.joins.blocking(s), optional=True, most=26),
            Column("Locks", self._locks, optional=True, most=16, spare=3),
            number("Pid", attrgetter("pid"), spare=2),
            Column("Run", lambda s: s.run or "", folds=attrgetter("run"), optional=True, spare=5),
            Column("Lease", lambda s: s.lease or "", folds=lease, optional=True, most=12, spare=8),
            Column("State", lambda s: (s.state or "", "faint"), optional=True, most=31, spare=1),
            Column("Statement", statement_of, share=0.3),
        ]
        super().__init__("Sessions", columns, key_of, empty=empty, note=_note)

    def update(self, snapshot: Snapshot, sessions: Sequence[Session]) -> None:
        """Blockers, then busy ones, the oldest on top; then idle ones by id, to keep still."""
        self.joins = joins = Joins(snapshot.servers, snapshot.taken_ns)
        rows = sorted(sessions, key=attrgetter("id"))
        if len(snapshot.servers) > 1:
            rows.sort(key=attrgetter("server"))
        holding = {*joins.transactions, *joins.blocks, *joins.locks}
        ids = {session_id for _, session_id in holding}
        busy: list[Session] = []
        idle: list[Session] = []
        for row in rows:
            is_holder = ids and row.id in ids and key_of(row) in holding
            if row.command in IDLE_COMMANDS and not is_holder:
                idle.append(row)
            else:
                busy.append(row)
        busy.sort(key=attrgetter("seconds"), reverse=True)
        if joins.blocks:
            busy.sort(key=self._rank)
        self.title = f"Sessions ({len(idle)} idle hidden)" if self.hides_idle else "Sessions"
        self.show(busy if self.hides_idle else busy + idle)

    def selected_text(self) -> str:
        return (self.selected.info if self.selected else "") or super().selected_text()

    def subject(self) -> Subject:
        session = self.selected
        return subject_of(session, self.joins.slot_of(session)) if session else Subject()

    def opened(self, context: ViewContext) -> View | None:
        return SessionDetail(context, self.selected) if self.selected else None

    def in_sight(self) -> list[SessionKey]:
        return list(map(key_of, self.visible))

    def _rank(self, session: Session) -> tuple[bool, int]:
        """Brief waits move nothing."""
        key = key_of(session)
        blocked = [it for it in self.joins.blocks.get(key, ()) if it.seconds >= 1]
        return not blocked or key in self.joins.waits, -len(blocked)

    def _server(self, session: Session) -> str:
        return session.server if len(self.joins.servers) > 1 else ""

    def _command(self, session: Session) -> Cell:
        if session.is_dump:
            return session.command, "special"
        return session.command, "" if session.command in IDLE_COMMANDS else "good"

    def _transaction_seconds(self, session: Session) -> int | None:
        transaction = self.joins.transactions.get(key_of(session))
        return transaction.seconds if transaction else None

    def _locks(self, session: Session) -> Cell:
        return ", ".join(self.joins.locks.get(key_of(session), ())), "special"


def _age(seconds: int) -> Cell:
    return format_duration(seconds), "warning"


def _note(session: Session) -> Line:
    return line((session.note, "warning")) if session.note else ()


class SessionsView(View):
    title = "Sessions"
    hints = ("detail", "server", "kill", "threads", "filter", "sort", "idle", "pause", "copy")

    def __init__(self, context: ViewContext) -> None:
        super().__init__(context)
        self._diagnoses = Diagnoses()
        self._load = Graphs()
        self._tree = BlockingTree()
        self._outside = Text("Seen from outside", indent=2)
        self._problems = Problems()
        self._prepared = Text("Prepared transactions")
        self._prepared.essential = True
        self.table = self._focus = SessionTable()
        below = (self._outside, self._prepared, self._problems)
        self.panes = (self._diagnoses, self._load, self._tree, self.table, *below)

    def update(self, frame: Frame) -> None:
        snapshot = frame.snapshot
        self._diagnoses.tell(snapshot.diagnoses, says_where=len(snapshot.servers) > 1)
        self._load.graphs = load_graphs(frame)
        self._tree.update(snapshot, snapshot.servers)
        self._outside.show([_from_outside(it) for it in snapshot.servers if it.clients])
        self._problems.tell(snapshot.unknown)
        self._prepared.show(
            [
                line((f"{server.name}: ", "warning"), "; ".join(server.prepared))
                for server in snapshot.servers
                if server.prepared
            ]
        )
        self.table.empty = why_no_sessions(snapshot.servers, partial=bool(snapshot.unknown))
        self.table.update(snapshot, snapshot.sessions)


def why_no_sessions(servers: Sequence[ServerStatus], *, partial: bool) -> str:
    """An empty list is not "none" while some server went unread."""
    unread = [
        f"{it.name} has {counted(len(it.clients), 'connection')}, seen from outside"
        if it.clients
        else f"{it.name} is {it.state}"
        for it in servers
        if it.state != "watched"
    ]
    if unread:
        return f"No sessions seen; {', '.join(unread)}."
    return "No sessions seen, but the list may be partial." if partial else "No sessions."


def _from_outside(server: ServerStatus) -> Line:
    pids = dict.fromkeys(f"pid {it.pid}" for it in server.clients if it.pid)
    whose = f", of {', '.join(pids)}" if pids else ""
    return line((f"{server.name}: ", "bold"), counted(len(server.clients), "connection") + whose)


def load_graphs(frame: Frame) -> list[Graph]:
    servers = frame.snapshot.servers
    limit = servers[0].max_connections if len(servers) == 1 else None
    return [
        _load_graph(frame, "queries", "queries/s"),
        _load_graph(frame, "connected", "connected", f"/{limit}" if limit else ""),
        _load_graph(frame, "running", "running"),
        _load_graph(frame, "transactions", "transactions"),
    ]


def _load_graph(frame: Frame, name: str, label: str, ending: str = "") -> Graph:
    values = frame.series(name)
    reading = "unknown" if values[-1] is None else f"{values[-1]:,.0f}{ending}"
    return Graph(label, reading, values, scale="{:,.0f}".format)
