"""A bundle's files, and one of them as text."""

from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path

from console.base.text import format_bytes
from console.evidence.queries import BundleFile, list_files, read_file
from screens.lines import line
from screens.panes.pages import Pages, next_offset
from screens.panes.table import Column, number
from screens.panes.text import Lines
from screens.views.frame import Frame
from screens.views.view import Subject, View, ViewContext, ViewTable


class FileTable(ViewTable[BundleFile]):
    def __init__(self, context: ViewContext, subject: Subject, folder: str = "") -> None:
        columns: list[Column[BundleFile]] = [
            number("Size", attrgetter("size"), format_bytes),
            Column("File", attrgetter("path")),
        ]
        super().__init__("Files" if folder else "Bundle", columns, attrgetter("path"))
        self._folder = folder
        self._context, self._subject = context, subject
        self._bundle = Path(subject.bundle or "")
        self.pages = Pages(self, self._fetch, "No files yet.")

    async def _fetch(self, offset: int | None) -> tuple[Sequence[BundleFile], int | None]:
        request = list_files.request(bundle=self._bundle, folder=self._folder, offset=offset or 0)
        page = await self._context.origin.call(request)
        return page.files, next_offset(offset, len(page.files), page.total)

    def selected_text(self) -> str:
        return str(self._bundle / self.selected.path) if self.selected else ""

    def opened(self, context: ViewContext) -> View | None:
        file = self.selected
        return FileView(context, self._subject, file.path) if file else None


class FilesView(View):
    title = "bundle"
    hints = ("back", "detail", "verify", "archive", "report", "fetch", "filter")
    reload_seconds = 10

    def __init__(self, context: ViewContext, subject: Subject) -> None:
        super().__init__(context)
        self.about = subject
        self._table = FileTable(context, subject)
        self._table.title = f"Bundle {subject.bundle}"
        self.pages = (self._table.pages,)
        self.panes = (self._table,)

    def update(self, frame: Frame) -> None:
        self._table.show(self._table.pages.rows)


class FileView(View):
    hints = ("back", "filter", "copy", "save")

    def __init__(self, context: ViewContext, subject: Subject, path: str) -> None:
        super().__init__(context)
        self.title = path
        self.about, self._bundle = subject, Path(subject.bundle or "")
        self._text = Lines(path)
        self._next: int | None = 0
        self.panes = (self._text,)

    def wants_more(self) -> bool:
        return self._next is not None and self._text.near_end

    async def load(self) -> None:
        if self._next is None:
            return
        request = read_file.request(bundle=self._bundle, path=self.title, offset=self._next)
        page = await self.context.origin.call(request)
        self._next = None if page.binary else page.next_offset
        if page.binary or not page.size:
            self._text.show([line((f"{format_bytes(page.size)}, and no text to show.", "faint"))])
        else:
            self._text.append(page.text)
