"""Workers: each process tree's kind, CPU, memory, threads and sessions."""

from collections.abc import Sequence
from operator import attrgetter

from console.base.text import format_bytes
from console.watch.snapshot import Worker
from screens.lines import Cell
from screens.panes.graphs import Graph, Graphs, sparkline
from screens.panes.table import Column, number
from screens.panes.text import Facts
from screens.views.frame import Frame
from screens.views.sessions import SessionTable
from screens.views.view import Subject, View, ViewContext, ViewTable

key_of = attrgetter("pid", "start")


class WorkerTable(ViewTable[Worker]):
    def __init__(self, empty: str = "") -> None:
        self._frame: Frame | None = None
        columns: list[Column[Worker]] = [
            number("Pid", attrgetter("pid")),
            Column("Kind", lambda w: (w.kind, "faint" if w.kind == "supervisor" else "special")),
            Column("Slot", lambda w: w.slot or "", optional=True),
            number("CPU", attrgetter("cpu"), "{:.0%}".format),
            number("RSS", attrgetter("rss"), format_bytes),
            Column("Trend", self._trend, value=attrgetter("rss"), spare=1),
            number("Limit", attrgetter("memory_limit"), format_bytes, spare=3),
            number("Threads", attrgetter("threads"), spare=4),
            number("Sessions", attrgetter("sessions")),
            Column("Run", lambda w: w.run or "", optional=True, spare=5, most=32),
            Column("Work", lambda w: "" if w.kind == "supervisor" else w.case or w.label),
        ]
        super().__init__("Workers", columns, key_of, empty=empty)

    def update(self, frame: Frame, workers: Sequence[Worker]) -> None:
        self._frame = frame
        self.show(sorted(workers, key=lambda worker: worker.kind == "supervisor"))

    def subject(self) -> Subject:
        return Subject(self.selected.slot, self.selected.run) if self.selected else Subject()

    def opened(self, context: ViewContext) -> View | None:
        return WorkerDetail(context, self.selected) if self.selected else None

    def _trend(self, worker: Worker) -> Cell:
        values = self._frame.series("rss", *key_of(worker)) if self._frame else ()
        return sparkline(values, 12), "graph"


def _graphs(frame: Frame, worker: Worker) -> list[Graph]:
    limit = f" (limit {format_bytes(worker.memory_limit)})" if worker.memory_limit else ""
    cpu = "unknown" if worker.cpu is None else f"{worker.cpu:.0%}"
    return [
        Graph("RSS", format_bytes(worker.rss) + limit, frame.series("rss", *key_of(worker))),
        Graph("CPU", cpu, frame.series("cpu", *key_of(worker)), 1),
    ]


class WorkersView(View):
    title = "Workers"
    hints = ("detail", "filter", "sort", "log", "stop", "pause")

    def __init__(self, context: ViewContext) -> None:
        super().__init__(context)
        self._table = WorkerTable("No workers. They appear while a run or `labdeck exec` is going.")
        self._graphs = Graphs(rows=5)
        self.panes = (self._table, self._graphs)

    def update(self, frame: Frame) -> None:
        self._table.update(frame, frame.snapshot.workers)

    def follow_selection(self, frame: Frame) -> None:
        worker = self._table.selected
        self._graphs.title = f"Worker {worker.pid}" if worker else ""
        self._graphs.graphs = _graphs(frame, worker) if worker else ()


class WorkerDetail(View):
    hints = ("back", "detail", "log", "stop", "copy")

    def __init__(self, context: ViewContext, worker: Worker) -> None:
        super().__init__(context)
        self.title = f"worker {worker.pid}"
        self._worker, self.about = worker, Subject(worker.slot, worker.run)
        self._facts = Facts(f"Worker {worker.pid}")
        self._graphs = Graphs("Usage", rows=4)
        self._sessions = SessionTable("None traced to this process.")
        self.panes = (self._facts, self._graphs, self._sessions)

    def update(self, frame: Frame) -> None:
        snapshot = frame.snapshot
        found = next((w for w in snapshot.workers if key_of(w) == key_of(self._worker)), None)
        worker = self._worker = found or self._worker
        self._facts.tell(
            [
                ("Gone", None if found else ("It has ended; this was the last look.", "bad")),
                ("Kind", f"{worker.kind}, {worker.threads} threads"),
                ("Program", worker.label),
                ("Run", worker.run),
                ("Case", worker.case),
                ("Slot", worker.slot),
                ("Lease", worker.lease),
            ]
        )
        if found:
            self._graphs.graphs = _graphs(frame, worker)
        own = [session for session in snapshot.sessions if found and session.pid == worker.pid]
        self._sessions.update(snapshot, own)
