"""A run's cases, each with its timeline and what it is waiting for."""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter

from console.base.text import format_duration
from console.watch.snapshot import CaseStatus, RunStatus
from screens.lines import Cell, Line, between, clock, line, state
from screens.panes.table import Column, Table, number

MAX_MILESTONE_COLUMNS = 10


class CaseTable(Table[CaseStatus]):
    """Each milestone is a column of seconds into the case, as far as the screen has room."""

    def __init__(self) -> None:
        self._now_ns: int | None = None
        self._milestones: list[str] = []
        super().__init__("Cases", self._columns(), attrgetter("name"), note=self._timeline)

    def _columns(self) -> list[Column[CaseStatus]]:
        return [
            Column("Case", attrgetter("name"), most=32),
            Column("State", lambda case: state(case.word)),
            Column("Slot", lambda case: case.slot or "", optional=True),
            number("Time", self._seconds, format_duration),
            *(
                number(name, partial(_reached, name), _offset, spare=len(self._milestones) - index)
                for index, name in enumerate(self._milestones)
            ),
            Column("Detail", self._detail, most=60),
        ]

    def update(self, run: RunStatus | None, now_ns: int) -> None:
        cases = run.cases if run else ()
        self._now_ns = now_ns if run and run.state == "running" else None
        if (names := _milestone_names(cases)) != self._milestones:
            self._milestones = names
            self.use_columns(self._columns())
        # Once it is over, what failed is what the reader came for.
        is_over = run is not None and run.state == "ended"
        self.show(sorted(cases, key=lambda case: is_over and case.state != "failed"))

    def _seconds(self, case: CaseStatus) -> float | None:
        end_ns = case.finished_ns or self._now_ns
        return (end_ns - case.started_ns) / 1e9 if case.started_ns and end_ns else None

    def _detail(self, case: CaseStatus) -> Cell:
        if case.countdown and self._now_ns:
            return waiting_for(case, self._now_ns), "warning"
        return case.cause or case.detail, "bad" if case.word == "failed" else ""

    def _timeline(self, case: CaseStatus) -> Line:
        cells: list[Cell] = []
        for each in case.milestones:
            cells += [f"{each.name} ", (clock(each.at_ns), "accent"), (" › ", "faint")]
        text, tone = line(self._detail(case))[0]
        if text and (cells or len(text) > self.last_column_width):
            return line(*cells, (text, tone))
        return line(*cells[:-1])


def waiting_for(case: CaseStatus, now_ns: int) -> str:
    if case.countdown is None:
        return ""
    label, until_ns = case.countdown.label, case.countdown.until_ns
    if until_ns >= now_ns:
        return f"{label} in {between(now_ns, until_ns)}"
    return f"{label}, {between(until_ns, now_ns)} late"


def _milestone_names(cases: Sequence[CaseStatus]) -> list[str]:
    """In the order of the case that got furthest."""
    fullest_first = sorted(cases, key=lambda case: -len(case.milestones))
    names = dict.fromkeys(each.name for case in fullest_first for each in case.milestones)
    return list(names)[:MAX_MILESTONE_COLUMNS]


def _reached(name: str, case: CaseStatus) -> float | None:
    at_ns = next((each.at_ns for each in case.milestones if each.name == name), None)
    if at_ns is None:
        return None
    return (at_ns - (case.started_ns or case.milestones[0].at_ns)) / 1e9


def _offset(seconds: float) -> Cell:
    return f"{seconds:+.1f}s", "accent"
