"""Small graphs, side by side."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

from console.base.text import format_duration
from screens.lines import Line, Span, fit, fit_line, line
from screens.panes.pane import Pane

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_NARROWEST = 18
_AXIS_WIDTH = 8
_HEADROOM = 1.3
"""So that a steady value does not look like a full gauge."""


class Graph(NamedTuple):
    label: str
    reading: str
    values: Sequence[float | None]
    ceiling: float | None = None
    tone: str = "graph"
    scale: Callable[[float], str] | None = None
    """Words a value, for an axis at its left."""


class Graphs(Pane):
    def __init__(self, title: str = "", rows: int = 1) -> None:
        self.title = title
        self.rows = rows
        self.graphs: Sequence[Graph] = ()
        self.moments: Sequence[float | None] = ()
        """When each of the newest values was read, in seconds."""
        self.whole_seconds: float | None = None
        """The graphs are of a time that is over, and are stretched or squeezed to show it all."""
        self._points = 0

    def status(self) -> str:
        if self.whole_seconds is not None:
            return f"over {format_duration(self.whole_seconds)}"
        shown = [it for it in self.moments[-self._points :] if it is not None]
        return f"last {format_duration(shown[-1] - shown[0])}" if len(shown) > 1 else ""

    def wanted(self, width: int) -> int:
        return 1 + self.rows if self.graphs else 0

    def draw(self, width: int, height: int, *, focused: bool) -> list[Line]:
        graphs = self.graphs[: max(1, width // _NARROWEST)]
        each = width // len(graphs)
        lines: list[list[Span]] = [[] for _ in range(height)]
        self._points = 0
        for graph in graphs:
            label = line(" ", (f"{graph.label} ", "faint"), (graph.reading, "bold"))
            lines[0] += fit_line(label, each)
            has_axis = graph.scale is not None and height > 2 and each >= _NARROWEST
            room = each - 2 - _AXIS_WIDTH * has_axis
            if self.whole_seconds is not None:
                graph = graph._replace(values=_fitted(graph.values, room))
            self._points = max(self._points, min(len(graph.values), room))
            axis = _axis(graph, room, height - 1) if has_axis else [""] * (height - 1)
            bars = _bars(graph, room, height - 1)
            for spans, mark, row in zip(lines[1:], axis, bars, strict=True):
                spans += [(f" {mark}", "faint"), (f"{row} ", graph.tone)]
        return list(map(tuple, lines))


def _fitted(values: Sequence[float | None], width: int) -> list[float | None]:
    """Each column has the peak of the values that fall in it."""
    starts = [len(values) * column // width for column in range(width + 1)] if width > 0 else []
    parts = (values[start : max(end, start + 1)] for start, end in pairwise(starts))
    return [max((it for it in part if it is not None), default=None) for part in parts]


def _axis(graph: Graph, width: int, rows: int) -> list[str]:
    assert graph.scale is not None
    top = fit(graph.scale(_top(graph, width)), _AXIS_WIDTH - 1, right=True)
    return [f"{top}┐", *["│".rjust(_AXIS_WIDTH)] * (rows - 2), "0┘".rjust(_AXIS_WIDTH)]


def _top(graph: Graph, width: int) -> float:
    highest = max(filter(None, graph.values[-width:]), default=0)
    if graph.ceiling:
        return max(highest, graph.ceiling)
    top = highest * _HEADROOM or 1
    return math.ceil(top) if graph.scale else top  # A scale is written in whole numbers.


def percent(share: float | None) -> str:
    return "unknown" if share is None else f"{share:.0%}"


def sparkline(values: Sequence[float | None], width: int, ceiling: float | None = None) -> str:
    return _bars(Graph("", "", values, ceiling), width, 1)[0]


def _bars(graph: Graph, width: int, rows: int) -> list[str]:
    """Top row first. Zero is a thin line and a gap is a dot, so the two never look alike."""
    values = list(graph.values)[-width:] if width > 0 else []
    top = _top(graph, width)
    eighths = [None if value is None else max(1, round(8 * rows * value / top)) for value in values]
    return [
        "".join(
            (" " if row else "·") if level is None else _EIGHTHS[max(0, min(8, level - 8 * row))]
            for level in eighths
        ).ljust(width)
        for row in reversed(range(rows))
    ]
