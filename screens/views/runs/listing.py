"""Runs: those under way, from the snapshot, above those that ended, from a query."""

from collections.abc import Hashable, Sequence
from operator import attrgetter

from console.base.text import format_duration, format_moment
from console.evidence.queries import list_batch_bundles
from console.runs.queries import list_runs
from console.watch.snapshot import RunStatus, Snapshot
from screens.lines import Cell, meter
from screens.panes.pages import PAGE_ROWS, Pages, next_offset
from screens.panes.table import Column, number, person
from screens.views.frame import Frame
from screens.views.runs.case_page import CasePage
from screens.views.runs.cases import CaseTable, waiting_for
from screens.views.runs.detail import RunDetail, outcome, subject_of
from screens.views.runs.disk import DiskLine
from screens.views.view import Subject, View, ViewContext, ViewTable

_METER_WIDTH = 8


class RunTable(ViewTable[RunStatus]):
    def __init__(self, context: ViewContext, recent: int | None = None) -> None:
        """With `recent`, only that many past runs are listed."""
        self._context, self._recent = context, recent
        self._now_ns = 0
        self.marked: list[RunStatus] = []
        columns: list[Column[RunStatus]] = [
            Column("Run", self._id, value=attrgetter("id"), most=36, keeps_end=True),
            Column("Name", attrgetter("name"), most=20, optional=True),
            Column("Suite", attrgetter("suite"), spare=2),
            Column("State", outcome),
            Column("Cases", _progress),
            person("Owner", attrgetter("owner"), spare=3),
            Column("Slots", lambda run: ",".join(run.slots), most=12, spare=4),
            Column("Started", lambda run: (format_moment(run.started_ns), "faint"), spare=5),
            number("Time", self._seconds, format_duration),
            Column("Now", self._doing, spare=1),
        ]
        super().__init__("Runs", columns, attrgetter("bundle"))
        start = "" if context.origin.readonly else f" Press {context.key('run')} to start a suite."
        self.pages = Pages(self, self._fetch, f"No runs yet.{start}")
        self.empty = "No run is going."

    async def _fetch(self, offset: int | None) -> tuple[Sequence[RunStatus], int | None]:
        request = list_runs.request(offset=offset or 0, limit=self._recent or PAGE_ROWS)
        page = await self._context.origin.call(request)
        return page.runs, None if self._recent else next_offset(offset, len(page.runs), page.total)

    def update(self, frame: Frame) -> None:
        self._now_ns = frame.snapshot.taken_ns
        live = sorted(frame.snapshot.runs, key=attrgetter("started_ns"), reverse=True)
        bundles = {run.bundle for run in live}
        self.show([*live, *(run for run in self.pages.rows if run.bundle not in bundles)])

    def subject(self) -> Subject:
        return subject_of(self.selected) if self.selected else Subject()

    def opened(self, context: ViewContext) -> View | None:
        return RunDetail(context, self.selected) if self.selected else None

    def _id(self, run: RunStatus) -> Cell:
        is_marked = any(it.bundle == run.bundle for it in self.marked)
        return (f"{run.id} *", "bold accent") if is_marked else run.id

    def _seconds(self, run: RunStatus) -> float | None:
        end_ns = self._now_ns if run.state == "running" else run.finished_ns
        return (end_ns - run.started_ns) / 1e9 if end_ns else None

    def _doing(self, run: RunStatus) -> Cell:
        going = [case for case in run.cases if case.state in ("running", "draining")]
        if run.state == "ended" and (why := next((it for it in run.cases if it.cause), None)):
            return f"{why.name}: {why.cause}", "bad"
        if run.state != "running" or not going:
            return run.phase, "faint"
        return ", ".join(
            f"{case.name} ({waiting_for(case, self._now_ns)})" if case.countdown else case.name
            for case in going
        )


class BatchTable(RunTable):
    """Bundles that the batch tools left in the config's `folders`."""

    def __init__(self, context: ViewContext) -> None:
        super().__init__(context)
        self.title, self.empty = "Batch tools' bundles", ""
        self.pages = Pages(self, self._fetch, "")

    async def _fetch(self, offset: int | None) -> tuple[Sequence[RunStatus], int | None]:
        page = await self._context.origin.call(list_batch_bundles.request(offset=offset or 0))
        return page.runs, next_offset(offset, len(page.runs), page.total)


def _progress(run: RunStatus) -> Cell:
    if not run.cases:
        return ""
    over = sum(case.state in ("done", "failed") for case in run.cases)
    for word, tone in (("failed", "bad"), ("incomplete", "warning")):
        if some := sum(case.word == word for case in run.cases):
            return f"{some} of {len(run.cases)} {word}", tone
    tone = "accent" if run.state == "running" else "faint"
    count = f"{over}/{len(run.cases)}"
    return f"{meter(over, len(run.cases), _METER_WIDTH)} {count}", tone


def runs_key(snapshot: Snapshot) -> Hashable:
    return tuple((run.id, run.state) for run in snapshot.runs)


class RunsView(View):
    title = "Runs"
    hints = (
        "detail",
        "run",
        "rerun",
        "mark",
        "compare",
        "replay",
        "log",
        "files",
        "stop",
        "verify",
        "archive",
        "fetch",
        "prune",
        "filter",
    )
    reload_seconds = 15

    def __init__(self, context: ViewContext) -> None:
        super().__init__(context)
        self._table = RunTable(context)
        self._cases = CaseTable()
        self._batch = BatchTable(context)
        self.pages = (self._table.pages, self._batch.pages)
        self._batch.marked = self._table.marked
        self._disk = DiskLine(context)
        self.panes = (self._table, self._batch, self._cases, self._disk)

    async def load(self) -> None:
        await super().load()
        await self._disk.load()

    @property
    def _list(self) -> RunTable:
        return self._batch if self.focus is self._batch else self._table

    def reload_key(self, snapshot: Snapshot) -> Hashable:
        return runs_key(snapshot)

    def update(self, frame: Frame) -> None:
        self._table.update(frame)
        self._batch.show(self._batch.pages.rows)

    def subject(self) -> Subject:
        case = self._cases.selected if self.focus is self._cases else None
        return self._list.subject()._replace(case=case.name if case else None)

    def detail(self) -> View | None:
        if self.focus is self._cases and (case := self._cases.selected):
            return CasePage(self.context, self.subject(), case)
        return self._list.opened(self.context)

    def follow_selection(self, frame: Frame) -> None:
        run = self._list.selected
        self._cases.title = f"Cases of {run.id}:" if run else ""
        self._cases.update(run, frame.snapshot.taken_ns)
