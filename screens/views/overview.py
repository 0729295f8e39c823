"""Overview: all slots, runs, workers, servers and sessions at a glance."""

from collections.abc import Collection, Hashable

from console.watch.origin import SessionKey
from console.watch.snapshot import Snapshot
from screens.feed import Frame
from screens.views.problems import Problems
from screens.views.runs import RunTable, runs_key
from screens.views.sessions import SessionDetail, SessionTable
from screens.views.slots import QueueTable, ServerTable, SlotDetail, SlotTable
from screens.views.view import Scene, Subject, View
from screens.views.workers import WorkerDetail, WorkerTable

RECENT_RUNS = 4


class OverviewView(View):
    title = "Overview"
    hints = ("acquire", "freeze", "run", "release", "detail", "next_pane", "renew", "sql", "stop")

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._slots = SlotTable()
        self._problems = Problems()
        self._queue = QueueTable()
        self._runs = RunTable(scene, RECENT_RUNS)
        self._workers = WorkerTable()
        self._servers = ServerTable()
        self._sessions = SessionTable(empty="")
        self.pages = (self._runs.pages,)
        self.panes = (
            self._slots,
            self._queue,
            self._runs,
            self._workers,
            self._servers,
            self._sessions,
            self._problems,
        )

    def reload_key(self, snapshot: Snapshot) -> Hashable:
        return runs_key(snapshot)

    def update(self, frame: Frame) -> None:
        self._slots.update(frame)
        self._problems.tell(frame.snapshot.unknown)
        self._queue.update(frame)
        self._runs.update(frame)
        self._workers.update(frame, frame.snapshot.workers)
        self._servers.update(frame, frame.snapshot.servers)
        self._sessions.update(frame.snapshot, frame.snapshot.sessions)

    def subject(self) -> Subject:
        if self.focus is self._runs:
            return self._runs.subject()
        if self.focus is self._workers:
            return self._workers.subject()
        if self.focus is self._sessions:
            return self._sessions.subject()
        if self.focus is self._servers and self._servers.selected:
            return Subject(self._servers.selected.slot)
        if self.focus is self._slots and (slot := self._slots.selected):
            return Subject(slot.id, slot.lease.run if slot.lease else None)
        return Subject()

    def detail(self) -> View | None:
        if self.focus is self._runs:
            return self._runs.opened()
        if self.focus is self._workers and self._workers.selected:
            return WorkerDetail(self.scene, self._workers.selected)
        if self.focus is self._sessions and self._sessions.selected:
            return SessionDetail(self.scene, self._sessions.selected)
        slot = self.subject().slot
        return SlotDetail(self.scene, slot) if slot else None

    def sessions_in_sight(self) -> Collection[SessionKey]:
        return self._sessions.in_sight()
