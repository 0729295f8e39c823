"""Overview: all slots, runs, workers, servers and sessions at a glance."""

from collections.abc import Hashable

from console.watch.snapshot import Snapshot
from screens.panes.text import Problems
from screens.views.frame import Frame
from screens.views.runs.listing import RunTable, runs_key
from screens.views.sessions import SessionTable
from screens.views.slots import ServerTable, SlotTable, queue_table
from screens.views.view import View, ViewContext
from screens.views.workers import WorkerTable

RECENT_RUNS = 4


class OverviewView(View):
    title = "Overview"
    hints = ("acquire", "freeze", "run", "release", "detail", "next_pane", "renew", "sql", "stop")

    def __init__(self, context: ViewContext) -> None:
        super().__init__(context)
        self._slots = SlotTable(self)
        self._problems = Problems()
        self._queue = queue_table(self)
        self._runs = RunTable(context, RECENT_RUNS)
        self._workers = WorkerTable()
        self._servers = ServerTable()
        self._sessions = SessionTable(empty="")
        self.pages = (self._runs.pages,)
        lists = (self._queue, self._runs, self._workers, self._servers, self._sessions)
        self.panes = (self._slots, *lists, self._problems)

    def reload_key(self, snapshot: Snapshot) -> Hashable:
        return runs_key(snapshot)

    def update(self, frame: Frame) -> None:
        self._slots.show(frame.snapshot.slots)
        self._problems.tell(frame.snapshot.unknown)
        self._queue.show(frame.snapshot.queue)
        self._runs.update(frame)
        self._workers.update(frame, frame.snapshot.workers)
        self._servers.update(frame, frame.snapshot.servers)
        self._sessions.update(frame.snapshot, frame.snapshot.sessions)
