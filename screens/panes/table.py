"""The one table. It keeps rows as they came, and formats only those on screen."""

import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from math import inf
from operator import countOf, indexOf
from typing import Any, Generic, TypeVar

from screens.lines import Cell, Line, Span, fit, fit_line, line, on, span, width_of, wrap_short
from screens.panes.filters import matching
from screens.panes.pane import Pane

Row = TypeVar("Row")

GAP = 2
MARGIN = 1
NOTE_LINES = 3
REFRESHES_TO_SHRINK = 30


@dataclass(frozen=True)
class Column(Generic[Row]):
    title: str
    cell: Callable[[Row], Cell]
    _: KW_ONLY
    value: Callable[[Row], Any] | None = None
    """What to sort and compare by, where the text will not do."""
    right: bool = False
    most: int = 28
    least: int = 16
    """The last column takes what is left, and spare ones are dropped to leave it this much."""
    share: float = 0
    """And this much of the screen's width."""
    folds: Callable[[Row], Hashable] | None = None
    """Where this is the same on every row, the column is shown once, in the title."""
    spare: int = 0
    """On a narrow screen, the column with the highest goes first. 0 stays."""
    optional: bool = False
    """Hidden until it has something to show."""
    keeps_end: bool = False
    """What is too long loses its start, as a run's id can afford to."""

    def text(self, row: Row) -> str:
        return span(self.cell(row))[0]


def person(title: str, cell: Callable[[Row], Cell], *, spare: int = 0) -> Column[Row]:
    """Unnamed logins differ only at the end: `account@address:port`."""
    return Column(title, cell, most=20, spare=spare, keeps_end=True)


def number(
    title: str,
    value: Callable[[Row], Any],
    shown: Callable[[Any], Cell] = str,
    *,
    spare: int = 0,
    optional: bool = False,
) -> Column[Row]:
    """A column of quantities. A missing one is blank, sorts lowest and matches no comparison."""
    return Column(
        title,
        lambda row: "" if (found := value(row)) is None else shown(found),
        value=lambda row: -inf if (found := value(row)) is None else found,
        right=True,
        spare=spare,
        optional=optional,
    )


def _folds(column: Column[Row], rows: Sequence[Row]) -> bool:
    """A blank optional column hides without that, which saves a pass over thousands of rows."""
    if not (rows and column.folds) or (column.optional and not column.text(rows[0])):
        return False
    first = column.folds(rows[0])
    return first == column.folds(rows[-1]) and countOf(map(column.folds, rows), first) == len(rows)


