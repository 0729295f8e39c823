"""A run's record on disk: a whole copy, and the changes since, so that a save costs what changed.

The changes are folded into the copy when they outgrow it, and when the run ends.
"""

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import compress, count
from operator import is_not
from pathlib import Path

import msgspec
from msgspec.structs import replace

from console.base import files
from console.base.documents import read_state
from console.runs.records import CaseOutcome, RunRecord
from console.runs.summary import (
    CHANGES_NAME,
    RECORD_NAME,
    StatusChange,
    changes_after,
    read_changes,
    with_changes,
)
from console.watch.snapshot import CaseStatus

_SOON_SECONDS = 0.1
_ENCODER = msgspec.json.Encoder(enc_hook=os.fspath)


class _Change(StatusChange):
    cases: dict[int, CaseOutcome]
    gaps: list[str]
    notes: list[str]
    """Like `gaps`, only the new ones."""


def read_record(folder: Path) -> RunRecord | None:
    lines = read_changes(folder)
    if record := read_state(folder / RECORD_NAME, RunRecord):
        changes = changes_after(record.serial, lines, _Change)
        record.status = with_changes(record.status, changes)
        for change in changes:
            record.serial = change.serial
            record.gaps += change.gaps
            record.notes += change.notes
            for number, outcome in change.cases.items():
                record.cases[number] = outcome
    return record


class Journal:
    def __init__(self, folder: Path, record: RunRecord) -> None:
        self._folder, self._record = folder, record
        self._numbers = {id(outcome): number for number, outcome in enumerate(record.cases)}
        self._in_hand: dict[int, CaseOutcome] = {}
        self._room = 0
        """Bytes of changes until the next whole copy."""
        self._due: asyncio.TimerHandle | None = None
        self._saved_rest = b""
        self._saved_lines: tuple[CaseStatus, ...] = ()
        self._saved_gaps = self._saved_notes = 0

    def follow(self, outcome: CaseOutcome) -> None:
        """Save this case with every change, until it is published."""
        for number in range(len(self._numbers), len(self._record.cases)):  # Added since.
            self._numbers[id(self._record.cases[number])] = number
        self._in_hand[self._numbers[id(outcome)]] = outcome

    def save_soon(self) -> None:
        """For progress, which never fails: the next save makes up for what a full disk refused."""

        def save() -> None:
            with suppress(OSError):
                self.save(durable=False)

        try:
            self._due = self._due or asyncio.get_running_loop().call_later(_SOON_SECONDS, save)
        except RuntimeError:  # A plugin's own thread.
            save()

    def save(self, *, durable: bool) -> None:
        if self._due:
            self._due.cancel()
            self._due = None
        record, rest = self._record, self._rest()
        record.serial += 1
        room, self._room = self._room, 0  # After a failure, the last line may be torn.
        if room > 0 and rest == self._saved_rest and record.status.state == "running":
            self._room = room - self._append(durable)
        else:
            self._room = self._write_whole()
        self._saved_rest, self._saved_lines = rest, record.status.cases
        self._saved_gaps, self._saved_notes = len(record.gaps), len(record.notes)
        self._in_hand = {number: it for number, it in self._in_hand.items() if not it.published}

    def _rest(self) -> bytes:
        """What seldom changes, and no change holds."""
        record = self._record
        apart = ("serial", "status", "cases", "gaps", "notes", "plan", "options")
        rest = [getattr(record, name) for name in record.__struct_fields__ if name not in apart]
        return _ENCODER.encode([len(record.status.cases), *rest])

    def _changed_lines(self) -> Iterator[tuple[int, CaseStatus]]:
        lines = self._record.status.cases
        for number in compress(count(), map(is_not, lines, self._saved_lines)):
            yield number, lines[number]

    def _append(self, durable: bool) -> int:
        record = self._record
        change = _Change(
            record.serial,
            replace(record.status, cases=()),
            dict(self._changed_lines()),
            self._in_hand,
            record.gaps[self._saved_gaps :],
            record.notes[self._saved_notes :],
        )
        line = _ENCODER.encode(change) + b"\n"
        files.append(self._folder / CHANGES_NAME, line, durable=durable)
        return len(line)

    def _write_whole(self) -> int:
        whole = _ENCODER.encode(self._record) + b"\n"
        changes = files.private_folder(self._folder) / CHANGES_NAME
        files.replace(self._folder / RECORD_NAME, whole)
        if self._record.status.state == "running":
            files.replace(changes, b"")
        else:
            with suppress(FileNotFoundError):
                changes.unlink()
        return max(len(whole), 64 << 10)
