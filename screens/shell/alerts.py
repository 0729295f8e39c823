"""What a console does unasked: it tells of endings and expiries, and settles drained slots."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from platformdirs import user_state_path

from console.base.documents import read_state
from console.base.errors import LabError
from console.base.files import json_bytes, private_folder, replace
from console.base.hashing import sha256_bytes
from console.base.text import format_moment
from console.lab.history import Event, EventKind, read_history
from console.lab.leases.settling import settle_all
from console.watch.snapshot import Diagnosis, LeaseStatus, SlotStatus, Snapshot
from probes.records import Record
from screens.lines import between
from screens.shell.notices import Notifier, Tone
from screens.shell.tab import Tab

EXPIRY_WARNING_NS = 5 * 60 * 10**9
FIRST_LOOK_BACK_NS = 24 * 3600 * 10**9
SETTLE_SECONDS, SETTLE_BUSY_SECONDS = 3, 60
_ENDINGS: tuple[EventKind, ...] = (
    "expired",
    "abandoned",
    "quarantined",
    "release forced",
    "taken over",
)
_MOST_TOLD = 8
_QUIET_NS = 30 * 10**9


class LastTold(Record):
    """The newest event that an owner's console has told of."""

    version: Literal[1]
    at_ns: int


class Alerts:
    def __init__(self, tab: Tab, notifier: Notifier) -> None:
        self._tab, self._notifier = tab, notifier
        self._origin = tab.feed.origin
        self._before: Snapshot | None = None
        self._seen_ns: int | None = None
        self._heard: dict[object, int] = {}
        self._reading = asyncio.Lock()
        self._next_reading: float | None = None
        self._settled: float | None = 0.0
        """When the last try ended; None during one."""

    def update(self, now: Snapshot) -> None:
        before, self._before = self._before, now
        owner = self._origin.owner
        for text in lease_news(owner, before, now):
            self._notifier.tell(text, "warning" if before else "accent", ring=before is not None)
        for diagnosis in self._new_diagnoses(now):
            if diagnosis.owner == owner and diagnosis.kind != "lingering_dump":
                where = f"{diagnosis.server}: " if diagnosis.server else ""
                self._notifier.tell(
                    where + diagnosis.message, "warning", ring=True, about=diagnosis.key
                )
        orphans = {run.id for run in before.runs if run.state == "orphaned"} if before else ()
        for run in now.runs:
            if run.state == "orphaned" and run.id not in orphans:
                stop = self._tab.context.key("stop")
                text = (
                    f"Run {run.id} has lost its supervisor. Stop it ({stop}) to close its bundle."
                )
                self._notifier.tell(text, "bad", ring=run.owner == owner)
        changed = before is None or _holdings(before) != _holdings(now) or self._tab.acted
        if changed or (self._next_reading and time.monotonic() > self._next_reading):
            # History is written a moment apart from the state that it describes, so look twice.
            self._next_reading, self._tab.acted = time.monotonic() + 3 if changed else None, False
            self._notifier.window.spawn(self._read_history(now))
        if not self._origin.readonly and self._settling_is_due(now):
            self._settled = None
            self._notifier.window.spawn(self._settle())

    def _new_diagnoses(self, now: Snapshot) -> list[Diagnosis]:
        """One kind of trouble in one place rings once, however often it comes and goes."""
        heard = {
            place: at_ns for place, at_ns in self._heard.items() if now.taken_ns - at_ns < _QUIET_NS
        }
        present = {(it.kind, it.server or it.pid, it.owner): it for it in reversed(now.diagnoses)}
        self._heard = heard | dict.fromkeys(present, now.taken_ns)
        return [it for place, it in present.items() if place not in heard]

    async def _read_history(self, snapshot: Snapshot) -> None:
        """A failure shows in the views, and the next change reads from the same place."""
        async with self._reading:
            with suppress(LabError, OSError):
                path = _seen_path(self._origin.owner, snapshot)
                away = self._seen_ns is None
                since_ns = (
                    self._seen_ns or _seen_before(path) or snapshot.taken_ns - FIRST_LOOK_BACK_NS
                )
                request = read_history.request(limit=500, since_ns=since_ns + 1)
                events = (await self._origin.call(request)).events
                self._seen_ns = events[0].at_ns if events else since_ns
                self._tell_of(events[::-1], away=away)
                if events:
                    private_folder(path.parent)
                    replace(path, json_bytes(LastTold(1, self._seen_ns)))

    def _tell_of(self, events: tuple[Event, ...], *, away: bool) -> None:
        owner = self._origin.owner
        news = [(event, told) for event in events if (told := _ending(owner, event))]
        if not away:
            for event, (text, tone) in news:
                self._notifier.tell(text, tone, ring=event.owner == owner)
        elif own := [text for event, (text, _) in news if event.owner == owner]:
            earlier = f" And {len(own) - _MOST_TOLD} before these." * (len(own) > _MOST_TOLD)
            self._notifier.tell(
                f"While you were away: {' '.join(own[-_MOST_TOLD:])}{earlier}", "accent"
            )

    def _settling_is_due(self, snapshot: Snapshot) -> bool:
        """Each try costs a process, so seldom while the snapshot shows something in the way."""
        if self._settled is None:
            return False
        waited = time.monotonic() - self._settled
        return any(
            waited > (SETTLE_BUSY_SECONDS if _in_use(slot, snapshot) else SETTLE_SECONDS)
            for slot in snapshot.slots
            if slot.state in ("draining", "overdue")
        )

    async def _settle(self) -> None:
        with suppress(LabError, OSError):  # The slot's own sentence says why it still drains.
            await self._origin.call(settle_all.request())
        self._settled = time.monotonic()


