"""A sweep's trials, as commit points against faults."""

from functools import partial
from typing import NamedTuple

from console.watch.snapshot import CaseStatus, RunStatus
from screens.lines import Cell, Line, line
from screens.panes.table import Column, Table

_MARKS = {"done": ("✓", "good"), "failed": ("✗", "bold bad"), "running": ("…", "accent")}
_UNSHOWN = ("not_injected", "unknown")
_CELL_WIDTH = 12


class Point(NamedTuple):
    name: str
    trials: dict[str, CaseStatus]


class Matrix(Table[Point]):
    """The selection is a cell, in brackets. It starts on the first that has failed."""

    essential = True

    def __init__(self) -> None:
        self._faults: list[str] = []
        self._column = 0
        self._counts = ""
        super().__init__("Matrix", [], lambda point: point.name, note=self._note_of)

    @property
    def case(self) -> CaseStatus | None:
        return self.selected.trials.get(self._faults[self._column]) if self.selected else None

    def update(self, run: RunStatus) -> None:
        points: dict[str, Point] = {}
        cells = [(case, case.cell) for case in run.cases if case.cell]
        for case, cell in cells:
            points.setdefault(cell.row, Point(cell.row, {})).trials[cell.column] = case
        if (faults := list(dict.fromkeys(cell.column for _, cell in cells))) != self._faults:
            self._faults, self._column = faults, 0
            trials = (Column(it, partial(self._cell, it), most=_CELL_WIDTH) for it in faults)
            self.use_columns([*trials, Column("Commit", lambda point: point.name)])
        ended = sum(case.state in ("done", "failed") for case, _ in cells)
        failed = sum(case.state == "failed" for case, _ in cells)
        self._counts = f"{ended} of {len(cells)} trials"
        self._counts += f" · {failed} did not pass" * bool(failed)
        is_new = not self.focusable
        self.show(list(points.values()))
        first_failed = next((cell for case, cell in cells if case.state == "failed"), None)
        if is_new and first_failed:
            self.move(list(points).index(first_failed.row))
            self._column = faults.index(first_failed.column)

    def counts(self) -> str:
        return self._counts

    def move_sideways(self, columns: int) -> None:
        self._column = max(0, min(self._column + columns, len(self._faults) - 1))

    def selected_text(self) -> str:
        return self.case.name if self.case else ""

    def _cell(self, fault: str, point: Point) -> Cell:
        case = point.trials.get(fault)
        if case is None or case.cell is None:
            return ""
        mark, tone = _MARKS.get(case.state, ("·", "faint"))
        word = {"converged": "", "not_injected": "missed"}.get(case.cell.outcome, case.cell.outcome)
        if case.cell.outcome in _UNSHOWN or (case.state == "failed" and not word):
            mark, tone = "?", "warning"
        text = f"{mark} {word}".strip()
        is_chosen = self.rows and self.cursor < len(self.rows) and self.case is case
        return f"[{text}]" if is_chosen else f" {text}", tone

    def _note_of(self, point: Point) -> Line:
        if not (case := self.case):
            return line(point.name)
        tone = "bad" if case.state == "failed" else ""
        cut_short = f"{point.name} · " * (len(point.name) > self.last_column_width)
        return line((cut_short, "faint"), (case.detail or case.state, tone))
