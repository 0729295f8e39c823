"""Rules: each worker's memory against its limit, and the runs that the ledger holds."""

from collections.abc import Hashable, Sequence
from operator import attrgetter

from console.base.text import format_bytes, format_duration, format_moment
from console.rules.ledger.records import RuleRun
from console.rules.queries import list_rule_runs
from console.watch.snapshot import RuleWork, Snapshot
from screens.lines import Cell, Line, line, meter
from screens.panes.graphs import Graphs
from screens.panes.pages import PAGE_ROWS, Pages
from screens.panes.table import Column, Table, number
from screens.panes.text import Text
from screens.views.frame import Frame
from screens.views.rules.detail import RuleDetail, memory_graph, memory_tone, outcome
from screens.views.view import Subject, View, ViewContext

_SUITE = "rules"


class RulesView(View):
    title = "Rules"
    hints = ("detail", "run", "stop", "next_pane", "filter", "sort")
    reload_seconds = 15

    def __init__(self, context: ViewContext) -> None:
        super().__init__(context)
        working: list[Column[RuleWork]] = [
            Column("Flow", attrgetter("flow"), most=20),
            Column("Node", attrgetter("node"), most=20),
            Column("Phase", lambda work: (work.phase, "accent"), most=14),
            number("RSS", attrgetter("rss"), format_bytes),
            Column("Of limit", _share),
            number("Limit", attrgetter("memory_limit"), format_bytes),
            number("Peak", attrgetter("peak_rss"), format_bytes, spare=3),
            number("Time", lambda w: (self.now_ns - w.started_ns) / 1e9, format_duration, spare=2),
            Column("Host", attrgetter("host"), most=20, spare=1),
            number("Pid", attrgetter("pid"), spare=5),
            Column("Correlation", attrgetter("correlation"), spare=4),
        ]
        past: list[Column[RuleRun]] = [
            Column("Started", lambda run: (format_moment(run.started_ns), "faint"), spare=1),
            Column("Flow", attrgetter("flow"), most=20),
            Column("Node", attrgetter("node"), most=20),
            Column("State", outcome),
            number("In", _rows_in, "{:,}".format, spare=2),
            number("Written", attrgetter("rows_written"), "{:,}".format),
            number("Quarantined", attrgetter("rows_quarantined"), "{:,}".format),
            number("Peak", attrgetter("peak_rss"), format_bytes, spare=3),
            number("Time", _seconds, format_duration, spare=3),
            Column("Host", attrgetter("host"), most=20, spare=4),
            Column("Correlation", attrgetter("correlation"), spare=5),
        ]
        idle = "No rule worker is running."
        self._working = Table("Rule workers", working, attrgetter("id"), empty=idle)
        self._graphs = Graphs(rows=4)
        self._stores = Text("Stores", indent=2)
        self._past = Table("Past runs", past, attrgetter("id"), note=_why)
        self._note: str | None = None
        self._pages = Pages(self._past, self._fetch, "None yet.")
        self.pages = (self._pages,)
        self.panes = (self._working, self._graphs, self._past, self._stores)

    async def _fetch(self, before: int | None) -> tuple[Sequence[RuleRun], int | None]:
        page = await self.context.origin.call(
            list_rule_runs.request(before=before, limit=PAGE_ROWS)
        )
        self._note = page.note
        return page.runs, page.before

    def reload_key(self, snapshot: Snapshot) -> Hashable:
        return tuple(work.id for work in snapshot.rule_work), len(snapshot.runs)

    def update(self, frame: Frame) -> None:
        work = frame.snapshot.rule_work
        self._working.show(work)
        self._graphs.graphs = [memory_graph(frame, each, each.node) for each in work]
        self._stores.show(
            [
                line(
                    f"{store.name} ",
                    ("healthy ", "good") if store.healthy else ("unhealthy ", "bad"),
                    (store.detail, "faint"),
                )
                for store in frame.snapshot.stores
            ]
        )
        going = {each.id for each in work}
        self._past.empty = self._note or self._past.empty
        self._past.show([run for run in self._pages.rows if run.id not in going])

    def _selected(self) -> RuleWork | RuleRun | None:
        return self._past.selected if self.focus is self._past else self._working.selected

    def subject(self) -> Subject:
        selected = self._selected()
        return Subject(suite=_SUITE, rule_run=selected.id if selected else None)

    def detail(self) -> View | None:
        if not (selected := self._selected()):
            return None
        return RuleDetail(self.context, selected.id, f"{selected.flow}/{selected.node}")


def _share(work: RuleWork) -> Cell:
    if work.rss is None or not work.memory_limit:
        return ""
    share = work.rss / work.memory_limit
    return f"{meter(work.rss, work.memory_limit, 10)} {share:.0%}", memory_tone(work)


def _rows_in(run: RuleRun) -> int | None:
    return run.report.counts.input if run.report and run.report.counts else None


def _seconds(run: RuleRun) -> float | None:
    return (run.finished_ns - run.started_ns) / 1e9 if run.finished_ns else None


def _why(run: RuleRun) -> Line:
    return line((run.message, "bad")) if run.message else ()
