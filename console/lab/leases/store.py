"""A lease on disk: the batch tools' `lease.json`, and labdeck's note beside it.

Only the transitions here change one, and each takes the pool's lock.
"""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from console.base import files
from console.base.documents import read_json, read_or_none, read_state, write_state
from console.base.drafts import draft_folder, put_in_place
from console.base.errors import BadInput, Refused
from console.base.redaction import SECRETS
from console.batch import runners
from console.batch.tokens import LeaseFile, lease_id
from console.lab.pool import Pool, Role
from probes.host.processes import is_alive
from probes.records import ProcessId, Record


class Cleanup(Record):
    """What was seen just before a lease ended."""

    observed_ns: int
    servers: dict[Role, Literal["idle", "down"]]


class Loan(Record):
    """A run has changed the slot, and will put it back."""

    run: str
    by: ProcessId


class LeaseNote(Record):
    """What the batch tools' format has no room for. It stays after the lease ends."""

    version: Literal[1]
    ours: bool = False
    """labdeck made the token, and keeps it for the owner."""
    revision: int = 0
    """Goes up with every change or use, which voids any idle check begun before it."""
    reason: str = ""
    ttl_seconds: float | None = None
    expires_ns: int | None = None
    run: str | None = None
    keeper: ProcessId | None = None
    """The process whose death ends the lease, such as a run's supervisor."""
    released: bool = False
    quarantine: str | None = None
    ended: Cleanup | None = None
    loan: Loan | None = None


class Lease(Record):
    slot: str
    id: str
    file: LeaseFile
    note: LeaseNote
    damage: str | None = None
    """Why `lease.json` or its note cannot be read. Its folder holds the slot all the same."""

    @property
    def owner(self) -> str:
        return self.file.owner

    @property
    def run(self) -> str | None:
        return self.note.run

    def quarantine(self) -> str | None:
        """Why the slot is quarantined."""
        if not self.note.ours and runners.left_quarantined(self.file, self.slot):
            return "a batch job's processes were not confirmed gone"
        if (loan := self.note.loan) and not (self.note.quarantine or is_alive(loan.by)):
            return f"run {loan.run} died with it changed; `labdeck stop {loan.run}` puts it back"
        return self.note.quarantine

    def live_runner(
        self, search: Callable[[], dict[str, int]] = runners.capture_runners
    ) -> int | None:
        """The pid of a batch runner that is at work under it."""
        of_jobs = None if self.note.ours else runners.job_runner(self.file)
        return of_jobs or search().get(self.id)

    def belongs_to(self, owner: str) -> bool:
        return self.note.ours and self.owner == owner

    def ending(self) -> Literal["released", "expired", "abandoned"] | None:
        """Why the lease is draining, or None while it stands."""
        note = self.note
        if note.released:
            return "released"
        if note.expires_ns is not None and time.time_ns() >= note.expires_ns:
            return "expired"
        if note.keeper and not is_alive(note.keeper):
            return "abandoned"
        return None


def read_lease(pool: Pool, slot: str) -> Lease | None:
    folder = pool.leases_folder / slot
    try:
        status = folder.lstat()
    except FileNotFoundError:
        return None
    try:
        file, damage = read_json(folder / "lease.json", LeaseFile), None
        SECRETS.add(file.token)
    except BadInput as error:
        if not os.path.lexists(folder):
            return None
        stand_in = f"{status.st_ino}:{status.st_mtime_ns}"
        file, damage = LeaseFile(status.st_mtime_ns, "(unknown)", 0, stand_in), str(error)
    identity = lease_id(file.token)
    try:
        note = read_state(_note_path(pool, identity), LeaseNote)
    except BadInput as error:
        note, damage = None, damage or str(error)
    return Lease(slot, identity, file, note or LeaseNote(1), damage)


def read_note(pool: Pool, identity: str) -> LeaseNote | None:
    return read_or_none(_note_path(pool, identity), LeaseNote) if identity.isalnum() else None


def budget_left(pool: Pool) -> int:
    """The batch tools count every folder in `leases/`, whatever its name."""
    folder = pool.leases_folder
    held = sum(entry.is_dir() for entry in folder.iterdir()) if folder.is_dir() else 0
    return pool.max_parallel - held


def same_lease(pool: Pool, lease: Lease) -> Lease:
    """The lease as it is now. Refused if it has ended or changed hands."""
    current = read_lease(pool, lease.slot)
    if current is None or current.id != lease.id:
        raise Refused(f"lease {lease.id} no longer holds slot {lease.slot}")
    return current


def create(pool: Pool, slot: str, owner: str, note: LeaseNote) -> Lease:
    """The folder is filled elsewhere and moved in, so a kill leaves a whole lease or none."""
    with pool.lock(), draft_folder(files.private_folder(pool.state_folder)) as draft:
        lease = _minted(pool, slot, owner, note)
        draft.chmod(0o700)
        files.publish(draft / "lease.json", files.json_bytes(lease.file), files.PRIVATE)
        put_in_place(draft, files.private_folder(pool.leases_folder) / slot)
    return lease


