"""Workers: each process tree's kind, CPU, memory, heap, threads and sessions."""

from collections.abc import Sequence
from operator import attrgetter

from console.base.text import format_bytes
from console.watch.snapshot import Jvm, Worker
from screens.lines import Cell, Line, line
from screens.panes.graphs import Graph, Graphs, percent, sparkline
from screens.panes.table import Column, number
from screens.panes.text import Facts
from screens.views.diagnoses import Diagnoses
from screens.views.frame import Frame
from screens.views.sessions import SessionTable
from screens.views.view import Subject, View, ViewContext, ViewTable

key_of = attrgetter("pid", "start")
_TIGHT = 0.8


class WorkerTable(ViewTable[Worker]):
    def __init__(self, empty: str = "") -> None:
        self._frame: Frame | None = None
        columns: list[Column[Worker]] = [
            number("Pid", attrgetter("pid")),
            Column("Kind", lambda w: (w.kind, "faint" if w.kind == "supervisor" else "special")),
            Column("Slot", lambda w: w.slot or "", optional=True),
            number("CPU", attrgetter("cpu"), "{:.0%}".format),
            number("RSS", attrgetter("rss"), format_bytes),
            number("Limit", _memory_limit, format_bytes, spare=3, optional=True),
            Column("Heap", _heap, value=_heap_share, right=True, optional=True),
            Column("Trend", self._trend, value=attrgetter("rss"), spare=2),
            number("GC", _gc_share, "{:.0%}".format, spare=1, optional=True),
            number("Threads", attrgetter("threads"), spare=4),
            number("Sessions", attrgetter("sessions")),
            Column("Run", lambda w: w.run or "", optional=True, spare=5, most=32),
            Column("Work", lambda w: "" if w.kind == "supervisor" else w.case or w.label),
        ]
        super().__init__("Workers", columns, key_of, empty=empty, note=_why_no_heap)

    def update(self, frame: Frame, workers: Sequence[Worker]) -> None:
        self._frame = frame
        self.show(sorted(workers, key=lambda worker: worker.kind == "supervisor"))

    def subject(self) -> Subject:
        return subject_of(self.selected) if self.selected else Subject()

    def opened(self, context: ViewContext) -> View | None:
        return WorkerDetail(context, self.selected) if self.selected else None

    def _trend(self, worker: Worker) -> Cell:
        """A JVM's heap against its limit, else the RSS."""
        jvm = worker.jvm
        key = ("heap", worker.start, jvm.pid) if jvm else ("rss", *key_of(worker))
        values = self._frame.series(*key) if self._frame else ()
        return sparkline(values, 12, jvm.heap_max if jvm else None), "graph"


def subject_of(worker: Worker) -> Subject:
    is_jvm = worker.jvms or worker.jvm_unknown
    return Subject(worker.slot, worker.run, case=worker.case, pid=worker.pid if is_jvm else None)


def _memory_limit(worker: Worker) -> int | None:
    """A JVM's is that of its heap, which says nothing of its RSS."""
    return None if worker.kind == "jvm" or worker.jvm or worker.jvm_unknown else worker.memory_limit


def _heap_share(worker: Worker) -> float:
    return worker.jvm.heap_used / worker.jvm.heap_max if worker.jvm else -1


def _gc_share(worker: Worker) -> float | None:
    return worker.jvm.gc_share if worker.jvm else None


def _heap(worker: Worker) -> Cell:
    if not (jvm := worker.jvm):
        return "unknown" if worker.jvm_unknown else "", "faint"
    is_tight = (jvm.survived or 0) >= _TIGHT * jvm.heap_max
    return _of_limit(jvm.heap_used, jvm.heap_max), "warning" if is_tight else ""


def _of_limit(used: int, limit: int) -> str:
    part, whole = format_bytes(used), format_bytes(limit)
    return f"{part.removesuffix(whole[-4:])} of {whole}"


def _why_no_heap(worker: Worker) -> Line:
    why = worker.jvm_unknown
    return line((f"Its heap is unknown: {why}.", "faint")) if why else ()


def _jvm_facts(jvm: Jvm) -> tuple[str, str]:
    heap = f"heap {_of_limit(jvm.heap_used, jvm.heap_max)}, {jvm.threads} live threads"
    return f"JVM {jvm.pid}", f"{heap}; {jvm.collector} has paused it for {jvm.gc_seconds:.1f} s"


