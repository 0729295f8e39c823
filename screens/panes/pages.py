"""Rows that come from a paged query, fetched as far as the operator has scrolled."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from screens.panes.table import Table

Row = TypeVar("Row")

PAGE_ROWS = 100
MAX_ROWS = 10_000

Fetch = Callable[[int | None], Awaitable[tuple[Sequence[Row], int | None]]]
"""From where to start, None at first, to a page and where the next one starts, if there is one."""


class Pages(Generic[Row]):
    def __init__(self, table: Table[Row], fetch: Fetch[Row], empty: str) -> None:
        self.rows: list[Row] = []
        self._table, self._fetch, self._empty = table, fetch, empty
        self._next: int | None = None

    def wants_more(self) -> bool:
        near_end = self._table.cursor + self._table.page >= len(self._table.rows)
        return self._table.more and near_end and len(self.rows) < MAX_ROWS

    async def load(self) -> None:
        """The next page if the end is in sight, else the first again, which holds what is new."""
        if self.wants_more():
            page, self._next = await self._fetch(self._next)
            self.rows = self._joined(self.rows, page)
        else:
            page, after = await self._fetch(None)
            known = set(map(self._table.key, self.rows))
            if after is None or not page or self._table.key(page[-1]) not in known:
                self.rows, self._next = list(page), after
            else:
                self.rows = self._joined(page, self.rows)
        self._table.more, self._table.empty = self._next is not None, self._empty

    def _joined(self, first: Sequence[Row], then: Sequence[Row]) -> list[Row]:
        """Pages overlap when rows arrive between two calls."""
        known = set(map(self._table.key, first))
        return [*first, *(row for row in then if self._table.key(row) not in known)]


def next_offset(offset: int | None, count: int, total: int) -> int | None:
    end = (offset or 0) + count
    return end if count and end < total else None
