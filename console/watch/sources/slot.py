"""Watching a slot without getting in the way of whoever holds it.

Jobs and batch tools count any other connection as a user. So an unleased slot gets brief visits.
Under a lease, the observer connects only beside a client that lasts, and stays only beside two.
While a supervisor watches a slot, nobody else connects.
"""

import asyncio
import os
import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Literal

from msgspec.structs import replace

from console.base.waiting import Tries, stopped
from console.config import Watch
from console.lab.leases import queue
from console.lab.leases.store import Lease, budget_left, read_lease
from console.lab.pool import ROLES, Pool, Role, Slot
from console.lab.slots.idle import MIN_PAUSE_SECONDS, ServerCheck, SlotObserver, without_listener
from console.lab.slots.strays import strays_of
from console.lab.slots.turns import looks_folder
from console.lab.slots.vacancy import describe_process, last_check
from console.lab.slots.visits import VISITS_NAME, note_visit
from console.system.ports import HOST
from console.watch.attribution.machine import PoolMachine
from console.watch.snapshot import Gap, Reading, SlotStatus, Waiter
from console.watch.sources.clients import LASTING_SECONDS, ServerClients
from console.watch.sources.looks import Look, SharedLooks
from console.watch.sources.slot_state import SlotFacts, slot_status
from console.watch.sources.tracker import ServerTracker
from probes.records import Extra, ProbeError

_COMPANY = 2
_COMPANY_CHECK_SECONDS = 0.25
# A job waits 5 s to be alone, and the server must drop a suspended console before that.
_IDLE_LIMIT_SECONDS = 4
_FRESH_WHILE_UNLEASED_SECONDS = 0.25
_FIRST_LOOK_WAIT_SECONDS = 3.0
_MOST_VISIT_BYTES = 1 << 20


