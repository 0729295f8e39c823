"""The console's one Textual widget. It repaints only the lines that changed."""

from collections.abc import Callable
from functools import cache

from rich.console import Console
from rich.segment import Segment
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from screens.lines import BLANK, Line, Span, fit_line
from screens.terminal.theme import style_of


class Canvas(Widget):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[Line] = []
        self._look = ("dark", 0)
        self._endings: dict[int, tuple[int, str]] = {}
        """For each line written directly, the number of blanks that it ends in, and their tone."""

    def paint(
        self, lines: list[Line], theme: str, width: int, write: Callable[[str], None] | None = None
    ) -> None:
        """With `write`, changed lines go straight to the terminal, so nothing may lie over them.

        That saves Textual's compositing, and the wait for its next frame.
        """
        before, self.lines = self.lines, lines
        if self._look != (theme, width) or len(before) != len(lines):
            self._look, self._endings = (theme, width), {}
            self.refresh()
        elif changed := [y for y, each in enumerate(lines) if each != before[y]]:
            if write:
                console = self.app.console
                write("".join([self._sequences(y, console) for y in changed]))
            else:
                self._endings = {}
                self.refresh(*(Region(0, y, width, 1) for y in changed))

    def _sequences(self, y: int, console: Console) -> str:
        """What turns the old line into the new one. Blanks that both end in are left alone."""
        runs, (blanks_before, tone_before) = self._runs(y), self._endings.pop(y, (0, ""))
        # Terminals differ on how wide other characters are, and so on where the blanks begin.
        if runs and all(text.isascii() for text, _ in runs):
            text, tone = runs[-1]
            blanks = len(text) - len(text.rstrip(" "))
            self._endings[y] = blanks, tone
            if tone == tone_before:
                runs[-1] = text[: len(text) - min(blanks, blanks_before)], tone
        theme = self._look[0]
        toned = [text.join(_around(console, theme, tone)) for text, tone in runs]
        return f"\x1b[{y + 1};1H{''.join(toned)}"

    def render_lines(self, crop: Region) -> list[Strip]:
        """Lines come with their final colours, so Textual's styling pass is skipped."""
        theme, width = self._look
        strips = [
            Strip([Segment(text, style_of(theme, tone)) for text, tone in self._runs(y)], width)
            for y in crop.line_range
        ]
        if crop.column_span == (0, width):
            return strips
        return [strip.crop_extend(*crop.column_span, None) for strip in strips]

    def _runs(self, y: int) -> list[Span]:
        runs: list[Span] = []
        for text, tone in fit_line(self.lines[y] if y < len(self.lines) else BLANK, self._look[1]):
            if runs and runs[-1][1] == tone:
                text = runs.pop()[0] + text
            runs.append((text, tone))
        return runs


@cache
def _around(console: Console, theme: str, tone: str) -> list[str]:
    """The sequences that start a tone and end it."""
    return Strip([Segment(" ", style_of(theme, tone))]).render(console).split(" ")
