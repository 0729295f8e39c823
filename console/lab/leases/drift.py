"""How a slot differs from its baseline, and under whose lease each difference came about.

Each fingerprint is compared with the one before. What changed between two that were taken under
one lease is that lease's doing; of any other change, nobody knows.
"""

from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from console.base.documents import read_or_none, write_state
from console.base.files import private_folder
from console.base.locks import taking_turns
from console.base.text import counted, format_moment
from console.lab.leases.store import Lease, read_lease
from console.lab.pool import Pool, Slot
from console.lab.slots.checkpoints import BASELINE, Checkpoints
from console.lab.slots.fingerprint import (
    Blame,
    Fingerprint,
    SlotChange,
    changes_between,
    take_fingerprint,
)
from probes.records import Record

SHOWN_CHANGES = 8
NOT_READ_AGAIN = "It is held or in use, so what has changed since is not known."
_FOLDER = "drift"
_Moment = Literal["start", "between", "end"]


class Drift(Record):
    slot: str
    changes: tuple[SlotChange, ...]
    at_ns: int | None
    """When the servers were read. None if they never were."""
    has_baseline: bool
    """Without one, the changes are those since labdeck first read the slot."""
    gaps: tuple[str, ...] = ()
    """What could not be compared."""
    live: bool = False

    def headline(self, subject: str = "") -> str:
        subject = subject or f"slot {self.slot}"
        if self.at_ns is None:
            return f"{subject} has not been read yet"
        when = "" if self.live else f" as of {format_moment(self.at_ns)}"
        if not self.has_baseline:
            found = counted(len(self.changes), "change")
            return f"{subject} has no baseline{when}; {found} since it was first read"
        if self.changes:
            ways = counted(len(self.changes), "way")
            return f"{subject} differs from its baseline in {ways}{when}"
        if self.gaps:
            return f"{subject} is partly unread{when}"
        if self.live:
            return f"{subject} is as its baseline"
        return f"{subject} was as its baseline when last read, {format_moment(self.at_ns)}"

    def lines(self, limit: int | None = SHOWN_CHANGES) -> Iterator[str]:
        shown = self.changes[:limit]
        yield from map(str, shown)
        if more := len(self.changes) - len(shown):
            yield f"and {more} more, which `labdeck drift {self.slot}` lists"
        yield from (f"not compared: {gap}" for gap in self.gaps)


class Start(Record):
    writes: str | None
    was_bare: bool
    """The slot had no table, and nothing else that its baseline lacks."""


class Trail(Record):
    version: Literal[1]
    latest: Fingerprint
    """A server that could not be read is as it was last seen."""
    blame: dict[str, Blame]
    lease: str | None = None
    """Under which `latest` was taken."""
    ended_at_revision: int | None = None
    start: Start | None = None
    """Of that lease."""


class _SavedDrift(Record):
    version: Literal[1]
    drift: Drift


def turn_to_read(pool: Pool, slot: str) -> AbstractAsyncContextManager[None]:
    """Whoever starts a job passes through this first, so that no reading is still under way."""
    return taking_turns(private_folder(pool.state_folder / _FOLDER) / f"{slot}.lock")


async def note_start(pool: Pool, lease: Lease) -> None:
    await _note_unless_moved_on(pool, lease, "start")


async def note_end(pool: Pool, lease: Lease) -> None:
    await _note_unless_moved_on(pool, lease, "end")


async def _note_unless_moved_on(pool: Pool, lease: Lease, moment: _Moment) -> None:
    """Of many who settle one lease only the first reads, and nobody reads under the next one."""
    with suppress(OSError):  # A full disk must not keep a lease from ending.
        async with turn_to_read(pool, lease.slot):
            trail = read_trail(pool, lease.slot)
            is_read = trail and (trail.lease, trail.ended_at_revision) == (
                lease.id,
                lease.note.revision,
            )
            if read_lease(pool, lease.slot) == lease and not is_read:
                slot = pool.slot(lease.slot)
                _note(pool, slot, lease, None, await take_fingerprint(slot), moment)


async def note_now(pool: Pool, lease: Lease, run: str | None = None) -> tuple[Fingerprint, Drift]:
    """For the holder, between jobs. `run` is what has used the slot since the last note."""
    slot = pool.slot(lease.slot)
    async with turn_to_read(pool, slot.id):
        seen = await take_fingerprint(slot)
        return seen, _note(pool, slot, lease, run, seen, "between")


