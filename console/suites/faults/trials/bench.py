"""A slot as trials use it: saved as it was, set up once, and put back after each try."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path

from console.base.documents import read_state
from console.base.errors import Unknown, is_disk_full
from console.base.files import json_bytes, private_folder, remove_tree, replace
from console.base.waiting import all_ended
from console.lab.context import Lab
from console.lab.leases import store
from console.lab.pool import ROLES, Role
from console.lab.servers.cold_copies import (
    WarmStates,
    read_warm_states,
    restore_copy,
    resume,
    save_copy,
)
from console.runs.case import CaseRun
from console.runs.jobs.launcher import Launcher
from console.runs.run import Run
from console.runs.summary import LENT_NAME
from console.runs.supervision.loop import describe_failure
from console.suites.faults.plan import Step
from console.suites.faults.trials.servers import Facts, expect_restart, facts_of
from console.suites.faults.trials.steps import Steps
from probes.host.processes import own_id

_WARM = "warm.json"


class Bench:
    def __init__(self, run: Run, slot: str, launcher: Launcher) -> None:
        self._run, self._lease, self._launcher = run, run.leases[slot], launcher
        self._folder = _folder(run, slot)
        self._start: Path | None = None
        self._is_at_start = False
        self.facts: dict[Role, Facts] = {}
        self.is_broken = False

    async def make_ready(self, case: CaseRun, setup: Step | None) -> None:
        """Bring the servers and the worker's folder to what `setup` left."""
        self.is_broken = True
        if self._start is None:
            await self._set_up(case, setup)
        else:
            await self.put_back(case)
            source = await self._launcher.source_for(case, as_frozen=False)
            await asyncio.to_thread(_copy_over, self._folder / "source", source)
        self.is_broken = self._is_at_start = False

    async def put_back(self, case: CaseRun) -> None:
        """This also ends whatever a worker left on the servers, such as a binlog dump."""
        if self._start and not self._is_at_start:
            await _copying(restore_copy, self._run, case.slot.id, self._start)
            self._is_at_start = True

    async def _set_up(self, case: CaseRun, setup: Step | None) -> None:
        lab, start = self._run.lab, self._folder / "before"
        case.detail("saving the slot")
        states = await read_warm_states(case.slot)
        replace(private_folder(self._folder) / _WARM, json_bytes(states))
        store.lend(lab.pool, self._lease, store.Loan(self._run.id, own_id()))
        await _copying(save_copy, self._run, case.slot.id, start)
        source = await self._launcher.source_for(case, as_frozen=True)
        if setup:
            case.detail("setting up")
            code, log = await Steps(case, self._launcher).run("setup", setup)
            if code:
                raise Unknown(f"setup exited with {code}; see {log}")
            start = self._folder / "start"
            await _copying(save_copy, self._run, case.slot.id, start)
        await asyncio.to_thread(_copy_over, source, self._folder / "source")
        self.facts = {role: await facts_of(case.slot, role) for role in ROLES}
        self._start = start


async def return_slots(run: Run) -> None:
    """Put each slot back as the run found it. Safe to repeat, and from another process."""

    async def give_back(slot: str) -> None:
        lease, folder = run.leases[slot], _folder(run, slot)
        try:
            if (before := folder / "before").exists():
                await _copying(restore_copy, run, slot, before)
            elif states := read_state(folder / _WARM, WarmStates):
                await resume(run.lab, lease, states)
        except Exception as error:
            if not is_disk_full(error):  # That leaves the run open, so `stop` tries again.
                cause = describe_failure(run, error)
                reason = f"run {run.id} could not put it back as it was, from {folder}: {cause}"
                store.quarantine(run.lab.pool, lease, reason)
                store.lend(run.lab.pool, lease, None)
            raise
        store.lend(run.lab.pool, lease, None)
        await asyncio.to_thread(remove_tree, folder)

    if any(_folder(run, slot).exists() for slot in run.leases):
        run.phase("putting its slots back as they were")
    await all_ended(map(give_back, run.leases))
    for slot in run.record.leases.keys() - run.leases.keys():
        if (before := _folder(run, slot) / "before").exists():
            run.gap(
                f"slot {slot} changed hands, so it was not put back; its old data is in {before}"
            )


async def _copying(
    copy: Callable[[Lab, store.Lease, Path], Awaitable[None]], run: Run, slot: str, folder: Path
) -> None:
    expect_restart(run, run.lab.pool.slot(slot))
    await run.observers[slot].close()
    await copy(run.lab, run.leases[slot], folder)


def _folder(run: Run, slot: str) -> Path:
    return run.private / LENT_NAME / slot


def _copy_over(source: Path, target: Path) -> None:
    remove_tree(target)
    private_folder(target.parent)
    shutil.copytree(source, target, symlinks=True)