class Table(Pane, Generic[Row]):
    def __init__(
        self,
        title: str,
        columns: Sequence[Column[Row]],
        key: Callable[[Row], Hashable],
        *,
        empty: str = "",
        note: Callable[[Row], Line] | None = None,
    ) -> None:
        """A table with no rows shows `empty`, or hides. `note` is wrapped below the selection."""
        self.title, self.columns, self.empty = title, columns, empty
        self.key, self._note = key, note
        self._given: Sequence[Row] = ()
        self.rows: Sequence[Row] = ()
        self.visible: Sequence[Row] = ()
        self.cursor = self._top = self._refreshes = 0
        self._chosen: Hashable = None
        self._sorted_by: int | None = None
        self._reversed = False
        self._widths = [0] * len(columns)
        self._width = self.last_column_width = 0
        self._folded: list[int] = []
        self._laid_out: dict[int, int] = {}
        self.dropped: list[Column[Row]] = []
        """The columns that the screen had no room for."""
        self.more = False
        """Further rows exist, and have not been fetched."""

    @property
    def focusable(self) -> bool:
        return bool(self._given or self.query)

    @property
    def selected(self) -> Row | None:
        return self.rows[self.cursor] if self.rows else None

    def use_columns(self, columns: Sequence[Column[Row]]) -> None:
        self.columns, self._widths, self._sorted_by = columns, [0] * len(columns), None
        self._folded = []

    def show(self, rows: Sequence[Row]) -> None:
        """Take new rows. The selection stays on its item, and that item on its line."""
        self._given = rows
        self._refreshes += 1
        if self._refreshes % REFRESHES_TO_SHRINK == 0:
            self._widths = [0] * len(self.columns)
        if self.query:
            texts = {column.title.lower(): column.text for column in self.columns}
            values = {column.title.lower(): column.value for column in self.columns if column.value}
            rows = matching(rows, self.query, self._row_text, texts, values)
        if self._sorted_by is not None:
            column = self.columns[self._sorted_by]
            descending = column.right != self._reversed
            rows = sorted(rows, key=column.value or column.text, reverse=descending)
        elif self._reversed:
            rows = rows[::-1]
        self.rows = rows
        self._folded = [
            index
            for index, column in enumerate(self.columns)
            if index != self._sorted_by and _folds(column, rows)
        ]
        found = self._find_chosen()
        self._top += found - self.cursor
        self.cursor = found

    def _find_chosen(self) -> int:
        nearest = max(0, min(self.cursor, len(self.rows) - 1))
        if self._chosen is None or not self.rows or self.key(self.rows[nearest]) == self._chosen:
            return nearest
        try:
            return indexOf(map(self.key, self.rows), self._chosen)
        except ValueError:
            self._chosen = self.key(self.rows[nearest])
            return nearest

    def move(self, rows: int) -> None:
        """Until a move, and after a leap to the top, the selection rests on the top row."""
        if self.rows:
            self.cursor = max(0, min(self.cursor + rows, len(self.rows) - 1))
            self._chosen = None if rows == -sys.maxsize else self.key(self.rows[self.cursor])

    def filter(self, query: str) -> None:
        self.query = query
        self.show(self._given)

    def sort_by_next(self) -> None:
        """Go through the columns that have content, and then back to the view's own order."""
        start = 0 if self._sorted_by is None else self._sorted_by + 1
        later = (index for index in range(start, len(self.columns)) if self._widths[index])
        self._sorted_by, self._reversed = next(later, None), False
        self._start_over()

    def reverse(self) -> None:
        self._reversed = not self._reversed
        self._start_over()

    def _start_over(self) -> None:
        self._chosen, self.cursor, self._top = None, 0, 0
        self.show(self._given)

    def _row_text(self, row: Row) -> str:
        return "\t".join(column.text(row) for column in self.columns)

    def selected_text(self) -> str:
        return "" if self.selected is None else self._row_text(self.selected)

    def counts(self) -> str:
        total = f"{len(self._given)}{'+' * self.more}"
        return f"{len(self.rows)} of {total}" if self.query else total

    def status(self) -> str:
        parts = [self.counts()] if self._given else []
        if len(self.rows) > len(self.visible):
            parts.append(f"rows {self._top + 1}-{self._top + len(self.visible)}")
        if self._sorted_by is not None:
            parts.append(f"by {self.columns[self._sorted_by].title.lower()}")
        if self._reversed:
            parts.append("reversed")
        return " · ".join(parts)

    def aside(self) -> str:
        folded = (self.columns[index] for index in self._folded)
        named = ((column.title.lower(), column.text(self.rows[0])) for column in folded)
        return " ".join(f"· {title} {text}" for title, text in named if text)

    def width_of(self, title: str) -> int:
        """Of a column, as it was last laid out."""
        return sum(it for at, it in self._laid_out.items() if self.columns[at].title == title)

    def wanted(self, width: int) -> int:
        if self.rows:
            if self._note and width != self._width:  # A note may tell what the columns leave out.
                self._layout(self._cells(self.rows[self.cursor : self.cursor + 1]), width)
            return 1 + len(self.rows) + len(self._note_lines(width))
        return len(self._empty_lines(width))

    def _empty_lines(self, width: int) -> tuple[Line, ...]:
        text = "Nothing matches the filter." if self._given else self.empty
        return wrap_short(line(" ", (text, "faint")), width, NOTE_LINES, MARGIN) if text else ()

    def _note_lines(self, width: int) -> tuple[Line, ...]:
        note = self._note(self.rows[self.cursor]) if self._note else ()
        return wrap_short((*line((" ↳ ", "faint")), *note), width, NOTE_LINES, 3) if note else ()

    def draw(self, width: int, height: int, *, focused: bool) -> list[Line]:
        if not self.rows:
            self.visible = ()
            return list(self._empty_lines(width)[:height])
        note = self._note_lines(width)[: max(0, height - 1 - min(len(self.rows), 2))]
        self.page = max(1, height - 1 - len(note))
        top = min(max(self._top, self.cursor - self.page + 1), self.cursor)
        self._top = top = max(0, min(top, len(self.rows) - self.page))
        self.visible = self.rows[top : top + self.page]
        cells = self._cells(self.visible)
        layout = self._layout(cells, width)
        lines = [self._heading(layout)]
        for offset, row in enumerate(zip(*(cells[index] for index, _ in layout), strict=True)):
            drawn = self._row(layout, row)
            if focused and top + offset == self.cursor:
                drawn = on("selected", fit_line(drawn, width))
            lines.append(drawn)
        return [*lines, *note][-height:]

    def _cells(self, rows: Sequence[Row]) -> list[list[Span]]:
        """Of a folded column only the first, which stands for all."""
        return [
            [
                (cell, "") if isinstance(cell, str) else cell
                for cell in map(column.cell, rows[:1] if index in self._folded else rows)
            ]
            for index, column in enumerate(self.columns)
        ]

    def _layout(self, cells: list[list[Span]], width: int) -> list[tuple[int, int]]:
        """The columns to show, with their widths. Widths seldom shrink, so columns keep still."""
        for index, column in enumerate(self.columns):
            if self._widths[index] < column.most:
                widest = max(map(width_of, {text[: column.most] for text, _ in cells[index]}))
                if widest or not column.optional:
                    widest = max(min(widest, column.most), width_of(column.title))
                    self._widths[index] = max(self._widths[index], widest)
        widths = {index: cells for index, cells in enumerate(self._widths) if cells}
        widths = {index: cells for index, cells in widths.items() if index not in self._folded}
        last = max(widths)
        widths[last] = min(widths[last], self.columns[last].least)
        if any(text for text, _ in cells[last]):
            widths[last] = max(widths[last], int(width * self.columns[last].share))

        def excess() -> int:
            return MARGIN + sum(widths.values()) + GAP * (len(widths) - 1) - width

        self.dropped, self._width = [], width
        for index in sorted(widths, key=lambda index: -self.columns[index].spare):
            if excess() > 0 and self.columns[index].spare and index != self._sorted_by:
                del widths[index]
                self.dropped.insert(0, self.columns[index])
        while excess() > 0 and widths[widest := max(widths, key=widths.__getitem__)] > 6:
            widths[widest] -= 1
        if last in widths and not self.columns[last].right:
            widths[last] -= min(0, excess())
        self.last_column_width, self._laid_out = widths.get(last, 0), widths
        return list(widths.items())

    def _heading(self, layout: list[tuple[int, int]]) -> Line:
        tones = {self._sorted_by: "bold accent"}
        titles = [(self.columns[i].title.upper(), tones.get(i, "bold faint")) for i, _ in layout]
        return self._row(layout, titles)

    def _row(self, layout: list[tuple[int, int]], cells: Sequence[Span]) -> Line:
        """Neighbours of one tone become one span: fewer objects, and fewer bytes to send."""
        spans: list[Span] = []
        run, run_tone, gap = "", "", " " * MARGIN
        for (index, width), (text, tone) in zip(layout, cells, strict=True):
            if text and tone != run_tone:
                spans.append((run, run_tone))
                run, run_tone = "", tone
            if len(text) > width > 1 and self.columns[index].keeps_end:
                text = f"…{text[1 - width :]}"
            run += gap + fit(text, width, right=self.columns[index].right)
            gap = " " * GAP
        return (*spans, (run, run_tone))
