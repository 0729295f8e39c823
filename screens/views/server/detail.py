"""A server in full: its figures, what watching costs it, its clients and their statements."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from operator import attrgetter
from typing import NamedTuple

from console.base.text import counted, format_duration
from console.watch.diagnosis.blame import client_of
from console.watch.snapshot import ServerStatus, SessionKey, Snapshot
from probes.records import Replica, Session, StatementTotal
from screens.lines import Cell, between, clock, state
from screens.panes.table import Column, number
from screens.panes.text import Facts, Problems
from screens.views.diagnoses import Diagnoses
from screens.views.frame import Frame
from screens.views.view import FactsView, Subject, View, ViewContext, ViewTable

_GROUPINGS: dict[str, Callable[[Session], str]] = {
    "process": lambda it: f"pid {it.pid}" if it.pid else client_of(it),
    "run": lambda it: " ".join(filter(None, (it.run, it.case))) or "no run",
    "user": attrgetter("user"),
    "application": lambda it: it.application or "unnamed",
}


class Group(NamedTuple):
    name: str
    sessions: list[Session]


class ConnectionTable(ViewTable[Group]):
    def __init__(self) -> None:
        self.grouping = "process"
        self._limit: int | None = None
        columns: list[Column[Group]] = [
            number("Count", lambda it: len(it.sessions)),
            number("Of limit", self._share, "{:.0%}".format, optional=True),
            number("Idle", lambda it: sum(each.is_idle for each in it.sessions)),
            number("Longest idle", _longest_idle, format_duration, spare=1),
            Column("Client", attrgetter("name")),
        ]
        super().__init__("Connections", columns, attrgetter("name"), empty="None seen.")

    def regroup(self) -> None:
        names = list(_GROUPINGS)
        self.grouping = names[(names.index(self.grouping) + 1) % len(names)]

    def update(self, snapshot: Snapshot, server: ServerStatus) -> None:
        self.title, self._limit = f"Connections by {self.grouping}", server.max_connections
        labels = {f"pid {it.pid}": f"pid {it.pid} {it.label}" for it in snapshot.workers}
        groups: dict[str, list[Session]] = defaultdict(list)
        for session in snapshot.sessions:
            if session.server == server.name and not session.own_thread:
                groups[_GROUPINGS[self.grouping](session)].append(session)
        rows = (Group(labels.get(name, name), sessions) for name, sessions in groups.items())
        self.show(sorted(rows, key=lambda it: (-len(it.sessions), it.name)))

    def _share(self, group: Group) -> float | None:
        return len(group.sessions) / self._limit if self._limit else None


def _longest_idle(group: Group) -> int | None:
    return max((it.seconds for it in group.sessions if it.is_idle), default=None)


class StatementTable(ViewTable[StatementTotal]):
    def __init__(self) -> None:
        columns: list[Column[StatementTotal]] = [
            number("Total", attrgetter("seconds"), _brief),
            number("Calls", attrgetter("calls"), "{:,}".format),
            number("Each", lambda it: it.seconds / it.calls, _brief),
            number("Rows", attrgetter("rows"), "{:,}".format, spare=1),
            Column("DB", lambda it: it.db or "", folds=attrgetter("db"), spare=2),
            Column("Statement", attrgetter("text"), share=0.5),
        ]
        super().__init__("Top statements", columns, attrgetter("digest", "db"))

    def update(self, server: ServerStatus) -> None:
        since_ns = server.statements_since_ns
        self.title = "Top statements" + (f" since {clock(since_ns)}" if since_ns else "")
        self.empty = "None has ended since." if since_ns else "None could be read yet."
        self.show(server.statements)

    def selected_text(self) -> str:
        return self.selected.text if self.selected else ""

    def opened(self, context: ViewContext) -> View | None:
        if (total := self.selected) is None:
            return None
        facts = [(column.title, column.text(total)) for column in self.columns]
        return FactsView(context, "statement", facts, Subject())


def _brief(seconds: float) -> str:
    if seconds >= 100:
        return format_duration(seconds)
    return f"{seconds:.1f}s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.1)}f}ms"


class ServerDetail(View):
    hints = ("back", "group", "next_pane", "detail", "sort", "filter", "copy")
    extras = ("statements", "applications")

    def __init__(self, context: ViewContext, name: str) -> None:
        super().__init__(context)
        self.title, self._name = f"server {name}", name
        self._diagnoses = Diagnoses()
        self._facts = Facts(f"Server {name}")
        self._facts.least = 8
        self.connections = ConnectionTable()
        self._statements = self._focus = StatementTable()
        self._problems = Problems()
        lists = (self.connections, self._statements)
        self.panes = (self._diagnoses, self._facts, *lists, self._problems)

    def update(self, frame: Frame) -> None:
        snapshot, name = frame.snapshot, self._name
        self._diagnoses.tell(
            (it for it in snapshot.diagnoses if it.server == name), says_where=False
        )
        self._problems.tell(gap for gap in snapshot.unknown if gap.source == name)
        if server := next((it for it in snapshot.servers if it.name == name), None):
            self.about = Subject(server.slot, server=name)
            self._facts.tell(_facts(server, snapshot.taken_ns))
            self.connections.update(snapshot, server)
            self._statements.update(server)

    def sessions_in_sight(self) -> Collection[SessionKey]:
        """Each is counted under its process."""
        sessions = self.frame.snapshot.sessions if self.frame else ()
        return [(it.server, it.id) for it in sessions if it.server == self._name]


def _facts(server: ServerStatus, now_ns: int) -> Iterator[tuple[str, Cell | None]]:
    if server.state != "watched":
        age = between(server.observed_ns, now_ns)
        yield "State", (server.state + f"; this is {age} old" * bool(age), state(server.state)[1])
    if identity := server.identity:
        up = f", up {format_duration(server.uptime_seconds)}" if server.uptime_seconds else ""
        yield "Server", f"{identity.engine} {identity.version} at {server.address}{up}"
    if server.connected is not None and server.max_connections:
        yield "Connections", f"{server.connected} of {server.max_connections}"
    yield "Seen so far", ", ".join(f"{name} {count:,}" for name, count in server.missed.items())
    for replica in server.replicas:
        yield "Replica", _replica(replica)
    if server.restart:
        yield "Restarted", (clock(server.restart.at_ns), "warning")
    if cost := server.cost:
        slowed = "".join(f"; {part} only every {every:g} s" for part, every in cost.slowed.items())
        words = f"{counted(cost.statements, 'statement')} and {_brief(cost.seconds)} a look{slowed}"
        yield "Watching", (words, "warning" if slowed else "")
    if deadlock := server.deadlock:
        where = f" on {deadlock.on}" if deadlock.on else ""
        yield "Deadlock", (f"{between(deadlock.at_ns, now_ns)} ago{where}", "warning")
        for party in deadlock.parties:
            fate = " (rolled back)" * (party.session == deadlock.victim)
            yield f"  {party.session}", f"{party.statement or 'not kept'}{fate}"


def _replica(replica: Replica) -> Cell:
    lag = "unknown" if replica.lag_seconds is None else format_duration(replica.lag_seconds)
    words = [
        f"{replica.channel} from {replica.source}".strip(),
        f"lag {lag}",
        "receiving" if replica.receiving else "not receiving",
        "applying" if replica.applying else "not applying",
        replica.error,
    ]
    return ", ".join(filter(None, words)), "" if replica.receiving and replica.applying else "bad"
