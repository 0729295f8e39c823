"""Small graphs, side by side."""

from collections.abc import Sequence
from typing import NamedTuple

from screens.lines import Line, Span, fit_line, line
from screens.panes.pane import Pane

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_NARROWEST = 18
_HEADROOM = 1.3
"""So that a steady value does not look like a full gauge."""


class Graph(NamedTuple):
    label: str
    reading: str
    values: Sequence[float | None]
    ceiling: float | None = None
    tone: str = "graph"


class Graphs(Pane):
    def __init__(self, title: str = "", rows: int = 1) -> None:
        self.title = title
        self._rows = rows
        self.graphs: Sequence[Graph] = ()

    def wanted(self, width: int) -> int:
        return 1 + self._rows if self.graphs else 0

    def draw(self, width: int, height: int, *, focused: bool) -> list[Line]:
        graphs = self.graphs[: max(1, width // _NARROWEST)]
        each = width // len(graphs)
        lines: list[list[Span]] = [[] for _ in range(height)]
        for graph in graphs:
            label = line(" ", (f"{graph.label} ", "faint"), (graph.reading, "bold"))
            lines[0] += fit_line(label, each)
            for spans, bars in zip(lines[1:], _bars(graph, each - 2, height - 1), strict=True):
                spans.append((f" {bars} ", graph.tone))
        return list(map(tuple, lines))


def sparkline(values: Sequence[float | None], width: int, ceiling: float | None = None) -> str:
    return _bars(Graph("", "", values, ceiling), width, 1)[0]


def _bars(graph: Graph, width: int, rows: int) -> list[str]:
    """Top row first. Zero is a thin line and a gap is a dot, so the two never look alike."""
    values = list(graph.values)[-width:] if width > 0 else []
    highest = max(filter(None, values), default=0)
    top = max(highest, graph.ceiling) if graph.ceiling else highest * _HEADROOM or 1
    eighths = [None if value is None else max(1, round(8 * rows * value / top)) for value in values]
    return [
        "".join(
            (" " if row else "·") if level is None else _EIGHTHS[max(0, min(8, level - 8 * row))]
            for level in eighths
        ).ljust(width)
        for row in reversed(range(rows))
    ]
