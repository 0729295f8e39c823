"""Watching a slot without getting in the way of whoever holds it.

The batch tools count any connection as a user. So an unleased slot gets brief visits, and under a
lease that is not a labdeck run's, the observer joins only a server that already has a client.
"""

import asyncio
import os
import time

from msgspec.structs import replace

from console.config import Watch
from console.lab.leases import queue
from console.lab.leases.store import Lease, budget_left, read_lease
from console.lab.pool import ROLES, Pool, Role, Slot
from console.lab.slots.idle import MIN_PAUSE_SECONDS, ServerCheck, SlotObserver, without_listener
from console.lab.slots.vacancy import last_check
from console.system.ports import HOST
from console.watch.attribution.machine import PoolMachine
from console.watch.snapshot import Reading, SlotStatus, Waiter
from console.watch.sources.slot_state import SlotFacts, slot_status
from console.watch.sources.tracker import ServerTracker

# Longer than a visit, or than one query by a batch tool's client.
_LASTING_SECONDS = 0.3


class SlotSource:
    def __init__(
        self,
        pool: Pool,
        slot: Slot,
        settings: Watch,
        machine: PoolMachine,
        run_observer: SlotObserver | None = None,
    ) -> None:
        """A supervisor passes its own observer, which then stays connected."""
        self.name = f"slot {slot.id}"
        self.unread = Reading(slots=(SlotStatus(slot.id, "unknown", "It is not read yet.", None),))
        self._pool, self._slot, self._settings, self._machine = pool, slot, settings, machine
        self._lease_folder = pool.leases_folder / slot.id
        self._in_supervisor = run_observer is not None
        self._observer = run_observer or SlotObserver(slot, settings.deadline_seconds)
        self._trackers = {
            role: ServerTracker(
                slot.server_name(role),
                f"{HOST}:{slot.instance(role).port}",
                local=True,
                slot=slot.id,
            )
            for role in ROLES
        }
        self._clients_since: dict[Role, dict[int, float]] = {}
        self._last_idle_ns = 0

    async def read(self) -> Reading:
        leased = os.path.lexists(self._lease_folder)
        checks = await asyncio.gather(*(self._check(role, leased) for role in ROLES))
        # After the looks: one taken meanwhile must show, and its token be redacted below.
        lease = read_lease(self._pool, self._slot.id)
        parts = [self._shown(role, check) for role, check in zip(ROLES, checks, strict=True)]
        return Reading(
            slots=(self._status(lease, tuple(filter(None, checks))),),
            servers=parts[0].servers + parts[1].servers,
            sessions=parts[0].sessions + parts[1].sessions,
            unknown=parts[0].unknown + parts[1].unknown,
        )

    async def close(self) -> None:
        if not self._in_supervisor:
            await self._observer.close()

    async def _check(self, role: Role, leased: bool) -> ServerCheck | None:
        """None where the observer has to stay away."""
        observer, instance = self._observer, self._slot.instance(role)
        if leased and not observer.joined(role) and not self._has_a_run():
            on_port = [it for it in self._machine.sockets() if it.local_port == instance.port]
            if not any(socket.state == "listen" for socket in on_port):
                return without_listener(role, instance)
            if not await self._has_lasting_client(role):
                return None
        patience = 0.0 if leased else 2 * MIN_PAUSE_SECONDS
        check = await observer.check_server(role, self._settings.named_locks, patience)
        has_company = leased and check.reading and check.reading.sessions
        if not has_company and not self._in_supervisor:
            await observer.leave(role)
        return check

    def _has_a_run(self) -> bool:
        return any(
            it.kind == "supervisor" and it.slot == self._slot.id for it in self._machine.live()
        )

    async def _has_lasting_client(self, role: Role) -> bool:
        if role not in self._clients_since and self._client_ages(role):
            await asyncio.sleep(_LASTING_SECONDS)  # A one-off status has no earlier sample.
        return any(age >= _LASTING_SECONDS for age in self._client_ages(role))

    def _client_ages(self, role: Role) -> list[float]:
        port, now = self._slot.instance(role).port, time.monotonic()
        earlier = self._clients_since.get(role, {})
        self._clients_since[role] = {
            socket.remote_port: earlier.get(socket.remote_port, now)
            for socket in self._machine.sockets()
            if socket.local_port == port and socket.state in ("established", "close_wait")
        }
        return [now - since for since in self._clients_since[role].values()]

    def _shown(self, role: Role, check: ServerCheck | None) -> Reading:
        tracker = self._trackers[role]
        if check is None:
            return tracker.unwatched()
        if check.reading and check.identified:
            # A pool runs with performance_schema off, so a hidden lock holder is no news.
            gaps = {part: why for part, why in check.reading.gaps.items() if part != "lock waits"}
            return tracker.seen(replace(check.reading, gaps=gaps))
        return tracker.lost("down" if check.state == "down" else "unknown", check.reason)

    def _status(self, lease: Lease | None, checks: tuple[ServerCheck, ...]) -> SlotStatus:
        pool, slot = self._pool, self._slot.id
        processes = tuple(entry for entry in self._machine.live() if entry.slot == slot)
        facts = SlotFacts(slot, lease, checks, processes)
        if [check.state for check in checks] == ["idle", "idle"] and not facts.workers:
            self._last_idle_ns = time.time_ns()
        saved = last_check(pool, slot) if lease else None
        if saved and saved.idle_ns:
            self._last_idle_ns = max(self._last_idle_ns, saved.idle_ns)
        facts = replace(facts, saved=saved, last_idle_ns=self._last_idle_ns or None)
        if lease is None:
            return slot_status(replace(facts, budget_left=budget_left(pool)))
        return slot_status(
            replace(facts, quarantine=lease.quarantine(), batch_runner=lease.job_runner())
        )


def queued(pool: Pool) -> Reading:
    tickets = queue.waiters(pool)
    return Reading(queue=tuple(Waiter(it.owner, it.slot, it.since_ns, it.reason) for it in tickets))