class SlotSource:
    def __init__(
        self,
        pool: Pool,
        slot: Slot,
        settings: Watch,
        machine: PoolMachine,
        run_observer: SlotObserver | None = None,
    ) -> None:
        """A supervisor passes its own observer."""
        self.name = f"slot {slot.id}"
        self.unread = Reading(slots=(SlotStatus(slot.id, "unknown", "It is not read yet.", None),))
        self._pool, self._slot, self._settings, self._machine = pool, slot, settings, machine
        self._lease_folder = pool.leases_folder / slot.id
        self._in_supervisor = run_observer is not None
        self._observer = run_observer or self._own_observer()
        self._trackers = {
            role: ServerTracker(
                slot.server_name(role),
                f"{HOST}:{slot.instance(role).port}",
                local=True,
                slot=slot.id,
            )
            for role in ROLES
        }
        self._clients = {role: ServerClients(slot, role, machine) for role in ROLES}
        self._shared = SharedLooks(slot)
        self._leaving: dict[Role, asyncio.Task[None]] = {}
        self._is_first = True
        self._last_idle_ns = 0
        if self._in_supervisor:
            self.want(["statements"])

    def want(self, extras: Collection[Extra]) -> None:
        self._observer.extras = extras
        if "statements" not in extras:
            self._observer.statements.clear()
            for tracker in self._trackers.values():
                tracker.forget_statements()

    def _own_observer(self) -> SlotObserver:
        observer = SlotObserver(self._slot, self._settings.deadline_seconds, _IDLE_LIMIT_SECONDS)
        if folder := looks_folder(self._slot):
            path = folder / f"{self._slot.id}-{VISITS_NAME}"
            observer.on_visit = partial(note_visit, path, most_bytes=_MOST_VISIT_BYTES)
        return observer

    async def read(self) -> Reading:
        before = read_lease(self._pool, self._slot.id)
        identity = before.id if before else None
        look, at = await self._look_of_another(identity), time.monotonic()
        checks: list[ServerCheck | None] = []
        if look is None:
            checks = await asyncio.gather(*(self._check(role, bool(before)) for role in ROLES))
        # Again: one taken meanwhile must show, and its token is to be redacted.
        lease = read_lease(self._pool, self._slot.id)
        if look is None:
            self._shared.offer(look := replace(self._look_from(checks, identity), at=at))
        self._is_first = False
        return replace(look.shown, slots=(self._status(lease, look),))

    async def close(self) -> None:
        await stopped(*self._leaving.values())
        self._shared.withdraw()
        if not self._in_supervisor:
            await self._observer.close()

    async def _look_of_another(self, lease: str | None) -> Look | None:
        if not self._in_supervisor:
            if lease and (supervisor := self._supervisor()):
                await self._observer.close()
                return await self._look_of_supervisor(lease, supervisor)
            needs_its_own = self._is_first or self._observer.extras
            look = None if needs_its_own else self._shared.of_another(lease)
            pace = self._settings.interval_seconds
            if look and look.is_younger_than(
                1.5 * pace if lease else _FRESH_WHILE_UNLEASED_SECONDS
            ):
                await self._observer.close()
                return look
        return None

    def _supervisor(self) -> int | None:
        own = (it for it in self._machine.live() if it.slot == self._slot.id)
        return next((it.process.pid for it in own if it.kind == "supervisor"), None)

    async def _look_of_supervisor(self, lease: str, supervisor: int) -> Look:
        """A one-off status waits for a look that has the clients that are there now."""
        present = {role: self._clients[role].read().keys() for role in ROLES}
        wait = min(_FIRST_LOOK_WAIT_SECONDS, self._settings.deadline_seconds)
        async for _ in Tries(wait if self._is_first else 0, every=0.1):
            look = self._shared.of_another(lease)
            if look and not (
                look.by == supervisor and look.is_younger_than(2 * look.interval_seconds + 3)
            ):
                look = None
            seen = {check.role for check in look.checks if check.state != "idle"} if look else ()
            unseen = (
                present[it] & self._clients[it].read().keys() for it in ROLES if it not in seen
            )
            if (look and look.keeps_out) or not any(unseen):
                break
        return look or self._look_from([self._from_outside(role) for role in ROLES], lease)

    async def _check(self, role: Role, leased: bool) -> ServerCheck | None:
        """None where the observer has to stay away."""
        observer, locks = self._observer, self._settings.named_locks
        if not leased:
            patience = 2 * MIN_PAUSE_SECONDS
            return await observer.glance(role, locks, self._is_unleased, patience=patience)
        clients = self._clients[role]
        if self._in_supervisor and (pid := clients.foreign_listener()):
            observer.wrong_identity = (
                f"{self._slot.server_name(role)} had a wrong identity: "
                f"{describe_process(pid)} listened on its port"
            )
        if observer.is_held:
            return await observer.glance(role, locks, lambda: observer.is_held)
        if self._is_first or self._in_supervisor:  # Others find out at their next sample.
            ages = () if observer.keeps_out else clients.read().values()
            await asyncio.sleep(max(0.0, LASTING_SECONDS - max(ages, default=LASTING_SECONDS)))

        def may_connect() -> bool:
            if not self._in_supervisor and self._supervisor():
                return False
            return not observer.keeps_out and clients.has_a_lasting_one()

        check = await observer.glance(role, locks, may_connect, stays_beside=_COMPANY)
        if observer.joined(role) and (role not in self._leaving or self._leaving[role].done()):
            self._leaving[role] = asyncio.create_task(self._leave_with_the_clients(role))
        return check or self._from_outside(role)

    def _is_unleased(self) -> bool:
        return not os.path.lexists(self._lease_folder)

    async def _leave_with_the_clients(self, role: Role) -> None:
        """Sooner than the next sample would, since a job may be waiting to be alone."""
        with suppress(ProbeError):
            async for _ in (tries := Tries(every=_COMPANY_CHECK_SECONDS)):
                # All servers keep one beat, and so share a reading of the socket table.
                tries.every = _COMPANY_CHECK_SECONDS - time.monotonic() % _COMPANY_CHECK_SECONDS
                if not self._observer.joined(role) or len(self._clients[role].read()) < _COMPANY:
                    break
        await self._observer.glance(role, (), lambda: False)

    def _from_outside(self, role: Role) -> ServerCheck | None:
        if self._clients[role].listens():
            return None
        return without_listener(role, self._slot.instance(role))

    def _look_from(self, checks: list[ServerCheck | None], lease: str | None) -> Look:
        parts = [self._shown(role, check) for role, check in zip(ROLES, checks, strict=True)]
        shown = Reading(
            servers=parts[0].servers + parts[1].servers,
            sessions=parts[0].sessions + parts[1].sessions,
            unknown=parts[0].unknown + parts[1].unknown,
        )
        look = Look(1, time.monotonic(), lease, tuple(filter(None, checks)), shown)
        pace, keeps_out = self._settings.interval_seconds, self._observer.keeps_out
        return replace(look, interval_seconds=pace, keeps_out=keeps_out)

    def _shown(self, role: Role, check: ServerCheck | None) -> Reading:
        tracker = self._trackers[role]
        for totals in self._observer.statements.pop(role, ()):
            tracker.count_statements(totals)
        if check is None:
            (server,) = tracker.unwatched().servers
            return Reading(servers=(replace(server, clients=self._clients[role].shown()),))
        if check.reading and check.identified:
            gaps = dict(check.reading.gaps)
            if self._in_supervisor:  # Nobody asked for them, and the servers are no less known.
                gaps.pop("statements", None)
            return tracker.seen(replace(check.reading, gaps=gaps))
        state: Literal["down", "unknown"] = "down" if check.state == "down" else "unknown"
        return tracker.lost(state, check.reason, is_full=check.is_full)

    def _status(self, lease: Lease | None, look: Look) -> SlotStatus:
        pool, slot, checks = self._pool, self._slot.id, look.checks
        processes = tuple(entry for entry in self._machine.live() if entry.slot == slot)
        outside = sum(len(server.clients) for server in look.shown.servers)
        facts = SlotFacts(slot, lease, checks, processes, connections=outside)
        if not processes and (lease is None or lease.ending()):
            strays = (pid for pid, its in strays_of(pool.slots).items() if its == slot)
            facts = replace(facts, strays=tuple(map(describe_process, strays)))
        is_used = facts.workers or facts.strays
        if [check.state for check in checks] == ["idle", "idle"] and not is_used:
            self._last_idle_ns = time.time_ns()
        saved = last_check(pool, slot) if lease else None
        if saved and saved.idle_ns:
            self._last_idle_ns = max(self._last_idle_ns, saved.idle_ns)
        facts = replace(facts, saved=saved, last_idle_ns=self._last_idle_ns or None)
        if lease is None:
            return slot_status(replace(facts, budget_left=budget_left(pool)))
        runner = None if facts.supervisor else lease.live_runner(self._machine.capture_runners)
        return slot_status(replace(facts, quarantine=lease.quarantine(), batch_runner=runner))


def queued(pool: Pool, machine: PoolMachine) -> Reading:
    """With any registration that cannot be read, since that names no slot."""
    tickets = queue.waiters(pool)
    return Reading(
        queue=tuple(Waiter(it.owner, it.slot, it.since_ns, it.reason) for it in tickets),
        unknown=tuple(Gap("workers", reason) for reason in machine.damaged()),
    )
