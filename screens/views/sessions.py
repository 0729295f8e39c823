"""Sessions: every connection, with its transaction, locks, process, run and lease."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from operator import attrgetter

from console.base.text import format_duration
from console.watch.snapshot import ServerStatus, SessionKey, Snapshot
from probes.records import LockWait, Session, Transaction
from screens.lines import Cell, Line, between, line
from screens.panes.graphs import Graph, Graphs
from screens.panes.sql import highlighted
from screens.panes.table import Column, number
from screens.panes.text import Facts, Problems, Text
from screens.views.frame import Frame
from screens.views.view import Subject, View, ViewContext, ViewTable

IDLE_COMMANDS = ("Sleep", "idle")
NO_STATEMENT = "no statement"
key_of = attrgetter("server", "id")


class Joins:
    """What the servers say about sessions, by session."""

    def __init__(self, servers: Sequence[ServerStatus] = (), now_ns: int = 0) -> None:
        self.servers = {server.name: server for server in servers}
        self.transactions: dict[SessionKey, Transaction] = {}
        self.locks: dict[SessionKey, list[str]] = defaultdict(list)
        self.waits: dict[SessionKey, list[LockWait]] = defaultdict(list)
        self.blocks: dict[SessionKey, list[LockWait]] = defaultdict(list)
        self.stale = {
            server.name: f"{between(server.observed_ns, now_ns) or '?'} old"
            for server in servers
            if server.state != "watched"
        }
        for server in servers:
            for transaction in server.transactions:
                if transaction.session is not None:
                    self.transactions[server.name, transaction.session] = transaction
            for name, holder in server.named_locks.items():
                if holder is not None:
                    self.locks[server.name, holder].append(name)
            for wait in server.lock_waits:
                self.waits[server.name, wait.waiting].append(wait)
                self.blocks[server.name, wait.blocking].append(wait)

    def blocking(self, session: Session) -> Cell:
        blocks, waits = self.blocks.get(key_of(session)), self.waits.get(key_of(session))
        words = []
        if blocks:
            words.append("blocks " + ",".join(map(str, sorted({w.waiting for w in blocks}))))
        if waits:
            words.append("waits for " + ",".join(sorted({str(w.blocking or "XA") for w in waits})))
        return "; ".join(words), "bad" if blocks else "warning"

    def slot_of(self, session: Session) -> str | None:
        server = self.servers.get(session.server)
        return server.slot if server else None


class SessionTable(ViewTable[Session]):
    def __init__(self, empty: str = "No sessions.") -> None:
        self.joins = Joins()
        self.hides_idle = False
        columns: list[Column[Session]] = [
            number("Id", attrgetter("id")),
            Column("Stale", lambda s: (self.joins.stale.get(s.server, ""), "bad"), optional=True),
            Column("Server", self._server, value=attrgetter("server"), optional=True, most=20),
            Column("User", attrgetter("user"), value=attrgetter("user"), most=16, spare=2),
            Column("Host", attrgetter("host"), value=attrgetter("host"), most=21, spare=9),
            Column("DB", lambda s: s.db or "", most=24, spare=5),
            Column("Command", self._command, value=attrgetter("command"), most=16),
            number("Time", attrgetter("seconds"), format_duration),
            number("Trx", self._transaction_seconds, lambda age: (format_duration(age), "warning")),
            Column("Waits", lambda s: self.joins.blocking(s), optional=True, most=18),
            Column("Locks", self._locks, optional=True, most=16, spare=3),
            number("Pid", attrgetter("pid"), spare=1),
            Column("Run", lambda s: s.run or "", optional=True, spare=4),
            Column("Lease", lambda s: s.lease or "", optional=True, most=12, spare=7),
            Column("State", lambda s: (s.state or "", "faint"), optional=True, most=16, spare=8),
            Column("Statement", lambda s: s.info or ""),
        ]
        super().__init__("Sessions", columns, key_of, empty=empty, note=_note)

    def update(self, snapshot: Snapshot, sessions: Sequence[Session]) -> None:
        """Busy sessions first, the oldest on top; then idle ones by id, which keeps them still."""
        self.joins = joins = Joins(snapshot.servers, snapshot.taken_ns)
        rows = sorted(sessions, key=attrgetter("id"))
        if len(snapshot.servers) > 1:
            rows.sort(key=attrgetter("server"))
        holding = {*joins.transactions, *joins.blocks, *joins.locks}
        ids = {session_id for _, session_id in holding}
        busy: list[Session] = []
        idle: list[Session] = []
        for row in rows:
            if row.command in IDLE_COMMANDS and not (row.id in ids and key_of(row) in holding):
                idle.append(row)
            else:
                busy.append(row)
        busy.sort(key=attrgetter("seconds"), reverse=True)
        self.title = f"Sessions ({len(idle)} idle hidden)" if self.hides_idle else "Sessions"
        self.show(busy if self.hides_idle else busy + idle)

    def selected_text(self) -> str:
        return (self.selected.info if self.selected else "") or super().selected_text()

    def subject(self) -> Subject:
        session = self.selected
        return (
            Subject(self.joins.slot_of(session), session.run, pid=session.pid)
            if session
            else Subject()
        )

    def opened(self, context: ViewContext) -> View | None:
        return SessionDetail(context, self.selected) if self.selected else None

    def in_sight(self) -> list[SessionKey]:
        return list(map(key_of, self.visible))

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


def _note(session: Session) -> Line:
    return line((session.note, "warning")) if session.note else ()


class SessionsView(View):
    title = "Sessions"
    hints = ("detail", "filter", "sort", "idle", "pause", "copy")

    def __init__(self, context: ViewContext) -> None:
        super().__init__(context)
        self._load = Graphs()
        self._problems = Problems()
        self._prepared = Text("Prepared transactions")
        self._prepared.essential = True
        self.table = self._focus = SessionTable()
        self.panes = (self._load, self.table, self._prepared, self._problems)

    def update(self, frame: Frame) -> None:
        snapshot = frame.snapshot
        self._load.graphs = [
            _load_graph(frame, "queries", "queries/s"),
            _load_graph(frame, "connected", "connected"),
            _load_graph(frame, "running", "running"),
            _load_graph(frame, "transactions", "transactions"),
        ]
        self._problems.tell(snapshot.unknown)
        self._prepared.show(
            [
                line((f"{server.name}: ", "warning"), ", ".join(server.prepared))
                for server in snapshot.servers
                if server.prepared
            ]
        )
        self.table.empty = why_no_sessions(snapshot.servers, partial=bool(snapshot.unknown))
        self.table.update(snapshot, snapshot.sessions)


def why_no_sessions(servers: Sequence[ServerStatus], *, partial: bool) -> str:
    """An empty list is not "none" while some server went unread."""
    if unread := [f"{each.name} is {each.state}" for each in servers if each.state != "watched"]:
        return f"No sessions seen; {', '.join(unread)}."
    return "No sessions seen, but the list may be partial." if partial else "No sessions."


def _load_graph(frame: Frame, name: str, label: str) -> Graph:
    values = frame.series(name)
    reading = "unknown" if values[-1] is None else f"{values[-1]:,.0f}"
    return Graph(label, reading, values)


class SessionDetail(View):
    hints = ("back", "threads", "copy", "save", "pause")

    def __init__(self, context: ViewContext, session: Session) -> None:
        super().__init__(context)
        self.title = f"session {session.id}"
        self._session = session
        self._facts = Facts(f"Session {session.id} on {session.server}")
        self._statement = self._focus = Text("Statement")
        self.panes = (self._facts, self._statement)

    def update(self, frame: Frame) -> None:
        snapshot, key = frame.snapshot, key_of(self._session)
        found = next((s for s in snapshot.sessions if s.id == key[1] and s.server == key[0]), None)
        session = self._session = found or self._session
        joins = Joins(snapshot.servers, snapshot.taken_ns)
        self.about = Subject(joins.slot_of(session), session.run, pid=session.pid)
        worker = next((each for each in snapshot.workers if each.pid == session.pid), None)
        process = f"{session.pid} {worker.kind} {worker.label}" if worker else session.pid
        self._facts.tell(
            [
                ("Gone", None if found else ("No longer listed; this was the last look.", "bad")),
                ("Stale", (joins.stale.get(session.server, ""), "bad")),
                ("Note", (session.note or "", "warning")),
                ("User", f"{session.user} from {session.host}"),
                ("Database", session.db or ("none", "faint")),
                ("Command", f"{session.command} for {format_duration(session.seconds)}"),
                ("State", session.state),
                ("Transaction", _described(joins.transactions.get(key))),
                ("Blocking", joins.blocking(session)),
                ("Waits on", ", ".join({w.what: 0 for w in joins.waits.get(key, ()) if w.what})),
                ("Named locks", ", ".join(joins.locks.get(key, ()))),
                ("Process", str(process) if process else ("not found on this host", "faint")),
                ("Run", session.run),
                ("Lease", session.lease),
                ("Encoding", "Not UTF-8, so bad bytes are escaped." * session.info_escaped),
            ]
        )
        self._statement.show(
            highlighted(session.info) if session.info else [line((NO_STATEMENT, "faint"))]
        )

    def selected_text(self) -> str:
        return self._session.info or self._facts.selected_text()

    def sessions_in_sight(self) -> Collection[SessionKey]:
        return [key_of(self._session)]


def _described(transaction: Transaction | None) -> Cell:
    if transaction is None:
        return "none seen", "faint"
    return (
        f"{transaction.id} {transaction.state} for {format_duration(transaction.seconds)}, "
        f"rows locked {transaction.rows_locked}, changed {transaction.rows_modified}"
    ), "warning"
