"""Candidates: the frozen builds that a suite can run."""

from collections.abc import Sequence
from operator import attrgetter

from console.base.text import format_bytes, format_moment
from console.lab.candidates.listing import CandidateRow, list_candidates
from console.lab.candidates.selection import left_out_text
from screens.lines import Cell, Line, line
from screens.panes.pages import PAGE_ROWS, Pages, next_offset
from screens.panes.table import Column, Table, number
from screens.views.frame import Frame
from screens.views.view import FactsView, Subject, View, ViewContext


class CandidatesView(View):
    title = "Candidates"
    hints = ("detail", "run", "freeze", "filter", "sort", "copy")
    reload_seconds = 15

    def __init__(self, context: ViewContext) -> None:
        super().__init__(context)
        columns: list[Column[CandidateRow]] = [
            Column("Frozen", lambda row: (format_moment(row.created_ns), "faint")),
            Column("Name", lambda row: row.path.parent.name, most=36),
            Column("Digest", _digest),
            Column("Source", lambda row: row.source_sha256[:12], spare=2),
            number("Jars", attrgetter("jars"), spare=3),
            number("Size", attrgetter("size"), format_bytes, spare=1),
            Column("Project", lambda row: row.repo.name if row.repo else ""),
        ]
        self._table = Table("Candidates", columns, attrgetter("path"), note=_fault)
        empty = f"No candidates yet. Press {context.key('freeze')} to freeze a project."
        self._pages = Pages(self._table, self._fetch, empty)
        self.pages = (self._pages,)
        self.panes = (self._table,)

    async def _fetch(self, offset: int | None) -> tuple[Sequence[CandidateRow], int | None]:
        request = list_candidates.request(offset=offset or 0, limit=PAGE_ROWS)
        page = await self.context.origin.call(request)
        return page.candidates, next_offset(offset, len(page.candidates), page.total)

    def update(self, frame: Frame) -> None:
        self._table.show(self._pages.rows)

    def subject(self) -> Subject:
        return Subject(candidate=str(self._table.selected.path) if self._table.selected else None)

    def selected_text(self) -> str:
        return self.subject().candidate or ""

    def detail(self) -> View | None:
        if not (row := self._table.selected):
            return None
        facts: dict[str, Cell] = {
            "Unusable": (row.fault or "", "bad"),
            "File": str(row.path),
            "Frozen": format_moment(row.created_ns),
            "Digest": row.sha256,
            "Source": row.source_sha256,
            "Jars": "" if row.fault else f"{row.jars}, {format_bytes(row.size)}",
            "Project": str(row.repo or ""),
            "Git": str(row.git or ""),
            "Files": "" if row.fault else str(row.files),
            "Left out": left_out_text(row.left_out or {}, each=50),
            "Jobs": str(row.jobs or ""),
        }
        return FactsView(self.context, row.path.parent.name, facts.items(), self.subject())


def _digest(row: CandidateRow) -> Cell:
    return ("unusable", "bad") if row.fault else (row.sha256[:12], "special")


def _fault(row: CandidateRow) -> Line:
    return line((row.fault, "bad")) if row.fault else ()
