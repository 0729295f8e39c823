"""Slots and their servers: the tables, and one slot in detail."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import chain
from operator import attrgetter

from console.base.text import format_duration, format_moment
from console.watch.snapshot import LeaseStatus, ServerStatus, SlotStatus, Snapshot, Waiter
from screens.lines import Cell, Line, between, line, state, width_of
from screens.panes.graphs import sparkline
from screens.panes.table import Column, Table, number, person
from screens.panes.text import Facts, Problems
from screens.views.diagnoses import Diagnoses
from screens.views.frame import Frame
from screens.views.server.blocking import BlockingTree
from screens.views.sessions import SessionTable, why_no_sessions
from screens.views.view import Subject, View, ViewContext, ViewTable
from screens.views.workers import WorkerTable

_LOAD_WIDTH = 20
_QUIET_QUERIES = 50
"""The least top of a load graph, so that an idle server does not look busy."""


class SlotTable(ViewTable[SlotStatus]):
    def __init__(self, view: View) -> None:
        self._view = view
        columns: list[Column[SlotStatus]] = [
            Column("Slot", lambda slot: (slot.id, "bold")),
            Column("State", lambda slot: state(slot.state)),
            person("Owner", lambda slot: slot.lease.owner if slot.lease else ""),
            number("Held", self._held, format_duration),
            number("Expires", self._left, _expiry, optional=True),
            Column("Reason", lambda s: s.lease.reason if s.lease else "", optional=True, spare=1),
            Column("Why", attrgetter("why"), least=60, most=60),
        ]
        super().__init__("Slots", columns, attrgetter("id"), note=self._whole_why)

    def subject(self) -> Subject:
        slot = self.selected
        return Subject(slot.id, slot.lease.run if slot.lease else None) if slot else Subject()

    def opened(self, context: ViewContext) -> View | None:
        return SlotDetail(context, self.selected.id) if self.selected else None

    def _held(self, slot: SlotStatus) -> float | None:
        return (self._view.now_ns - slot.lease.since_ns) / 1e9 if slot.lease else None

    def _left(self, slot: SlotStatus) -> float | None:
        expires_ns = slot.lease.expires_ns if slot.lease else None
        return (expires_ns - self._view.now_ns) / 1e9 if expires_ns else None

    def _whole_why(self, slot: SlotStatus) -> Line:
        """The selected slot's sentence, wherever the column cuts any of them short."""
        cut = any(width_of(each.why) > self.last_column_width for each in self.rows)
        return line((f"{slot.id}: ", "bold"), slot.why) if cut else ()


def _expiry(seconds: float) -> Cell:
    if seconds <= 0:
        return "expired", "bad"
    return f"in {format_duration(seconds)}", "warning" if seconds < 300 else ""


def queue_table(view: View) -> Table[Waiter]:
    columns: list[Column[Waiter]] = [
        Column("Owner", attrgetter("owner")),
        Column("Wants", lambda waiter: waiter.slot or "any slot"),
        number("Waited", lambda w: (view.now_ns - w.since_ns) / 1e9, format_duration),
        Column("Reason", attrgetter("reason")),
    ]
    return Table("Queue", columns, attrgetter("owner", "since_ns"))


class ServerTable(ViewTable[ServerStatus]):
    def __init__(self) -> None:
        self._frame: Frame | None = None
        self._counts: Counter[str] = Counter()
        self._busiest = 0.0
        columns: list[Column[ServerStatus]] = [
            Column("Server", attrgetter("name")),
            Column("State", lambda server: state(server.state)),
            Column("Seen", self._seen, optional=True, right=True),
            Column("Address", attrgetter("address"), spare=2),
            number("Sessions", self._sessions),
            number("Trx", lambda s: s.count_of("transactions", len(s.transactions))),
            number("Queries/s", _queries_per_second, "{:,.0f}".format),
            Column("Load", self._load, spare=1),
            Column("Version", lambda server: (_version(server), "faint"), spare=3),
        ]
        super().__init__("Servers", columns, attrgetter("name"))

    def update(self, frame: Frame, servers: Sequence[ServerStatus]) -> None:
        self._frame = frame
        self._counts = Counter(map(attrgetter("server"), frame.snapshot.sessions))
        recent = (frame.series("queries", server.name)[-_LOAD_WIDTH:] for server in servers)
        self._busiest = max(filter(None, chain.from_iterable(recent)), default=0)
        self.show(servers)

    def subject(self) -> Subject:
        server = self.selected
        return Subject(server.slot, server=server.name) if server else Subject()

    def opened(self, context: ViewContext) -> View | None:
        from screens.views.server.detail import ServerDetail  # It would slow the first screen.

        return ServerDetail(context, self.selected.name) if self.selected else None

    def _sessions(self, server: ServerStatus) -> int | None:
        return len(server.clients) or server.count_of("sessions", self._counts[server.name])

    def _seen(self, server: ServerStatus) -> Cell:
        if server.state == "watched" or not self._frame or not server.observed_ns:
            return ""
        return f"{between(server.observed_ns, self._frame.snapshot.taken_ns)} ago", "warning"

    def _load(self, server: ServerStatus) -> Cell:
        values = self._frame.series("queries", server.name) if self._frame else ()
        return sparkline(values, _LOAD_WIDTH, max(self._busiest, _QUIET_QUERIES)), "graph"


