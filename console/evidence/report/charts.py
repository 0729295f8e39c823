"""A recording boiled down, in flat memory, to what the report draws."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from console.base.text import format_bytes
from console.evidence.diagnoses import keep_episode
from console.watch.recording.events import fully_read
from console.watch.snapshot import CaseStatus, Diagnosis, Snapshot

WIDTH, HEIGHT = 760, 150
COLUMNS = 380
MAX_SERIES = 8
MAX_STATEMENTS = 200
MAX_STATEMENT_CHARACTERS = 2000


class Span(NamedTuple):
    """The time axis that every chart shares."""

    start_ns: int
    end_ns: int

    @property
    def seconds(self) -> float:
        return max(self.end_ns - self.start_ns, 1) / 1e9

    def x(self, moment_ns: int) -> float:
        return round(WIDTH * self.offset(moment_ns) / self.seconds, 1)

    def offset(self, moment_ns: int) -> float:
        """Seconds from its start."""
        return (min(max(moment_ns, self.start_ns), self.end_ns) - self.start_ns) / 1e9

    def ticks(self) -> list[tuple[float, float]]:
        """Each tick's place and its seconds."""
        steps = (0.001, 0.01, 0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 14400)
        step = next((step for step in steps if self.seconds / step <= 8), self.seconds / 4)
        moments = [count * step for count in range(int(self.seconds / step) + 1)]
        return [(round(WIDTH * moment / self.seconds, 1), moment) for moment in moments]


class Line(NamedTuple):
    name: str
    path: str
    peak: str


class Plot(NamedTuple):
    lines: list[Line]
    levels: list[tuple[float, str]]
    left_out: int


class Bar(NamedTuple):
    case: CaseStatus
    x: float
    width: float
    marks: list[tuple[float, str]]


@dataclass
class Statement:
    text: str
    server: str
    first_ns: int
    samples: int = 0


class Tally:
    """Each series keeps its peak in each column. A column with no reading is a gap, never 0."""

    def __init__(self, span: Span) -> None:
        self.span = span
        self.statements: dict[tuple[str, str], Statement] = {}
        self.more_statements = False
        self.gaps: Counter[str] = Counter()
        self.diagnoses: dict[Hashable, Diagnosis] = {}
        """Each episode, as it was last worded."""
        self._heaps: dict[str, dict[int, int]] = defaultdict(dict)
        self._gc: dict[str, dict[int, int]] = defaultdict(dict)
        self._columns: set[int] = set()
        self._rss: dict[str, dict[int, int]] = defaultdict(dict)
        self._sessions: dict[str, dict[int, int]] = defaultdict(dict)

    def add(self, snapshot: Snapshot) -> None:
        column = round(self.span.x(snapshot.taken_ns) * COLUMNS / WIDTH)
        self._columns.add(column)
        rss: Counter[str] = Counter()
        for worker in snapshot.workers:
            if worker.rss > 0:
                rss[f"{worker.kind} on {worker.slot}" if worker.slot else worker.kind] += worker.rss
        _keep_peaks(self._rss, column, rss)
        self._add_heaps(column, snapshot)
        for it in snapshot.diagnoses:
            if (it.key, it.since_ns) in self.diagnoses or len(self.diagnoses) < MAX_STATEMENTS:
                keep_episode(self.diagnoses, it)
        counts = Counter(session.server for session in snapshot.sessions)
        _keep_peaks(self._sessions, column, {name: counts[name] for name in fully_read(snapshot)})
        for session in snapshot.sessions:
            if session.info:
                self._see(session.info[:MAX_STATEMENT_CHARACTERS], session.server, snapshot)
        for gap in (f"{gap.source}: {gap.reason}" for gap in snapshot.unknown):
            if gap in self.gaps or len(self.gaps) < MAX_STATEMENTS:
                self.gaps[gap] += 1

    def _add_heaps(self, column: int, snapshot: Snapshot) -> None:
        for worker in snapshot.workers:
            if jvm := worker.jvm:
                name = worker.case or worker.label
                limit = format_bytes(min(jvm.heap_max, 1 << 60))
                _keep_peaks(self._heaps, column, {f"{name} (limit {limit})": jvm.heap_used})
                if jvm.gc_share is not None and 0 <= jvm.gc_share <= 1:
                    _keep_peaks(self._gc, column, {name: round(100 * jvm.gc_share)})

    def heap_plot(self) -> Plot | None:
        return self._plot(self._heaps, format_bytes)

    def gc_plot(self) -> Plot | None:
        return self._plot(self._gc, "{:.0f}%".format)

    def _see(self, text: str, server: str, snapshot: Snapshot) -> None:
        if (text, server) not in self.statements and len(self.statements) >= MAX_STATEMENTS:
            self.more_statements = True
            return
        first = Statement(text, server, snapshot.taken_ns)
        self.statements.setdefault((text, server), first).samples += 1

    def rss_plot(self) -> Plot | None:
        return self._plot(self._rss, format_bytes)

    def sessions_plot(self) -> Plot | None:
        return self._plot(self._sessions, "{:.0f}".format)

    def _plot(
        self, series: Mapping[str, Mapping[int, int]], label: Callable[[float], str]
    ) -> Plot | None:
        if not series:
            return None
        peaks = Counter({name: max(values.values()) for name, values in series.items()})
        top = 2 ** math.ceil(math.log2(max(2, *peaks.values())))
        lines = [
            Line(name, self._path(series[name], top), label(peak))
            for name, peak in sorted(peaks.most_common(MAX_SERIES))
        ]
        levels = [(HEIGHT * (1 - share), label(top * share)) for share in (0, 0.5, 1)]
        return Plot(lines, levels, len(series) - len(lines))

    def _path(self, values: Mapping[int, int], top: int) -> str:
        strokes = []
        for has_reading, columns in groupby(sorted(self._columns), values.__contains__):
            if has_reading:
                points = (
                    f"{column * WIDTH / COLUMNS:.0f},{HEIGHT * (1 - values[column] / top):.1f}"
                    for column in columns
                )
                strokes.append(f"M{' '.join(points)}h0.1")  # So that a lone reading is a dot.
        return "".join(strokes)


def _keep_peaks(series: dict[str, dict[int, int]], column: int, values: Mapping[str, int]) -> None:
    for name, value in values.items():
        if name in series or len(series) < 32 * MAX_SERIES:
            series[name][column] = max(series[name].get(column, 0), min(value, 1 << 60))


def timeline(cases: Sequence[CaseStatus], span: Span) -> list[Bar]:
    bars = []
    for case in cases:
        if case.started_ns:
            left, right = span.x(case.started_ns), span.x(case.finished_ns or span.end_ns)
            marks = [(span.x(mark.at_ns), mark.name) for mark in case.milestones]
            bars.append(Bar(case, left, round(max(right - left, 2), 1), marks))
    return bars
