"""The console's one Textual widget. It repaints only the lines that changed."""

from collections.abc import Callable
from itertools import groupby
from operator import itemgetter

from rich.segment import Segment
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from screens.lines import BLANK, Line, fit_line
from screens.terminal.theme import style_of


class Canvas(Widget):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[Line] = []
        self._look = ("dark", 0)
        self._strips: dict[Line, Strip] = {}

    def paint(
        self, lines: list[Line], theme: str, width: int, write: Callable[[str], None] | None = None
    ) -> None:
        """With `write`, changed lines go straight to the terminal, so nothing may lie over them.

        That saves Textual's compositing, and the wait for its next frame.
        """
        before, self.lines = self.lines, lines
        if self._look != (theme, width) or len(before) != len(lines):
            self._look, self._strips = (theme, width), {}
            self.refresh()
        elif changed := [y for y, each in enumerate(lines) if each != before[y]]:
            # Scrolling moves lines without changing them, so keep the strips still in use.
            shown = self._strips
            self._strips = {each: shown[each] for each in lines if each in shown}
            if write:
                write("".join(self._over(shown.get(before[y]), y) for y in changed))
            else:
                self.refresh(*(Region(0, y, width, 1) for y in changed))

    def _over(self, old: Strip | None, y: int) -> str:
        """What turns the old line into the new one. Blanks that both end in are left alone."""
        new, console = self._strip(y), self.app.console
        sequences = f"\x1b[{y + 1};1H{new.render(console)}"
        # Terminals differ on how wide other characters are, and so on where the blanks begin.
        if not (old and new and old.render(console).isascii() and sequences.isascii()):
            return sequences
        was, now = next(reversed(old)), next(reversed(new))
        kept = min(len(it.text) - len(it.text.rstrip(" ")) for it in (was, now))
        if not kept or was.style != now.style:
            return sequences
        start, _, style_end = sequences.rpartition(" " * kept)
        return start + style_end

    def render_lines(self, crop: Region) -> list[Strip]:
        """Lines come with their final colours, so Textual's styling pass is skipped."""
        strips = [self._strip(y) for y in crop.line_range]
        if crop.column_span == (0, self._look[1]):
            return strips
        return [strip.crop_extend(*crop.column_span, None) for strip in strips]

    def _strip(self, y: int) -> Strip:
        spans = self.lines[y] if y < len(self.lines) else BLANK
        if spans not in self._strips:
            theme, width = self._look
            runs = groupby(fit_line(spans, width), key=itemgetter(1))
            self._strips[spans] = Strip(
                [
                    Segment("".join(map(itemgetter(0), run)), style_of(theme, tone))
                    for tone, run in runs
                ],
                width,
            )
        return self._strips[spans]