def _queries_per_second(server: ServerStatus) -> float | None:
    return server.queries_per_second if server.state == "watched" else None


def _version(server: ServerStatus) -> str:
    return f"{server.identity.engine} {server.identity.version}" if server.identity else ""


class SlotDetail(View):
    hints = (
        "back",
        "acquire",
        "release",
        "renew",
        "sql",
        "run",
        "drift",
        "reset",
        "takeover",
        "clear",
    )

    def __init__(self, context: ViewContext, slot_id: str) -> None:
        super().__init__(context)
        self.title = f"slot {slot_id}"
        self._id, self.about = slot_id, Subject(slot_id)
        self._facts = Facts(f"Slot {slot_id}")
        self._drift: list[tuple[str, Cell]] = []
        self._problems = Problems()
        self._servers = ServerTable()
        self._sessions = self._focus = SessionTable()
        self._workers = WorkerTable()
        self._diagnoses, self._tree = Diagnoses(), BlockingTree()
        lists = (self._tree, self._sessions, self._workers, self._servers)
        self.panes = (self._diagnoses, self._facts, *lists, self._problems)

    async def load(self) -> None:
        from screens.views.drift import known_drift_facts  # It would slow the first screen.

        self._drift = await known_drift_facts(self.context, self._id)

    def reload_key(self, snapshot: Snapshot) -> Hashable:
        return tuple((it.state, it.lease) for it in snapshot.slots if it.id == self._id)

    def update(self, frame: Frame) -> None:
        snapshot = frame.snapshot
        servers = [server for server in snapshot.servers if server.slot == self._id]
        names = {f"slot {self._id}", *(server.name for server in servers)}
        gaps = [gap for gap in snapshot.unknown if gap.source in names]
        if slot := next((each for each in snapshot.slots if each.id == self._id), None):
            self.about = Subject(slot.id, slot.lease.run if slot.lease else None)
            self._facts.tell(
                [
                    ("State", state(slot.state)),
                    ("Why", slot.why),
                    *(_lease_facts(slot.lease) if slot.lease else ()),
                    ("Last idle", format_moment(slot.last_idle_ns) if slot.last_idle_ns else None),
                    *(("Prepared XA", (xa, "warning")) for s in servers for xa in s.prepared),
                    *self._drift,
                ]
            )
        self._diagnoses.tell(it for it in snapshot.diagnoses if it.slot == self._id)
        self._tree.update(snapshot, servers)
        self._problems.tell(gaps)
        self._servers.update(frame, servers)
        self._sessions.empty = why_no_sessions(servers, partial=bool(gaps))
        self._sessions.update(snapshot, [s for s in snapshot.sessions if s.server in names])
        self._workers.update(frame, [w for w in snapshot.workers if w.slot == self._id])


def _lease_facts(lease: LeaseStatus) -> list[tuple[str, str | None]]:
    until = f"until {format_moment(lease.expires_ns)}" if lease.expires_ns else "with no expiry"
    return [
        ("Owner", lease.owner + " (a batch tool)" * lease.batch),
        ("Lease", f"{lease.id}, since {format_moment(lease.since_ns)}, {until}"),
        ("Reason", lease.reason),
        ("Run", lease.run),
    ]
