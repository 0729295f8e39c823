"""A pane of wrapped text that scrolls: facts, a statement, a log or a file."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence

from console.watch.snapshot import Gap
from screens.colours import coloured
from screens.lines import Cell, Line, line, line_width, plain, span, wrap
from screens.panes.filters import matching
from screens.panes.pane import Pane

KEPT_LINES = 10_000
LONGEST_LINE = 2000
_CONTEXT_LINES = 3


class Text(Pane):
    """Scrolls by paragraph and line within it, so that only what is on screen is ever wrapped."""

    status_at_end = "following"

    def __init__(self, title: str = "", *, follow: bool = False, indent: int = 0) -> None:
        self.title = title
        self._follows = self._at_end = follow
        self._indent = indent
        self._given: Sequence[Line] = ()
        self._paragraphs: Sequence[Line] = ()
        self._wrapped: dict[Line, list[Line]] = {}
        self._width = 80
        self._top = (0, 0)
        self._scrolls = False
        self._first_number = 1
        self._sought: list[str] = []
        self._matches: list[int] = []
        self._found = 0

    @property
    def focusable(self) -> bool:
        return self._scrolls or bool(self.query)

    def show(self, paragraphs: Sequence[Line], dropped: int = 0) -> None:
        """`dropped` paragraphs went from the start since the last time."""
        self._given = paragraphs
        words = self.query.split()
        hiding = " ".join(word for word in words if word.startswith("!"))
        self._paragraphs = matching(paragraphs, hiding, plain) if hiding else paragraphs
        self._sought = [word for word in words if not word.startswith("!")]
        numbers = range(len(self._paragraphs) if self._sought else 0)
        self._matches = matching(numbers, self.query, lambda at: plain(self._paragraphs[at]))
        if dropped and not hiding:
            self._top = (max(0, self._top[0] - dropped), 0)
            self._found -= dropped

    def filter(self, query: str) -> None:
        """Words are searched for, and their lines stay among the others. `!word` hides lines."""
        self.query = query
        self._wrapped.clear()
        self.show(self._given)
        if self._matches:
            self._go_to(min(bisect_left(self._matches, self._top[0]), len(self._matches) - 1))

    def find(self, step: int) -> None:
        if self._matches:
            self._go_to((bisect_left(self._matches, self._found) + step) % len(self._matches))

    def _go_to(self, match: int) -> None:
        self._found, self._at_end = self._matches[match], False
        self._top = self._moved((self._found, 0), -min(_CONTEXT_LINES, self.page // 3))

    def selected_text(self) -> str:
        return "\n".join(map(plain, self._paragraphs))

    def status(self) -> str:
        if self._sought:
            match = min(bisect_left(self._matches, self._found) + 1, len(self._matches))
            return f"match {match} of {len(self._matches)}" if self._matches else "no match"
        if self._follows and self._at_end:
            return self.status_at_end
        first = 1 if self.query else self._first_number
        place = f"line {first + self._top[0]} of {first + len(self._paragraphs) - 1}"
        return place if self._scrolls else ""

    @property
    def near_end(self) -> bool:
        return self._top[0] + 2 * self.page >= len(self._paragraphs)

    def _lines_of(self, index: int) -> list[Line]:
        paragraph = self._paragraphs[index]
        if paragraph not in self._wrapped:
            if len(self._wrapped) > 500:
                self._wrapped.clear()
            room = self._width - 1
            whole = line_width(paragraph) <= room and "\n" not in plain(paragraph)
            marked = _marked(paragraph, self._sought) if self._sought else paragraph
            lines = [marked] if whole else wrap(marked, room, self._indent)
            self._wrapped[paragraph] = [((" ", ""), *each) for each in lines]
        return self._wrapped[paragraph]

    def _use_width(self, width: int) -> None:
        if width != self._width:
            self._width = width
            self._wrapped.clear()

    def wanted(self, width: int) -> int:
        self._use_width(width)
        if len(self._paragraphs) > 100:
            return len(self._paragraphs)
        lines = sum(len(self._lines_of(index)) for index in range(len(self._paragraphs)))
        return lines or bool(self.query)

    def _moved(self, place: tuple[int, int], rows: int) -> tuple[int, int]:
        index, offset = place[0], place[1] + rows
        while offset < 0 < index:
            index -= 1
            offset += len(self._lines_of(index))
        while index < len(self._paragraphs) and offset >= len(self._lines_of(index)):
            offset -= len(self._lines_of(index))
            index += 1
        return index, max(0, offset)

    def _last_page(self) -> tuple[int, int]:
        return self._moved((len(self._paragraphs), 0), -self.page)

    def move(self, rows: int) -> None:
        end = self._last_page()
        if abs(rows) > self.page:
            self._top = end if rows > 0 else (0, 0)
        else:
            self._top = min(end, self._moved(min(end, self._top), rows))
        self._at_end = self._top == end

    def draw(self, width: int, height: int, *, focused: bool) -> list[Line]:
        self._use_width(width)
        self.page = height
        end = self._last_page()
        self._scrolls = end > (0, 0)
        self._top = end if self._follows and self._at_end else min(self._top, end)
        first, offset = self._top
        lines: list[Line] = []
        for index in range(first, len(self._paragraphs)):
            if len(lines) >= offset + height:
                break
            lines += self._lines_of(index)
        return lines[offset : offset + height]


def _marked(paragraph: Line, words: Sequence[str]) -> Line:
    sought = re.compile(f"({'|'.join(map(re.escape, words))})", re.IGNORECASE)
    return tuple(
        (piece, "bold warning selected" if number % 2 else tone)
        for text, tone in paragraph
        for number, piece in enumerate(sought.split(text))
        if piece
    )


class Facts(Text):
    """Named values, one to a line."""

    NAME_WIDTH = 13

    def __init__(self, title: str) -> None:
        super().__init__(title, indent=self.NAME_WIDTH)

    def tell(self, facts: Iterable[tuple[str, Cell | None]]) -> None:
        """Facts without a value are left out."""
        self.show(
            [
                line((f"{name} ".ljust(self.NAME_WIDTH), "faint"), value)
                for name, value in facts
                if value and span(value)[0]
            ]
        )


class Lines(Text):
    """Text that arrives in pieces, of which only the last `KEPT_LINES` lines are kept."""

    def __init__(self, title: str, *, follow: bool = False) -> None:
        super().__init__(title, follow=follow, indent=2)
        self._kept: list[Line] = []
        self._unfinished = ""

    @property
    def focusable(self) -> bool:
        return bool(self._kept)

    def append(self, text: str) -> None:
        if self._unfinished:
            self._kept.pop()
        rows = [
            piece
            for row in (self._unfinished + text).split("\n")
            for piece in _pieces(row.removesuffix("\r"))
        ]
        self._unfinished = rows[-1]
        self._kept += map(coloured, rows if self._unfinished else rows[:-1])
        dropped = max(0, len(self._kept) - KEPT_LINES)
        del self._kept[:dropped]
        self._first_number += dropped
        self.show(self._kept, dropped)


def _pieces(row: str) -> list[str]:
    """A line without end, such as minified JSON, would otherwise be wrapped whole at each key."""
    return [row[at : at + LONGEST_LINE] for at in range(0, len(row) or 1, LONGEST_LINE)]


class Problems(Text):
    """What could not be read. It goes last, so that a gap which comes and goes moves nothing."""

    essential = True

    def __init__(self) -> None:
        super().__init__("Unknown", indent=2)

    def tell(self, gaps: Iterable[Gap]) -> None:
        self.show([line((f"{gap.source}: ", "bold warning"), gap.reason) for gap in gaps])
