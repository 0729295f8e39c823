"""What a run's snapshots showed of each case while it ran."""

from collections import defaultdict
from dataclasses import dataclass, field

from console.evidence.causes.records import JvmThreads
from console.watch.snapshot import Diagnosis, Jvm, Snapshot, Worker
from probes.records import ServerReading

_SNAPSHOTS_TO_RECOVER = 3


@dataclass
class LastLook:
    """Taken just before a kill. It is held in memory, since the disk may be what is full."""

    taken_ns: int
    why: str
    """As in "Timed out after 60 s"."""
    jvms: list[JvmThreads] = field(default_factory=list)
    pythons: list[str] = field(default_factory=list)
    """Each one's stacks, as faulthandler writes them."""
    servers: list[ServerReading] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)


@dataclass
class Sighting:
    diagnoses: tuple[Diagnosis, ...] = ()
    heaps: tuple[Jvm, ...] = ()
    most_sessions: int = 0
    leak: Diagnosis | None = None
    """It stops being diagnosed when it stops growing, yet holds until the sessions are closed."""
    lock: Diagnosis | None = None
    """The last lock wait. A job that gives up on it may take a while to exit."""
    _snapshots_with_few: int = 0

    def see(self, workers: list[Worker], diagnoses: tuple[Diagnosis, ...]) -> None:
        sessions = sum(worker.sessions for worker in workers)
        self.most_sessions = max(self.most_sessions, sessions)
        has_few = 2 * sessions < self.most_sessions
        self._snapshots_with_few = self._snapshots_with_few + 1 if has_few else 0
        earlier = self.leak if self._snapshots_with_few < _SNAPSHOTS_TO_RECOVER else None
        self.leak = next((it for it in diagnoses if it.kind == "connection_leak"), earlier)
        self.diagnoses = diagnoses
        self.lock = next((it for it in diagnoses if it.kind == "lock_wait"), self.lock)
        self.heaps = tuple(jvm for worker in workers for jvm in worker.jvms) or self.heaps


class Sightings:
    def __init__(self) -> None:
        self._by_case: dict[str, Sighting] = defaultdict(Sighting)

    def add(self, snapshot: Snapshot) -> None:
        """One that holds this run's workers only."""
        for case in {worker.case for worker in snapshot.workers if worker.case}:
            workers = [worker for worker in snapshot.workers if worker.case == case]
            diagnoses = tuple(it for it in snapshot.diagnoses if it.case == case)
            self._by_case[case].see(workers, diagnoses)

    def take(self, case: str) -> Sighting:
        return self._by_case.pop(case, None) or Sighting()
