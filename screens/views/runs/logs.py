"""A run's log as it grows, and the end of a log in its bundle."""

from pathlib import Path

from console.evidence.queries import read_file
from console.runs.queries import LOG_PAGE_BYTES, read_log
from screens.panes.text import Lines
from screens.views.view import Subject, ViewContext

MAX_LOG_PAGES = 4
TAIL_BYTES = 1 << 20


class Log(Lines):
    def __init__(self, context: ViewContext, run: str | None, only: str | None = None) -> None:
        """`only` keeps to one case's workers."""
        super().__init__("Log", follow=True)
        self._context, self._run, self._only = context, run, only
        self._offset: int | None = None

    async def load(self) -> None:
        """Catch up; with a log that grows faster than that, skip to its end."""
        if not self._run:
            return
        for _ in range(MAX_LOG_PAGES):
            request = read_log.request(run=self._run, offset=self._offset, case=self._only)
            page = await self._context.origin.call(request)
            self._offset = page.next_offset
            self.append(page.text)
            if len(page.text.encode()) < LOG_PAGE_BYTES:
                return
        tail = await self._context.origin.call(read_log.request(run=self._run, case=self._only))
        if tail.next_offset - len(tail.text.encode()) >= page.next_offset:
            self._offset = tail.next_offset
            self.append(f"… lines left out here are in the bundle\n{tail.text}")


class FileTail(Lines):
    status_at_end = ""

    def __init__(self, context: ViewContext, subject: Subject, path: str) -> None:
        super().__init__(f"Log {path}", follow=True)
        self._context, self._bundle, self._path = context, Path(subject.bundle or ""), path
        self._next: int | None = 0

    async def load(self) -> None:
        while (offset := self._next) is not None:
            request = read_file.request(bundle=self._bundle, path=self._path, offset=offset)
            page = await self._context.origin.call(request)
            self._next = None if page.binary else page.next_offset
            if offset == 0 and page.size > 2 * TAIL_BYTES:
                self._next = page.size - TAIL_BYTES
                self.append("… its start is in the file below\n")
            else:
                self.append(page.text if page.size else "It is empty.")
