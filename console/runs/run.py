"""A run, as its suite and the loop see it."""

import time
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from console.base.files import publish
from console.base.redaction import SECRETS
from console.evidence.bundle import Ending, Withheld, publish_file, redacted_json
from console.evidence.causes.sightings import Sightings
from console.evidence.room import Room
from console.lab.candidates.candidate import Candidate
from console.lab.context import Lab
from console.lab.leases.store import Lease
from console.lab.pool import Slot
from console.lab.slots.idle import SlotObserver
from console.lab.slots.visits import VISITS_NAME, note_visit
from console.runs.candidate_guard import CandidateGuard
from console.runs.journal import Journal
from console.runs.live_log import LiveLog
from console.runs.output import Output
from console.runs.records import RunRecord
from console.runs.summary import LIVE_LOG_NAME, run_folder
from console.watch.snapshot import CaseStatus, LiveTable
from probes.records import ProcessId

MAX_TABLE_ROWS = 50
# A late reading costs a screen one refresh, but a run its verdict.
_PATIENCE_IN_DEADLINES = 5


class Run:
    def __init__(self, lab: Lab, record: RunRecord, leases: Sequence[Lease]) -> None:
        self.lab = lab
        self.record = record
        self.id = record.status.id
        self.bundle = Path(record.status.bundle)
        self.private = run_folder(lab.pool, self.id)
        """A folder that is never published."""
        self.leases = {lease.slot: lease for lease in leases}
        self.slots: list[Slot] = [lab.pool.slot(slot) for slot in self.leases]
        """Those that the run holds. After a crash, it may have lost some."""
        deadline = _PATIENCE_IN_DEADLINES * lab.config.watch.deadline_seconds
        self.observers = {slot.id: SlotObserver(slot, deadline) for slot in self.slots}
        for observer in self.observers.values():
            observer.on_visit = partial(note_visit, self.private / VISITS_NAME)
        self.candidate: Candidate | None = None
        self.ending: Ending | None = None
        """Known from `clean_up` on."""
        self.live_log = LiveLog(self.private / LIVE_LOG_NAME)
        self.output = Output(self.private)
        self.sightings = Sightings()
        self.journal = Journal(self.private, record)
        self.candidate_guard = CandidateGuard()
        self.room = Room()
        self.ended_on_purpose: set[ProcessId | None] = set()
        """Servers that the suite ends itself, which is no crash."""
        SECRETS.add(*record.secrets)
        self.index_cases()

    def index_cases(self) -> None:
        record = self.record
        self.planned = {case.name: case for case in record.plan.cases}
        self._line_numbers = {it.name: number for number, it in enumerate(record.status.cases)}
        folders = (case.folder for case in record.cases)
        SECRETS.spare(
            [self.bundle, self.private, record.status.owner, *folders, *self._line_numbers]
        )

    @property
    def memo(self) -> dict[str, Any]:
        """The suite's own JSON values. What `save` has stored outlives the supervisor."""
        return self.record.memo

    def save(self) -> None:
        self.journal.save(durable=True)

    def keep_secret(self, secret: str) -> str:
        """Redact a secret that the suite made, even if another process closes the bundle."""
        SECRETS.add(secret)
        self.record.secrets.append(secret)
        self.save()
        return secret

    def publish(self, name: str, value: object) -> None:
        """A redacted JSON file at the top of the bundle."""
        if not self._published_before_a_crash(name):
            publish(self.bundle / name, redacted_json(value))

    def publish_copy(self, name: str, source: Path) -> None:
        try:
            if not self._published_before_a_crash(name):
                publish_file(source, self.bundle / name)
        except Withheld as reason:
            self.note(f"{name} was withheld: it {reason}")

    def _published_before_a_crash(self, name: str) -> bool:
        return self.ending == "crashed" and (self.bundle / name).exists()

    def log(self, text: str) -> None:
        self.live_log.say(text)

    def gap(self, finding: str) -> None:
        """Something that was not observed, so the run cannot pass."""
        self.record.gaps.append(SECRETS.text(finding))
        self.log(finding)

    def note(self, finding: str) -> None:
        """A finding that leaves the verdict as it is."""
        self.record.notes.append(SECRETS.text(finding))
        self.log(finding)

    def phase(self, text: str) -> None:
        if text != self.record.status.phase:
            self.update(phase=SECRETS.text(text))
            self.log(text)

    def table(self, title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Show rows in the run's detail, in place of any earlier table with this title."""
        texts = [tuple("" if it is None else SECRETS.text(str(it)) for it in row) for row in rows]
        tables = {table.title: table for table in self.record.status.tables}
        tables[title] = LiveTable(title, tuple(columns), tuple(texts[:MAX_TABLE_ROWS]))
        self.update(tables=tuple(tables.values()))

    def update(self, **changes: Any) -> None:
        if (status := replace(self.record.status, **changes)) != self.record.status:
            self.record.status = status
            self.journal.save_soon()

    def line(self, name: str) -> CaseStatus:
        """The progress of a case, or of one of its steps."""
        return self.record.status.cases[self._line_numbers[name]]

    def update_case(self, name: str, **changes: Any) -> None:
        """Change one line of the run's progress. A change of state notes its time."""
        status = self.line(name)
        if changes.get("state") == "running" and status.started_ns is None:
            changes.setdefault("started_ns", time.time_ns())
        if changes.get("state") in ("done", "failed", "skipped"):
            changes["countdown"] = None
            if status.started_ns and not status.finished_ns:
                changes.setdefault("finished_ns", time.time_ns())
        if "detail" in changes:
            changes["detail"] = SECRETS.text(changes["detail"])
        if (changed := replace(status, **changes)) != status:
            lines = list(self.record.status.cases)
            lines[self._line_numbers[name]] = changed
            self.update(cases=tuple(lines))
