"""A pane: one titled band of a view. Views stack them, and share out the height."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from screens.lines import BLANK, Line, fit_line, line, line_width

_SLIVER = 4
_ROOMY = 7
"""With this many lines for each pane, the blank ones between them are always kept."""


class Pane(ABC):
    title = ""
    query = ""
    """The filter, as typed."""
    page = 1
    """How many rows were last on screen."""
    essential = False
    """It keeps its place on a screen too small for every pane."""
    least = _SLIVER
    """The lines that it gets, if it wants them, before any pane gets more."""
    room: int | None = None
    """The lines that it takes however much it has to show, so that those below keep still."""

    @property
    def focusable(self) -> bool:
        return False

    @abstractmethod
    def wanted(self, width: int) -> int:
        """The lines that would show all of it, without its title. 0 hides the pane."""

    @abstractmethod
    def draw(self, width: int, height: int, *, focused: bool) -> list[Line]:
        """At most `height` lines, formatting nothing that is out of sight."""

    def status(self) -> str:
        """Counts and position, for the title's line."""
        return ""

    def aside(self) -> str:
        """What ends the title's line, and is the first to be cut."""
        return ""

    def move(self, rows: int) -> None:
        """Move the selection, or scroll."""

    def move_sideways(self, columns: int) -> None:
        """Where the selection is a cell."""

    def filter(self, query: str) -> None:
        self.query = query

    def find(self, step: int) -> None:
        """Go to the next (1) or previous (-1) match of a search."""

    def selected_text(self) -> str:
        """What the copy key copies."""
        return ""


def stack(panes: Sequence[Pane], focus: Pane | None, width: int, height: int) -> list[Line]:
    """Exactly `height` lines: the panes that have something to show, top to bottom."""
    wants = {pane: want + bool(pane.title) for pane in panes if (want := pane.wanted(width))}
    wants |= {pane: pane.room for pane in wants if pane.room}
    gaps = len(wants) - 1 if height >= _ROOMY * len(wants) > 0 else 0
    heights = _shared(wants, focus, height - gaps)
    spare = height - sum(heights.values())
    lines: list[Line] = []
    for pane in wants:
        if not (room := heights.get(pane, 0)):
            continue
        if pane.title and lines and spare > 0:
            lines.append(BLANK)
            spare -= 1
        titled = bool(pane.title) and room > 1
        body = pane.draw(width, room - titled, focused=pane is focus)
        if titled:
            lines.append(_title(pane, width, focused=pane is focus))
        lines += body + [BLANK] * (room - titled - len(body) if pane.room else 0)
    return (lines + [BLANK] * height)[:height]


def _shared(wants: dict[Pane, int], focus: Pane | None, height: int) -> dict[Pane, int]:
    """Small panes get what they want and large ones share the rest, unless all would be slivers."""
    least = {pane: min(want, pane.room or pane.least) for pane, want in wants.items()}
    if focus in wants:
        least[focus] = min(wants[focus], max(_SLIVER, height // 2))
    bottom_first = reversed(wants)
    for pane in sorted(bottom_first, key=lambda pane: (pane is focus, pane.essential)):
        if pane is focus or pane.essential:  # These shrink before one of them goes.
            while (
                sum(least.values()) > height
                and least[big := max(least, key=least.__getitem__)] > _SLIVER
            ):
                least[big] -= 1
        if len(least) > 1 and sum(least.values()) > height:
            del least[pane]
    heights = {pane: min(lines, height) for pane, lines in least.items()}
    for _ in range(height - sum(heights.values())):
        if not (growing := [pane for pane in heights if heights[pane] < wants[pane]]):
            break
        heights[min(growing, key=heights.__getitem__)] += 1
    return heights


def _title(pane: Pane, width: int, *, focused: bool) -> Line:
    status = pane.status()
    words = line(
        ("━ " if focused else "─ ", "accent" if focused else "rule"),
        (f"{pane.title} ", "bold accent" if focused else "bold"),
        (f"{status} " if status else "", "faint"),
        (f"/{pane.query} " if pane.query else "", "bold warning"),
        (f"{aside} " if (aside := pane.aside()) else "", "faint"),
    )
    return fit_line((*words, ("─" * (width - line_width(words)), "rule")), width)
