"""A slot's checkpoints on disk, and the rules for what a reset may throw away."""

import re
import time
from itertools import count
from pathlib import Path
from typing import Literal

from console.base.documents import read_or_none, write_state
from console.base.drafts import discard
from console.base.errors import BadInput
from console.base.files import entries_under
from console.lab.pool import Pool, Slot
from console.lab.slots.fingerprint import Fingerprint
from console.lab.slots.swap import checkpoints_folder
from probes.records import Record

BASELINE, UNDO, AUTOMATIC = "baseline", "undo", "auto-"
_NAME = re.compile(r"\w[\w.-]{0,59}")
_FACTS, _FINGERPRINT, _NOTES = "checkpoint.json", "fingerprint.json", ".notes.json"


class Facts(Record):
    version: Literal[1]
    at_ns: int
    owner: str
    lease: str
    mark: str | None
    """The same for the same data. None if the data could not be read, and so equals nothing."""
    by_a_run: bool = False
    """It holds only what one run wrote on top of a checkpoint."""


class Checkpoint(Record):
    name: str
    kind: Literal["saved", "automatic", "temporary"]
    """A reset keeps what it replaces: for good, or only until the next one."""
    is_undo: bool
    bytes: int
    facts: Facts | None
    """None if they cannot be read."""

    def kept_how(self) -> str:
        told = {"automatic": "kept by a reset", "temporary": "until the next reset"}
        return told.get(self.kind, self.kind)


class Notes(Record):
    version: Literal[1]
    undo: str | None = None
    """The checkpoint that holds what the last reset replaced."""
    undo_is_temporary: bool = False
    mark: str | None = None
    """Of the data as it was last saved or restored."""
    lease: str | None = None
    """Under which that was done."""
    writes: str | None = None
    """The fingerprint's, just afterwards."""
    writes_after_run: str | None = None
    """The same at the end of a run that began on just that data."""
    checkpoint: str | None = None
    """The one that was saved or restored. Data that was in use then has no mark to find it by."""


class Checkpoints:
    """Changed only by the slot's holder, in their turn."""

    def __init__(self, pool: Pool, slot: Slot) -> None:
        self.folder = checkpoints_folder(pool, slot)
        self._slot = slot.id

    def names(self) -> list[str]:
        found = self.folder.iterdir() if self.folder.is_dir() else ()
        return sorted(it.name for it in found if _NAME.fullmatch(it.name) and it.is_dir())

    def listed(self) -> list[Checkpoint]:
        notes = self.notes()

        def described(name: str) -> Checkpoint:
            size = sum(it.lstat().st_size for it in entries_under(self.folder / name))
            is_undo, facts = name == notes.undo, self.facts(name)
            if is_undo and notes.undo_is_temporary:
                return Checkpoint(name, "temporary", is_undo, size, facts)
            kind: Literal["saved", "automatic"]
            kind = "automatic" if name.startswith(AUTOMATIC) else "saved"
            return Checkpoint(name, kind, is_undo, size, facts)

        return sorted(
            map(described, self.names()), key=lambda it: it.facts.at_ns if it.facts else 0
        )

    def resolved(self, name: str) -> str:
        """The name of an existing checkpoint. `undo` stands for one."""
        real, names = self.notes().undo if name == UNDO else name, self.names()
        if real in names:
            return real
        if name == UNDO:
            raise BadInput(f"slot {self._slot} has no reset to undo")
        if name == BASELINE:
            raise BadInput(
                f"slot {self._slot} has no baseline; while it is as it should be, "
                f"its holder saves one with `labdeck checkpoint save {self._slot} {BASELINE}`"
            )
        known = ", ".join(names) or "none"
        raise BadInput(f"slot {self._slot} has no checkpoint {name!r}; it has: {known}")

    def check_new(self, name: str) -> None:
        if not _NAME.fullmatch(name):
            raise BadInput(
                f"{name!r}: a checkpoint's name is up to 60 letters, digits, `_`, `.` and `-`, "
                "and begins with neither of the last two"
            )
        if name == UNDO or name.startswith(AUTOMATIC):
            raise BadInput(f"{name!r}: `{UNDO}` and `{AUTOMATIC}...` name what a reset replaced")
        if (self.folder / name).exists():
            raise BadInput(
                f"slot {self._slot} has a checkpoint {name}, and one is never overwritten; "
                f"choose another name, or first `labdeck checkpoint remove {self._slot} {name}`"
            )

    def dated_name(self, prefix: str) -> str:
        stem = prefix + time.strftime("%Y%m%d-%H%M%S")
        names = (stem + (f"-{number}" if number > 1 else "") for number in count(1))
        return next(it for it in names if not (self.folder / it).exists())

    def facts(self, name: str) -> Facts | None:
        return read_or_none(self.folder / name / _FACTS, Facts)

    def fingerprint(self, name: str) -> Fingerprint | None:
        return read_or_none(self.folder / name / _FINGERPRINT, Fingerprint)

    def notes(self) -> Notes:
        return read_or_none(self.folder / _NOTES, Notes) or Notes(1)

    def save_notes(self, notes: Notes, draft: Path | None = None) -> None:
        write_state((draft or self.folder) / _NOTES, notes)

    def lasting(self) -> list[str]:
        """Those that stay until someone removes them."""
        notes = self.notes()
        return [it for it in self.names() if not (it == notes.undo and notes.undo_is_temporary)]

    def holder_of(self, mark: str | None) -> str | None:
        """A lasting checkpoint that has this very data."""
        for name in self.lasting():
            if mark and (facts := self.facts(name)) and facts.mark == mark:
                return name
        return None

    def remove(self, name: str) -> None:
        discard(self.folder / name, by_way_of=self.folder.parent)


def describe(draft: Path, facts: Facts, fingerprint: Fingerprint) -> None:
    write_state(draft / _FACTS, facts)
    write_state(draft / _FINGERPRINT, fingerprint)
