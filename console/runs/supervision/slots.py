"""Which slots a run gets: the operator's own leases, or new ones that end with the run."""

import time
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from console.base.errors import BadInput, Refused, Unknown
from console.batch.tokens import read_token_file
from console.lab.context import Lab
from console.lab.leases.acquiring import Claim, held_by, take_lease
from console.lab.leases.holding import using
from console.lab.leases.settling import drain
from console.lab.leases.store import Lease, read_lease
from console.lab.slots.idle import PairCheck
from console.lab.slots.registry import Registry
from console.lab.slots.vacancy import SlotCheck, check_slot
from console.runs.plan import Plan
from console.runs.summary import Order
from probes.host.processes import own_id

_ENGINE_NAMES = {"mysql": "MySQL", "mariadb": "MariaDB", "postgresql": "PostgreSQL"}


class SlotTaker:
    """Gathers a run's slots. They stay registered to its supervisor until `held` closes."""

    def __init__(self, lab: Lab, order: Order, plan: Plan, held: AsyncExitStack) -> None:
        self._lab, self._plan, self._held = lab, plan, held
        self._run, self._suite, self._resets = order.run, order.suite, order.fresh
        self.leases: list[Lease] = []
        self.checks: list[PairCheck] = []

    async def take(
        self, named: Sequence[str], token_file: Path | None, wait_seconds: float = 0.0
    ) -> None:
        lab, limit = self._lab, self._plan.max_slots
        give_up = time.monotonic() + wait_seconds
        if limit == 0:
            return
        if len(set(named)) < len(named):
            raise BadInput("--slots names a slot twice")
        lendable = self._lendable(token_file)
        chosen = [lab.pool.slot(slot).id for slot in named] or list(lendable)
        if token_file and lendable.keys() - chosen:
            raise BadInput(f"{token_file}: its slot {min(lendable)} is not among --slots")
        # In one order for everyone, so that no two runs each hold what the other waits for.
        for slot in sorted(chosen[:limit]):
            left = min(wait_seconds, max(0.0, give_up - time.monotonic()))
            await self._use(lendable.get(slot) or await self._new_lease(slot, left))
        if chosen:
            self.leases.sort(key=lambda lease: chosen.index(lease.slot))
        else:
            await self._use(await self._new_lease(None, wait_seconds))
            limit = self._plan.max_free_slots or limit
            while len(self.leases) < limit and (lease := await self._spare_lease()):
                await self._use(lease)

    async def give_up(self) -> None:
        """For a run that cannot start."""
        for lease in self.leases:
            if lease.note.run == self._run:
                await drain(self._lab, lease, 0)

    def _lendable(self, token_file: Path | None) -> dict[str, Lease]:
        pool = self._lab.pool
        leases = [lease for slot in pool.slots if (lease := read_lease(pool, slot.id))]
        if token_file:
            identity = read_token_file(token_file)
            if found := {lease.slot: lease for lease in leases if lease.id == identity}:
                return found
            raise Refused(f"{token_file}: its lease has ended, or is of another pool")
        in_a_run = {entry.slot for entry in Registry(pool).live() if entry.kind == "supervisor"}
        return {
            lease.slot: lease
            for lease in leases
            if lease.belongs_to(self._lab.owner)
            and not (lease.note.keeper or lease.ending() or lease.slot in in_a_run)
        }

    async def _new_lease(self, slot: str | None, wait_seconds: float = 0.0) -> Lease:
        claim = Claim(slot, f"the {self._suite} suite", run=self._run, keeper=own_id())
        try:
            return await take_lease(self._lab, claim, wait_seconds)
        except Refused as refusal:
            wanted = [slot] if slot else [it.id for it in self._lab.pool.slots]
            if wait_seconds or not any(read_lease(self._lab.pool, it) for it in wanted):
                raise
            raise Refused(f"{refusal}\nWith --wait 30m, a run queues for a slot.") from refusal

    async def _spare_lease(self) -> Lease | None:
        with suppress(Refused, Unknown):
            return await self._new_lease(None)
        return None

    async def _use(self, lease: Lease) -> None:
        self.leases.append(lease)
        if lease.ending() or lease.quarantine():
            raise Refused(held_by(lease))
        self._held.enter_context(using(self._lab, lease, "supervisor", run=self._run, alone=True))
        checked = await check_slot(self._lab, self._lab.pool.slot(lease.slot))
        if not (checked.idle or (self._resets and _has_only_leftovers(checked))):
            is_unknown = {it.state for it in checked.pair.servers} <= {"idle", "unknown"}
            kind = Unknown if is_unknown and not checked.processes else Refused
            remedy = ". A run begins on an idle slot, so start any load from its own command"
            seen = checked.summary + remedy * any(it.state == "busy" for it in checked.pair.servers)
            raise kind(f"slot {lease.slot} is not seen idle: {seen}")
        self.checks.append(checked.pair)
        needed = self._plan.engine
        for server in checked.pair.servers:
            if needed and server.reading and (found := server.reading.identity.engine) != needed:
                raise Refused(
                    f"the {self._suite} suite needs {_ENGINE_NAMES[needed]}, "
                    f"and slot {lease.slot} runs {_ENGINE_NAMES[found]}"
                )


def _has_only_leftovers(checked: SlotCheck) -> bool:
    """Events, replicas and prepared XAs go with a reset. A client would be cut off by it."""
    return not checked.processes and all(
        server.state in ("idle", "busy")
        and (seen := server.reading) is not None
        # An event at work is listed under its definer's name.
        and all(it.own_thread or (seen.events and it.command == "Connect") for it in seen.sessions)
        for server in checked.pair.servers
    )
