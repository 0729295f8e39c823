"""A lease on disk: the batch tools' `lease.json`, and labdeck's note beside it.

Functions that change a lease are called under the pool lock.
"""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import msgspec

from console.base.documents import read_json, read_state, write_state
from console.base.errors import BadInput
from console.base.files import (
    PRIVATE,
    json_bytes,
    private_folder,
    publish,
    remove_drafts,
    sha256_bytes,
    sibling_of,
)
from console.base.redaction import SECRETS
from console.lab.pool import Pool, Role
from probes.processes import is_alive
from probes.records import ProcessId, Record


class LeaseFile(Record):
    created_ns: int
    owner: str
    pid: int
    token: str

    def __repr__(self) -> str:
        return f"LeaseFile({self.owner})"


class Cleanup(Record):
    """What was seen just before a lease ended."""

    observed_ns: int
    servers: dict[Role, Literal["idle", "down"]]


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


class Lease(Record):
    slot: str
    id: str
    file: LeaseFile
    note: LeaseNote
    damage: str | None = None
    """Why `lease.json` cannot be read. Its folder holds the slot all the same."""

    @property
    def owner(self) -> str:
        return self.file.owner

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


class _TokenFile(Record):
    token: str


def lease_id(token: str) -> str:
    return sha256_bytes(f"labdeck lease {token}".encode())[:12]


def read_token_file(path: Path) -> str:
    """The id of the lease that a token file opens."""
    token = read_json(path, _TokenFile).token
    SECRETS.add(token)
    return lease_id(token)


def write_token_file(path: Path, lease: Lease) -> None:
    """The job runner reads `token`; the capture runner needs all three keys."""
    content = {"slot": lease.slot, "owner": lease.owner, "token": lease.file.token}
    publish(path, json_bytes(content), PRIVATE)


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
    return Lease(slot, identity, file, read_note(pool, identity) or LeaseNote(1), damage)


def read_note(pool: Pool, identity: str) -> LeaseNote | None:
    return read_state(_note_path(pool, identity), LeaseNote) if identity.isalnum() else None


def budget_left(pool: Pool) -> int:
    """The batch tools count every folder in `leases/`, whatever its name."""
    folder = pool.leases_folder
    held = sum(entry.is_dir() for entry in folder.iterdir()) if folder.is_dir() else 0
    return pool.max_parallel - held


def create(pool: Pool, slot: str, owner: str, note: LeaseNote) -> Lease:
    """The folder is filled elsewhere and moved in, so a kill leaves a whole lease or none."""
    lease = _minted(pool, slot, owner, note)
    draft = private_folder(sibling_of(pool.state_folder / "lease"))
    try:
        publish(draft / "lease.json", json_bytes(lease.file), PRIVATE)
        draft.rename(private_folder(pool.leases_folder) / slot)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return lease


def hand_over(pool: Pool, lease: Lease, owner: str, note: LeaseNote) -> Lease:
    """Swap in a new token and owner. The slot is never unleased in between."""
    successor = _minted(pool, lease.slot, owner, note)
    # A stray file in the lease's folder would make a batch tool's release fail.
    draft = sibling_of(pool.state_folder / "lease")
    publish(draft, json_bytes(successor.file), PRIVATE)
    draft.replace(pool.leases_folder / lease.slot / "lease.json")
    return successor


def amend(pool: Pool, lease: Lease, **changes: Any) -> Lease:
    # A settle that was killed leaves `ended` on a lease that still stands. Any later use voids it.
    changes = {"revision": lease.note.revision + 1, "ended": None, **changes}
    note = msgspec.structs.replace(lease.note, **changes)
    write_state(_note_path(pool, lease.id), note)
    return msgspec.structs.replace(lease, note=note)


def remove(pool: Pool, lease: Lease) -> None:
    """Move the folder out in one step, since a half-removed one would strand the slot."""
    discarded = sibling_of(private_folder(pool.state_folder) / "lease")
    (pool.leases_folder / lease.slot).rename(discarded)
    with suppress(OSError):
        remove_drafts(pool.state_folder, "lease")


def _minted(pool: Pool, slot: str, owner: str, note: LeaseNote) -> Lease:
    file = LeaseFile(time.time_ns(), owner, os.getpid(), os.urandom(24).hex())
    SECRETS.add(file.token)
    lease = Lease(slot, lease_id(file.token), file, msgspec.structs.replace(note, ours=True))
    write_state(_note_path(pool, lease.id), lease.note)
    return lease


def _note_path(pool: Pool, identity: str) -> Path:
    return pool.state_folder / "lease-notes" / f"{identity}.json"
