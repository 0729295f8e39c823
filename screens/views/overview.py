"""Overview: all slots, runs, workers, servers and sessions at a glance."""

from collections.abc import Hashable

from console.watch.snapshot import Snapshot
from screens.lines import Line
from screens.panes.graphs import Graphs
from screens.panes.pane import Pane
from screens.panes.text import Problems
from screens.views.diagnoses import Diagnoses
from screens.views.frame import Frame
from screens.views.runs.listing import RunTable, runs_key
from screens.views.sessions import SessionTable, load_graphs
from screens.views.slots import ServerTable, SlotTable, queue_table
from screens.views.view import Subject, View, ViewContext
from screens.views.workers import WorkerTable

RECENT_RUNS = 4
# Titles, headings, the lines between panes, and the runs.
_FIXED_LINES = 18
_ROOMY_LINES = 14
_TALLEST_GRAPH = 8
_SMALL_ROOM = 4


class OverviewView(View):
    title = "Overview"
    hints = ("acquire", "freeze", "run", "release", "detail", "next_pane", "renew", "sql", "stop")

    def __init__(self, context: ViewContext) -> None:
        super().__init__(context)
        self._diagnoses = Diagnoses()
        self._troubled: int | None = None
        self._load = Graphs("Load")
        self._slots = self._focus = SlotTable(self)
        self._problems = Problems()
        self._queue = queue_table(self)
        self._runs = RunTable(context, RECENT_RUNS)
        self._workers = WorkerTable()
        self._servers = ServerTable()
        self._sessions = SessionTable(empty="No sessions seen.")
        self.pages = (self._runs.pages,)
        self._workers.empty = "No workers."
        self._arrange(is_roomy=False)

    def _arrange(self, *, is_roomy: bool) -> None:
        """What comes and goes most is last. A small screen keeps workers before servers."""
        first = (self._diagnoses, self._slots, self._queue, self._runs)
        middle: tuple[Pane, ...] = (self._workers, self._servers)
        if is_roomy:
            middle = (self._servers, self._load, self._workers)
        self.panes = (*first, *middle, self._sessions, self._problems)

    def draw(self, width: int, height: int) -> list[Line]:
        """Each pane's height follows from the screen and the lab's size, not from its workers."""
        slots, servers = len(self._slots.rows), len(self._servers.rows)
        spare = height - _FIXED_LINES - slots - servers
        is_roomy = spare >= _ROOMY_LINES
        self._arrange(is_roomy=is_roomy)
        self._load.rows = min(max(3, spare // 4), _TALLEST_GRAPH)
        self._load.room = self._load.rows + 2
        self._runs.room = RECENT_RUNS + 2 if is_roomy else None
        self._workers.room = spare // 3 + 1 if is_roomy else _SMALL_ROOM
        if self.focus is self._workers and len(self._workers.rows) + 2 > self._workers.room:
            self._workers.room = None
        return super().draw(width, height)

    def subject(self) -> Subject:
        subject = super().subject()
        is_of_process = self.focus in (self._workers, self._sessions)
        return subject if is_of_process else subject._replace(pid=self._troubled)

    def _troubled_jvm(self, snapshot: Snapshot) -> int | None:
        """The first one that a diagnosis names, and that this operator may pause."""
        origin = self.context.origin
        if origin.readonly or not snapshot.diagnoses:
            return None
        jvms = {jvm.pid for worker in snapshot.workers for jvm in worker.jvms}
        own = (it.pid for it in snapshot.diagnoses if it.owner == origin.owner)
        return next((pid for pid in own if pid in jvms), None)

    def reload_key(self, snapshot: Snapshot) -> Hashable:
        return runs_key(snapshot)

    def update(self, frame: Frame) -> None:
        self._diagnoses.tell(frame.snapshot.diagnoses)
        self._troubled = self._troubled_jvm(frame.snapshot)
        hint = f"· {self.context.key('threads')} shows the threads of pid {self._troubled}"
        self._diagnoses.hint = hint if self._troubled else ""
        self._load.graphs = load_graphs(frame)
        self._load.moments = frame.series("moments")
        self._slots.show(frame.snapshot.slots)
        self._problems.tell(frame.snapshot.unknown)
        self._queue.show(frame.snapshot.queue)
        self._runs.update(frame)
        self._workers.update(frame, frame.snapshot.workers)
        self._servers.update(frame, frame.snapshot.servers)
        self._sessions.update(frame.snapshot, frame.snapshot.sessions)
