"""Which slots a run gets: the operator's own leases, or new ones that end with the run."""

from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from console.base.errors import BadInput, Refused, Unknown
from console.lab import lease_files
from console.lab.acquiring import Claim, expiry_after, held_by, take_lease
from console.lab.batch_runners import quarantine_of
from console.lab.context import Lab
from console.lab.holding import using
from console.lab.idle import SlotLook
from console.lab.inspection import inspect_slot
from console.lab.lease_files import Lease, read_lease, read_token_file
from console.lab.registry import Registry
from console.lab.settling import drain, same_lease
from console.runs.plan import Plan
from probes.processes import own_id

_KEEP_AHEAD_SECONDS = 30.0
_ENGINE_NAMES = {"mysql": "MySQL", "mariadb": "MariaDB", "postgresql": "PostgreSQL"}


class SlotTaker:
    """Gathers a run's slots. They stay registered to its supervisor until `held` closes."""

    def __init__(self, lab: Lab, run: str, suite: str, plan: Plan, held: AsyncExitStack) -> None:
        self._lab, self._run, self._suite, self._plan, self._held = lab, run, suite, plan, held
        self.leases: list[Lease] = []
        self.looks: list[SlotLook] = []

    async def take(self, named: Sequence[str], token_file: Path | None) -> None:
        lab, limit = self._lab, self._plan.max_slots
        if limit == 0:
            return
        if len(set(named)) < len(named):
            raise BadInput("--slots names a slot twice")
        lendable = self._lendable(token_file)
        chosen = [lab.pool.slot(slot).id for slot in named] or list(lendable)
        if token_file and lendable.keys() - chosen:
            raise BadInput(f"{token_file}: its slot {min(lendable)} is not among --slots")
        for slot in chosen[:limit]:
            await self._use(lendable.get(slot) or await self._new_lease(slot))
        if not chosen:
            await self._use(await self._new_lease(None))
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

    async def _new_lease(self, slot: str | None) -> Lease:
        claim = Claim(slot, f"the {self._suite} suite", run=self._run, keeper=own_id())
        return await take_lease(self._lab, claim)

    async def _spare_lease(self) -> Lease | None:
        with suppress(Refused, Unknown):
            return await self._new_lease(None)
        return None

    async def _use(self, lease: Lease) -> None:
        self.leases.append(lease)
        if lease.ending() or quarantine_of(lease):
            raise Refused(held_by(lease))
        self._held.enter_context(using(self._lab, lease, "supervisor", run=self._run, alone=True))
        inspection = await inspect_slot(self._lab, self._lab.pool.slot(lease.slot))
        if not inspection.idle:
            is_unknown = {it.state for it in inspection.look.servers} <= {"idle", "unknown"}
            kind = Unknown if is_unknown and not inspection.processes else Refused
            raise kind(f"slot {lease.slot} is not seen idle: {inspection.summary}")
        self.looks.append(inspection.look)
        needed = self._plan.engine
        for server in inspection.look.servers:
            if needed and server.reading and (found := server.reading.identity.engine) != needed:
                raise Refused(
                    f"the {self._suite} suite needs {_ENGINE_NAMES[needed]}, "
                    f"and slot {lease.slot} runs {_ENGINE_NAMES[found]}"
                )


def keep_alive(lab: Lab, lease: Lease) -> None:
    """Hold off the expiry of a borrowed lease for as long as the run goes on."""

    def is_due(current: Lease) -> bool:
        expires_ns, soon_ns = current.note.expires_ns, expiry_after(_KEEP_AHEAD_SECONDS / 2)
        return expires_ns is not None and soon_ns is not None and expires_ns < soon_ns

    with suppress(Refused):
        if is_due(same_lease(lab.pool, lease)):
            with lab.pool.lock():
                if is_due(current := same_lease(lab.pool, lease)):
                    lease_files.amend(
                        lab.pool, current, expires_ns=expiry_after(_KEEP_AHEAD_SECONDS)
                    )