def _graphs(frame: Frame, worker: Worker) -> list[Graph]:
    limit = _memory_limit(worker)
    rss = _of_limit(worker.rss, limit) if limit else format_bytes(worker.rss)
    return [
        Graph("RSS", rss, frame.series("rss", *key_of(worker)), limit, scale=format_bytes),
        Graph("CPU", percent(worker.cpu), frame.series("cpu", *key_of(worker)), 1, scale=percent),
    ]


def _heap_graphs(frame: Frame, worker: Worker) -> list[Graph]:
    if not (jvm := worker.jvm):
        return []
    used, survived, gc = (
        frame.series(name, worker.start, jvm.pid) for name in ("heap", "survived", "gc")
    )
    kept = "not yet" if jvm.survived is None else format_bytes(jvm.survived)
    return [
        Graph(
            "Used", _of_limit(jvm.heap_used, jvm.heap_max), used, jvm.heap_max, scale=format_bytes
        ),
        Graph("Survives GC", kept, survived, jvm.heap_max, "special", format_bytes),
        Graph("Time in GC", percent(jvm.gc_share), gc, 1, "warning", percent),
    ]


class WorkersView(View):
    title = "Workers"
    hints = ("detail", "threads", "filter", "sort", "log", "stop", "pause")

    def __init__(self, context: ViewContext) -> None:
        super().__init__(context)
        self._table = WorkerTable("No workers. They appear while a run or `labdeck exec` is going.")
        self._heap, self._graphs = Graphs("Heap"), Graphs("")
        self._diagnoses, self._focus = Diagnoses(), self._table
        self.panes = (self._diagnoses, self._table, self._heap, self._graphs)

    def draw(self, width: int, height: int) -> list[Line]:
        self._heap.rows, self._graphs.rows = max(5, height // 4), max(5, height // 6)
        return super().draw(width, height)

    def update(self, frame: Frame) -> None:
        self._diagnoses.tell(it for it in frame.snapshot.diagnoses if it.pid and not it.server)
        self._table.update(frame, frame.snapshot.workers)

    def follow_selection(self, frame: Frame) -> None:
        worker = self._table.selected
        self._heap.moments = self._graphs.moments = frame.series("moments")
        self._graphs.title = f"Worker {worker.pid}" if worker else ""
        self._graphs.graphs = _graphs(frame, worker) if worker else ()
        self._heap.graphs = _heap_graphs(frame, worker) if worker else ()
        if worker and (jvm := worker.jvm):
            self._heap.title = f"Heap of JVM {jvm.pid} ({jvm.collector}, {jvm.threads} threads)"


class WorkerDetail(View):
    hints = ("back", "threads", "detail", "log", "stop", "copy")

    def __init__(self, context: ViewContext, worker: Worker) -> None:
        super().__init__(context)
        self.title = f"worker {worker.pid}"
        self._worker, self.about = worker, subject_of(worker)
        self._facts = Facts(f"Worker {worker.pid}")
        self._heap, self._graphs = Graphs("Heap", rows=5), Graphs("Usage", rows=5)
        self._sessions = SessionTable("None traced to this process.")
        self.panes = (self._facts, self._heap, self._graphs, self._sessions)

    def update(self, frame: Frame) -> None:
        snapshot = frame.snapshot
        found = next((w for w in snapshot.workers if key_of(w) == key_of(self._worker)), None)
        worker = self._worker = found or self._worker
        self._facts.tell(
            [
                ("Gone", None if found else ("It has ended; this was the last look.", "bad")),
                ("Kind", f"{worker.kind}, {worker.threads} threads"),
                ("Program", worker.label),
                *map(_jvm_facts, worker.jvms),
                ("Heap", worker.jvm_unknown and f"unknown: {worker.jvm_unknown}"),
                ("Run", worker.run),
                ("Case", worker.case),
                ("Slot", worker.slot),
                ("Lease", worker.lease),
            ]
        )
        if found:
            self._heap.moments = self._graphs.moments = frame.series("moments")
            self._graphs.graphs = _graphs(frame, worker)
            self._heap.graphs = _heap_graphs(frame, worker)
        pids = {worker.pid, *(jvm.pid for jvm in worker.jvms)}
        own = [session for session in snapshot.sessions if found and session.pid in pids]
        self._sessions.update(snapshot, own)
