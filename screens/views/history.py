"""History: who held which slot and why, and what became of each run."""

from collections.abc import Hashable, Sequence
from operator import attrgetter

from console.base.text import format_moment
from console.lab.history import Event, read_history
from console.watch.snapshot import Snapshot
from screens.feed import Frame
from screens.lines import Cell
from screens.views.pages import PAGE_ROWS, Pages
from screens.views.view import FactsView, Scene, Subject, View
from screens.widgets.table import Column, Table

_ALARMING = ("forced", "taken over", "expired", "quarantine", "draining", "crash", "orphan")


class HistoryView(View):
    title = "History"
    hints = ("detail", "filter", "sort", "copy")
    reload_seconds = 5

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        columns: list[Column[Event]] = [
            Column("When", lambda e: (format_moment(e.at_ns), "faint"), value=attrgetter("at_ns")),
            Column("What", _kind),
            Column("Slot", lambda event: event.slot or ""),
            Column("By", attrgetter("by"), most=16),
            Column("Owner", lambda event: event.owner or "", most=16, spare=1),
            Column("Lease", lambda event: event.lease or "", spare=3),
            Column("Run", lambda event: event.run or "", optional=True, most=32, spare=2),
            Column("Detail", attrgetter("detail")),
        ]
        self._table = Table("History", columns, attrgetter("at_ns", "kind", "slot"))
        self._pages = Pages(self._table, self._fetch, "Nothing has happened in this lab yet.")
        self.pages = (self._pages,)
        self.panes = (self._table,)

    async def _fetch(self, before: int | None) -> tuple[Sequence[Event], int | None]:
        page = await self.scene.origin.call(read_history.request(limit=PAGE_ROWS, before=before))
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
        facts = {
            "When": format_moment(event.at_ns),
            "By": event.by,
            "Slot": event.slot,
            "Owner": event.owner,
            "Lease": event.lease,
            "Run": event.run,
            "Detail": event.detail,
        }
        return FactsView(self.scene, event.kind, facts.items(), self.subject())


def _kind(event: Event) -> Cell:
    return event.kind, "warning" if any(word in event.kind for word in _ALARMING) else "accent"