def lease_news(owner: str, before: Snapshot | None, now: Snapshot) -> Iterator[str]:
    held = leases_of(owner, now)
    if before is None:
        if held:
            yield f"You hold {', '.join(_held(slot, lease) for slot, lease in held)}."
        return
    earlier = {lease.id: lease for _, lease in leases_of(owner, before)}
    wanted = {waiter.slot for waiter in before.queue if waiter.owner == owner}
    for slot, lease in held:
        if lease.id not in earlier and wanted & {None, slot.id} and not lease.run:
            yield f"Your turn in the queue has come: you hold slot {slot.id}."
        if _expiring(lease, now) and not (
            lease.id in earlier and _expiring(earlier[lease.id], before)
        ):
            left = between(now.taken_ns, lease.expires_ns)
            yield f"Your lease on slot {slot.id} expires in {left}."


def leases_of(owner: str, snapshot: Snapshot) -> list[tuple[SlotStatus, LeaseStatus]]:
    return [(it, it.lease) for it in snapshot.slots if it.lease and it.lease.owner == owner]


def _held(slot: SlotStatus, lease: LeaseStatus) -> str:
    until = f" until {format_moment(lease.expires_ns)}" if lease.expires_ns else ""
    return f"slot {slot.id}" + (until if slot.state == "leased" else f" ({slot.state})")


def _expiring(lease: LeaseStatus, snapshot: Snapshot) -> bool:
    """Five minutes ahead, or the last quarter of a short lease. A run keeps its own alive."""
    if lease.expires_ns is None or lease.run:
        return False
    warning = min(EXPIRY_WARNING_NS, (lease.expires_ns - lease.since_ns) // 4)
    return 0 < lease.expires_ns - snapshot.taken_ns <= warning


def _ending(owner: str, event: Event) -> tuple[str, Tone] | None:
    if event.kind == "run ended":
        whose = "Run" if event.owner == owner else f"{event.owner}'s run"
        outcome = f" ({event.suite}: {event.verdict})" if event.verdict else ""
        tone: Tone = "good" if event.verdict == "pass" else "bad" if event.verdict else "accent"
        return f"{whose} {event.run} ended{outcome}.", tone
    if event.kind in _ENDINGS and event.owner == owner:
        by = f" by {event.by}" if event.kind in ("release forced", "taken over") else ""
        detail = f" ({event.detail})" if event.detail else ""
        return f"Your lease on slot {event.slot}: {event.kind}{by}{detail}.", "warning"
    return None


def _holdings(snapshot: Snapshot) -> list[object]:
    leases = ((it.lease.id, it.state == "quarantined") for it in snapshot.slots if it.lease)
    return [*leases, *(run.id for run in snapshot.runs)]


def _in_use(slot: SlotStatus, snapshot: Snapshot) -> bool:
    servers = {server.name: server for server in snapshot.servers if server.slot == slot.id}
    return (
        any(it.prepared or it.state == "unknown" for it in servers.values())
        or any(session.server in servers for session in snapshot.sessions)
        or any(worker.slot == slot.id for worker in snapshot.workers)
    )


def _seen_path(owner: str, snapshot: Snapshot) -> Path:
    """Kept with the person, not the lab, since a read-only console has news too."""
    lab = (snapshot.host, sorted(server.address for server in snapshot.servers if server.slot))
    return (
        user_state_path("labdeck") / "seen" / f"{sha256_bytes(json_bytes((owner, lab)))[:32]}.json"
    )


def _seen_before(path: Path) -> int | None:
    with suppress(LabError, OSError):
        if seen := read_state(path, LastTold):
            return seen.at_ns
    return None