async def last_noted(pool: Pool, lease: Lease) -> tuple[Fingerprint, Drift]:
    """For a holder that has done nothing since the lease began, or since its last reset."""
    async with turn_to_read(pool, lease.slot):
        trail = read_trail(pool, lease.slot)
        if trail and trail.lease == lease.id and not trail.latest.unread:
            return trail.latest, _drift(pool, pool.slot(lease.slot), trail, trail.latest)
    return await note_now(pool, lease)


def note_removed(pool: Pool, slot: str) -> None:
    """The baseline is gone, and so is what was worked out from it."""
    for what in ("drift.json", "first.json"):
        _path(pool, slot, what).unlink(missing_ok=True)


def drift_of(pool: Pool, slot: Slot, lease: Lease | None, seen: Fingerprint) -> Drift:
    """It writes nothing."""
    return _drift(pool, slot, _followed(read_trail(pool, slot.id), lease, None, seen), seen)


def last_drift(pool: Pool, slot: str) -> Drift | None:
    saved = read_or_none(_path(pool, slot, "drift.json"), _SavedDrift)
    return saved.drift if saved else None


def read_trail(pool: Pool, slot: str) -> Trail | None:
    return read_or_none(_path(pool, slot, "trail.json"), Trail)


def _note(
    pool: Pool, slot: Slot, lease: Lease, run: str | None, seen: Fingerprint, moment: _Moment
) -> Drift:
    trail = _followed(read_trail(pool, slot.id), lease, run, seen)
    drift = _drift(pool, slot, trail, seen)
    if moment == "start":
        trail = replace(trail, start=Start(seen.writes, _is_bare(seen, drift)))
    elif moment == "end":
        trail = replace(trail, ended_at_revision=lease.note.revision)
    unread = {k: by for k, by in trail.blame.items() if k.partition(" ")[0] in seen.unread}
    trail = replace(trail, blame={it.subject: it.by for it in drift.changes if it.by} | unread)
    with suppress(OSError):
        first = _path(pool, slot.id, "first.json")
        if not (drift.has_baseline or seen.unread) and read_or_none(first, Fingerprint) is None:
            write_state(first, seen)
        write_state(_path(pool, slot.id, "trail.json"), trail)
        write_state(_path(pool, slot.id, "drift.json"), _SavedDrift(1, drift))
    return drift


def _is_bare(seen: Fingerprint, drift: Drift) -> bool:
    if drift.gaps or not drift.has_baseline or any(it.kind != "variable" for it in drift.changes):
        return False
    return all(it.parts["table"].keys() <= {"labdeck.identity"} for it in seen.servers.values())


def _followed(
    trail: Trail | None, lease: Lease | None, run: str | None, seen: Fingerprint
) -> Trail:
    identity = lease.id if lease else None
    if trail is None:
        return Trail(1, seen, {}, identity)
    same = lease if lease and trail.lease == lease.id else None
    blame = dict(trail.blame)
    for change in changes_between(trail.latest, seen):
        blame.pop(change.subject, None)
        if same and change.server not in trail.latest.unread:
            blame[change.subject] = Blame(same.owner, same.id, run or same.run)
    latest = replace(seen, servers=trail.latest.servers | seen.servers)
    return Trail(1, latest, blame, identity, None, trail.start if same else None)


def _drift(pool: Pool, slot: Slot, trail: Trail, seen: Fingerprint) -> Drift:
    baseline = Checkpoints(pool, slot).fingerprint(BASELINE)
    reference = baseline or read_or_none(_path(pool, slot.id, "first.json"), Fingerprint) or seen
    changes = tuple(
        replace(it, by=trail.blame.get(it.subject)) for it in changes_between(reference, seen)
    )
    gaps = (*seen.gaps(), *(f"the baseline's {it}" for it in (baseline.gaps() if baseline else ())))
    return Drift(slot.id, changes, seen.at_ns, baseline is not None, gaps)


def _path(pool: Pool, slot: str, what: str) -> Path:
    return pool.state_folder / _FOLDER / f"{slot}.{what}"
