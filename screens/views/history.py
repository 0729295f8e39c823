"""History: who held which slot and why, and what became of each run."""

from collections.abc import Hashable, Sequence
from operator import attrgetter

from console.base.text import format_moment
from console.lab.history import Event, EventKind, read_history
from console.watch.snapshot import Snapshot
from screens.lines import Cell
from screens.panes.pages import PAGE_ROWS, Pages
from screens.panes.table import Column, Table, person
from screens.views.frame import Frame
from screens.views.view import FactsView, Subject, View, ViewContext

_ALARMING: set[EventKind] = {"release forced", "taken over", "expired", "quarantined", "draining"}


class HistoryView(View):
    title = "History"
    hints = ("detail", "filter", "sort", "copy")
    reload_seconds = 5

    def __init__(self, context: ViewContext) -> None:
        super().__init__(context)
        columns: list[Column[Event]] = [
            Column("When", lambda e: (format_moment(e.at_ns), "faint"), value=attrgetter("at_ns")),
            Column("What", _kind),
            Column("Slot", lambda event: event.slot or ""),
            person("By", attrgetter("by")),
            person("Owner", lambda event: event.owner or "", spare=1),
            Column("Lease", lambda event: event.lease or "", spare=3),
            Column("Run", lambda event: event.run or "", optional=True, most=32, spare=2),
            Column("Detail", attrgetter("detail")),
        ]
        self._table = Table("History", columns, attrgetter("at_ns", "kind", "slot"))
        self._pages = Pages(self._table, self._fetch, "Nothing has happened in this lab yet.")
        self.pages = (self._pages,)
        self.panes = (self._table,)

    async def _fetch(self, before: int | None) -> tuple[Sequence[Event], int | None]:
        page = await self.context.origin.call(read_history.request(limit=PAGE_ROWS, before=before))
        return page.events, page.before

    def reload_key(self, snapshot: Snapshot) -> Hashable:
        return tuple((slot.state, slot.lease) for slot in snapshot.slots)

    def update(self, frame: Frame) -> None:
        self._table.show(self._pages.rows)

    def subject(self) -> Subject:
        event = self._table.selected
        return Subject(run=event.run) if event else Subject()

    def detail(self) -> View | None:
        if not (event := self._table.selected):
            return None
        facts = [(it.title, it.cell(event)) for it in self._table.columns]
        return FactsView(self.context, event.kind, facts, self.subject())


def _kind(event: Event) -> Cell:
    return event.kind, "warning" if event.kind in _ALARMING else "accent"
