"""Lines of toned text: all that a view draws. Nothing here is ever read as markup."""

import time
from collections.abc import Iterable
from functools import lru_cache

from rich.cells import cell_len, chop_cells, set_cell_size

from console.base.text import format_duration, safe_text

Span = tuple[str, str]
"""Text and its tone: one or more names from `screens.terminal.theme`, with spaces between."""
Line = tuple[Span, ...]
Cell = str | Span

BLANK: Line = ()
_STATE_TONES = {
    "good": "free pass done watched healthy ready succeeded live",
    "accent": "leased running",
    "warning": "draining overdue dirty unknown orphaned stale cancelled "
    "incomplete evidence_incomplete",
    "bad": "quarantined down fail failed unhealthy lost",
    "faint": "waiting skipped unwatched",
}
_TONE_OF_STATE = {state: tone for tone, states in _STATE_TONES.items() for state in states.split()}


def span(cell: Cell) -> Span:
    return (cell, "") if isinstance(cell, str) else cell


def line(*cells: Cell) -> Line:
    return tuple(map(span, cells))


def state(word: str) -> Span:
    """A state or verdict in its colour. The word itself says it where there is no colour."""
    return word, _TONE_OF_STATE.get(word, "")


def width_of(text: str) -> int:
    return len(text) if text.isascii() and text.isprintable() else cell_len(safe_text(text))


def line_width(spans: Iterable[Span]) -> int:
    return sum(width_of(text) for text, _ in spans)


def plain(spans: Iterable[Span]) -> str:
    return "".join(text for text, _ in spans)


def fit(text: str, width: int, *, right: bool = False) -> str:
    """Safe text of exactly `width` cells."""
    if not (text.isascii() and text.isprintable()):
        # Combining marks take no cell, so keep spare characters; the rest could never show.
        text = safe_text(text[: 4 * width + 1])
    elif len(text) <= width:
        return text.rjust(width) if right else text.ljust(width)
    spare = width - width_of(text)
    if spare < 0:
        return set_cell_size(text, width - 1) + "…" if width > 0 else ""
    return " " * spare + text if right else text + " " * spare


def fit_line(spans: Iterable[Span], width: int) -> Line:
    """A line of safe text, cut or padded to exactly `width` cells."""
    fitted: list[Span] = []
    for text, tone in spans:
        if 0 < len(text) <= width and text.isascii() and text.isprintable():
            fitted.append((text, tone))
            width -= len(text)
        elif cells := min(width_of(text), width):
            fitted.append((fit(text, cells), tone))
            width -= cells
    return (*fitted, (" " * width, "")) if width > 0 else tuple(fitted)


def spread(left: Line, right: Line, width: int) -> Line:
    """Two ends of one line. The left one gives way."""
    room = width - line_width(right)
    if right and line_width(left) > room and not right[0][0].startswith(" "):
        left = fit_line(left, room - 1)
    return fit_line((*fit_line(left, room), *right), width)


def on(background: str, spans: Iterable[Span]) -> Line:
    return tuple((text, f"{tone} {background}") for text, tone in spans)


def wrap(spans: Line, width: int, indent: int = 0) -> list[Line]:
    """Break a line at spaces and line ends. Later lines start `indent` cells in."""
    indent = min(indent, width // 2)
    lines: list[list[Span]] = [[]]
    used = 0
    for text, tone in spans:
        for word in _words(safe_text(text, keep_lines=True), max(1, width - indent)):
            if word == "\n" or (used + width_of(word.rstrip(" ")) > width and used > indent):
                lines.append([(" " * indent, "")])
                used = indent
            if word != "\n":
                lines[-1].append((word, tone))
                used += width_of(word)
    return [_trimmed(each) for each in lines]


def _words(text: str, longest: int) -> Iterable[str]:
    for number, row in enumerate(text.split("\n")):
        if number:
            yield "\n"
        *spaced, last = row.split(" ")
        for word in (*(word + " " for word in spaced), last):
            if width_of(word) > longest:
                yield from chop_cells(word, longest)
            elif word:
                yield word


def _trimmed(spans: list[Span]) -> Line:
    while spans and not spans[-1][0].strip(" "):
        spans.pop()
    return (*spans[:-1], (spans[-1][0].rstrip(" "), spans[-1][1])) if spans else BLANK


@lru_cache(maxsize=256)
def wrap_short(spans: Line, width: int, most: int, indent: int = 0) -> tuple[Line, ...]:
    """Like `wrap`, for the few sentences that are drawn again at every refresh."""
    lines = wrap(spans, width, indent)
    if len(lines) > most:
        lines[most - 1] = (*lines[most - 1], (" …", "faint"))
    return tuple(lines[:most])


def meter(done: float, total: float, width: int) -> str:
    filled = min(width, round(width * done / total)) if total else 0
    return "■" * filled + "·" * (width - filled)


def between(start_ns: int | None, end_ns: int | None) -> str:
    return "" if start_ns is None or end_ns is None else format_duration((end_ns - start_ns) / 1e9)


def clock(moment_ns: int) -> str:
    return time.strftime("%H:%M:%S", time.localtime(moment_ns // 10**9))