def grant(pool: Pool, lease: Lease, keeper: ProcessId | None, ttl_seconds: float | None) -> Lease:
    """Make a new lease its owner's to use."""
    with pool.lock():
        current = read_lease(pool, lease.slot)
        if current is None or current.id != lease.id or current.ending():
            raise Refused(f"the new lease on slot {lease.slot} ended before it could be used")
        return _saved(pool, current, replace(_with_ttl(current, ttl_seconds), keeper=keeper))


def give_back(pool: Pool, lease: Lease) -> None:
    """Undo an acquire. Its owner may have used the lease from another terminal: then it drains."""
    with pool.lock():
        if read_lease(pool, lease.slot) == lease:
            _remove(pool, lease)
        else:
            mark_released(pool, lease)


def renew(pool: Pool, lease: Lease, ttl_seconds: float | None) -> Lease:
    with _changing(pool, lease) as current:
        note = replace(_with_ttl(current, ttl_seconds), released=False)
        # Taken back from a run that has ended or died, it becomes an ordinary lease.
        return _saved(
            pool, current, replace(note, keeper=None, run=None) if current.ending() else note
        )


def postpone_expiry(pool: Pool, lease: Lease, seconds: float) -> None:
    """Where less than half of `seconds` is left."""

    def is_due(current: Lease) -> bool:
        return (current.note.expires_ns or math.inf) < time.time_ns() + seconds / 2 * 1e9

    if is_due(same_lease(pool, lease)):
        with _changing(pool, lease) as current:
            if is_due(current):
                _saved(pool, current, replace(current.note, expires_ns=_expiry_after(seconds)))


def mark_used(pool: Pool, lease: Lease) -> None:
    """Void any idle check that is under way."""
    with _changing(pool, lease) as current:
        _saved(pool, current, current.note)


def mark_released(pool: Pool, lease: Lease) -> None:
    with suppress(Refused), _changing(pool, lease) as current:
        if not current.note.released:
            _saved(pool, current, replace(current.note, released=True))


def quarantine(pool: Pool, lease: Lease, reason: str) -> None:
    with _changing(pool, lease) as current:
        _saved(pool, current, replace(current.note, quarantine=reason))


def lend(pool: Pool, lease: Lease, loan: Loan | None) -> None:
    """Should the borrower die, the slot is quarantined until the loan is ended with None."""
    with _changing(pool, lease) as current:
        if current.note.loan != loan:
            _saved(pool, current, replace(current.note, loan=loan))


def hand_over(pool: Pool, lease: Lease, owner: str, reason: str) -> Lease:
    """Swap in a new token and owner. The slot is never unleased in between."""
    # A stray file in the lease's folder would make a batch tool's release fail.
    with (
        _changing(pool, lease) as current,
        draft_folder(files.private_folder(pool.state_folder)) as draft,
    ):
        if loan := current.note.loan:  # Under a new lease, nothing would put its data back.
            raise Refused(
                f"run {loan.run} has changed slot {lease.slot}; "
                f"`labdeck stop {loan.run}` must put it back first"
            )
        note = LeaseNote(1, reason=reason, quarantine=current.quarantine())
        successor = _minted(pool, lease.slot, owner, note)
        files.publish(draft / "lease.json", files.json_bytes(successor.file), files.PRIVATE)
        put_in_place(draft / "lease.json", pool.leases_folder / lease.slot / "lease.json")
    return successor


def end(pool: Pool, checked: Lease, seen: Cleanup) -> bool:
    """Remove the lease, unless it was used or changed since it was read for the idle check."""
    with _changing(pool, checked) as current:
        if current != checked:
            return False
        _saved(pool, current, replace(current.note, released=True), ended=seen)
        _remove(pool, current)
    return True


@contextmanager
def _changing(pool: Pool, lease: Lease) -> Iterator[Lease]:
    with pool.lock():
        yield same_lease(pool, lease)


def _saved(pool: Pool, lease: Lease, note: LeaseNote, ended: Cleanup | None = None) -> Lease:
    # A killed `end` leaves `ended` on a lease that still stands. Any later change voids it.
    note = replace(note, revision=note.revision + 1, ended=ended)
    write_state(_note_path(pool, lease.id), note)
    return replace(lease, note=note)


def _with_ttl(lease: Lease, seconds: float | None) -> LeaseNote:
    return replace(lease.note, ttl_seconds=seconds, expires_ns=_expiry_after(seconds))


def _remove(pool: Pool, lease: Lease) -> None:
    """Move the folder out in one step, since a half-removed one would strand the slot."""
    put_in_place(
        pool.leases_folder / lease.slot,
        files.sibling_of(files.private_folder(pool.state_folder) / "lease"),
    )
    with suppress(OSError):
        files.remove_drafts(pool.state_folder, "lease")


def _minted(pool: Pool, slot: str, owner: str, note: LeaseNote) -> Lease:
    file = LeaseFile(time.time_ns(), owner, os.getpid(), os.urandom(24).hex())
    SECRETS.add(file.token)
    lease = Lease(slot, lease_id(file.token), file, replace(note, ours=True))
    write_state(_note_path(pool, lease.id), lease.note)
    return lease


def _note_path(pool: Pool, identity: str) -> Path:
    return pool.state_folder / "lease-notes" / f"{identity}.json"


def _expiry_after(ttl_seconds: float | None) -> int | None:
    return None if ttl_seconds is None else time.time_ns() + round(ttl_seconds * 1e9)
