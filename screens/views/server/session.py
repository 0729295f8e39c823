"""One session in full, and what its server says about it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from operator import attrgetter

from console.base.text import format_duration
from console.watch.snapshot import ServerStatus, SessionKey
from probes.records import LockWait, Session, Transaction
from screens.lines import Cell, between, line
from screens.panes.sql import highlighted
from screens.panes.text import Facts, Text
from screens.views.frame import Frame
from screens.views.view import Subject, View, ViewContext

NO_STATEMENT = "no statement"
_MOST_NAMED = 3
key_of = attrgetter("server", "id")


def subject_of(session: Session, slot: str | None) -> Subject:
    return Subject(slot, session.run, pid=session.pid, server=session.server, session=session)


def statement_of(session: Session) -> Cell:
    if session.last_statement:
        return f"last: {session.last_statement}", "faint"
    return session.info or ""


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
                if wait.blocking:
                    self.blocks[server.name, wait.blocking].append(wait)

    def blocking(self, session: Session) -> Cell:
        blocks, waits = self.blocks.get(key_of(session)), self.waits.get(key_of(session))
        words = []
        if blocks:
            words.append(f"blocks {_some({f'#{it.waiting}' for it in blocks})}")
        if waits:
            names = {None: "?", 0: "XA"}
            holders = {names.get(it.blocking, f"#{it.blocking}") for it in waits}
            words.append(f"waits for {_some(holders)}")
        return "; ".join(words), "bad" if blocks else "warning"

    def slot_of(self, session: Session) -> str | None:
        server = self.servers.get(session.server)
        return server.slot if server else None


def _some(names: set[str]) -> str:
    ordered = sorted(names, key=lambda name: (len(name), name))
    return ",".join(ordered) if len(names) <= _MOST_NAMED else f"{len(names)} sessions"


def _awaited(wait: LockWait) -> str:
    words = (wait.what, wait.on and f"on {wait.on}", wait.wanted and f"({wait.wanted})")
    return " ".join(filter(None, words))


class SessionDetail(View):
    hints = ("back", "kill", "threads", "copy", "save", "pause")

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
        self.about = subject_of(session, joins.slot_of(session))
        worker = next((each for each in snapshot.workers if each.pid == session.pid), None)
        process = f"{session.pid} {worker.kind} {worker.label}" if worker else session.pid
        self._facts.tell(
            [
                ("Gone", None if found else ("No longer listed; this was the last look.", "bad")),
                ("Stale", (joins.stale.get(session.server, ""), "bad")),
                ("Note", (session.note or "", "warning")),
                ("User", f"{session.user} from {session.host}"),
                ("Application", session.application),
                ("Database", session.db or ("none", "faint")),
                ("Command", f"{session.command} for {format_duration(session.seconds)}"),
                ("State", session.state),
                ("Transaction", _described(joins.transactions.get(key))),
                ("Blocking", joins.blocking(session)),
                ("Waits on", ", ".join(dict.fromkeys(map(_awaited, joins.waits.get(key, ()))))),
                ("Named locks", ", ".join(joins.locks.get(key, ()))),
                ("Process", str(process) if process else ("not found on this host", "faint")),
                ("Run", session.run),
                ("Lease", session.lease),
                ("Encoding", "Not UTF-8, so bad bytes are escaped." * session.info_escaped),
            ]
        )
        self._statement.title = "Last statement" if session.last_statement else "Statement"
        statement = session.info or session.last_statement
        self._statement.show(
            highlighted(statement) if statement else [line((NO_STATEMENT, "faint"))]
        )

    def selected_text(self) -> str:
        return self._session.info or self._session.last_statement or self._facts.selected_text()

    def sessions_in_sight(self) -> Collection[SessionKey]:
        return [key_of(self._session)]


def _described(transaction: Transaction | None) -> Cell:
    if transaction is None:
        return "none seen", "faint"
    words = f"{transaction.id} {transaction.state} for {format_duration(transaction.seconds)}"
    if transaction.rows_locked is not None:
        words += (
            f", rows locked {transaction.rows_locked}, changed {transaction.rows_modified or 0}"
        )
    return words, "warning"
