"""One try at a trial: the worker behind its relays, started again until it ends, and the check."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from typing import NamedTuple

from msgspec.structs import replace

from console.base.errors import Unknown
from console.base.waiting import Tries, stopped
from console.batch.variables import slot_variables
from console.lab.pool import ROLES, Role
from console.lab.variables import server_variables
from console.runs.case import CaseRun
from console.runs.worker import WorkerProcess
from console.suites.faults.plan import Deed, FaultPlan, When
from console.suites.faults.records import Checked, Start, Trial
from console.suites.faults.relay.relay import Relay, relay_to
from console.suites.faults.trials.injector import Injector
from console.suites.faults.trials.servers import Facts
from console.suites.faults.trials.steps import Steps
from console.suites.faults.trials.tap import Sign, Tap, Taps

_MARGIN = 1.5


class Pace(NamedTuple):
    """How long a service took with no fault, in seconds, and what showed it at work."""

    warming_up: float = 0
    """Until it had made a commit of each shape."""
    in_all: float = 0
    signs: frozenset[Sign] = frozenset()


class Attempt:
    def __init__(
        self, case: CaseRun, plan: FaultPlan, steps: Steps, trial: Trial, pace: Pace
    ) -> None:
        self._case, self._plan, self._steps, self._trial = case, plan, steps, trial
        self._pace = pace
        self._taps = Taps(trial, pace.signs)
        self._relays: dict[Role, Relay] = {}
        self._injector = Injector(case, steps, self._taps, self._relays)
        self._load: WorkerProcess | None = None
        self._is_timed = False

    @property
    def pace(self) -> Pace:
        start, end = self._trial.started_ns or 0, self._trial.finished_ns or 0
        warming_up = max(0, self._taps.newest_shape_ns - start) / 1e9
        return Pace(warming_up, (end - start) / 1e9, self._taps.signs_of_work())

    async def run(
        self, facts: Mapping[Role, Facts], when: When | None, deeds: Sequence[Deed]
    ) -> None:
        trial, slot, pool = self._trial, self._case.slot, self._case.run.lab.pool
        trial.started_ns = time.time_ns()
        self._is_timed = bool(when and when.seconds is not None)
        async with AsyncExitStack() as stack:
            for role in ROLES:
                known, port = facts[role], slot.instance(role).port
                tap = Tap(self._taps, role, known.functions, known.procedures)
                relay = relay_to(port, tap, certificate=known.certificate, pool=pool)
                self._relays[role] = await stack.enter_async_context(relay)
            self._injecting = asyncio.create_task(self._injector.inject(when, deeds))
            stack.push_async_callback(stopped, self._injecting)
            if self._plan.load:
                self._load = await self._steps.start("load", self._plan.load)
            await self._work()
            await self._end_load()
        trial.shapes = self._taps.shapes()
        trial.connections = self._connections()
        trial.tls_connections = sum(it.tls_connections for it in self._relays.values())
        if trial.has_paused and self._plan.paused:
            trial.check = await self._steps.check(self._plan.paused.check)
        elif not trial.service and trial.starts[-1].exit_code == 0 and trial.is_injected:
            trial.check = await self._steps.check(self._plan.check)
        trial.finished_ns = time.time_ns()

    def times_seen(self, server: Role, shape: str) -> int:
        return self._taps.begun[server, shape]

    async def _work(self) -> None:
        plan, trial = self._plan, self._trial
        for number in range(plan.restarts + 1):
            name, step = (
                ("recover", plan.recover) if number and plan.recover else ("work", plan.work)
            )
            connections, started_ns = self._connections(), time.time_ns()
            worker = await self._steps.start(name, step, self._variables())
            trial.starts.append(start := Start(name, worker.outcome.log_name, started_ns))
            self._injector.workers.append(worker)
            seconds = step.timeout_seconds or self._steps.seconds_for(plan.work)
            self._case.countdown("timeout", started_ns + round(seconds * 1e9))
            if trial.service:
                start.timed_out = await self._serve(worker, seconds, connections)
            else:
                start.timed_out = await worker.wait(seconds) is None
            start.exit_code, start.ended_ns = worker.outcome.exit_code, time.time_ns()
            if start.timed_out and not trial.at_rest:
                await worker.wait_or_kill(0)
            await self._steps.end(worker)
            await self._faults_over()
            if start.exit_code is None or trial.has_paused:
                return
            if start.exit_code == 0 and not trial.service:
                return

    async def _faults_over(self) -> None:
        """The servers are up by then."""
        async for _ in Tries(every=0.005):
            if not self._injector.is_busy:
                break
        if self._injecting.done():
            self._injecting.result()

    async def _serve(self, worker: WorkerProcess, seconds: float, connections: int) -> bool:
        """Until the check holds and goes on holding, or the worker ends. True if time runs out."""
        trial, settle = self._trial, self._plan.work.settle_seconds
        began = since = time.monotonic()
        trial.check, faults, was_back = None, 0, False
        pause = 1.0 if self._plan.check.argv else 0.25
        async for _ in Tries(seconds, every=0):
            if await worker.wait(pause) is not None:
                return False
            # Right data proves nothing while a worker that may yet spoil it is still starting.
            is_warm = time.monotonic() - began >= _MARGIN * self._pace.warming_up
            if not (is_warm and self._connections() > connections and self._is_calm()):
                trial.check = None
                continue
            is_back = self._is_back_at_work()
            asked, checked = time.monotonic(), await self._check_unless_disturbed()
            if not _is_same(checked, trial.check) or faults != len(trial.injections):
                since, faults = asked, len(trial.injections)
            if checked and checked.holds and not (was_back and is_back):
                since = asked
            trial.check, was_back = checked, is_back
            if checked and checked.holds and asked - since >= settle and self._may_end(worker):
                trial.at_rest = True
                return False
        if trial.check and trial.check.holds and not was_back:
            trial.gaps.append(
                "the check held, but the worker was not seen back at work: asking for its input "
                "as it did with no fault, and going back to a server that did not answer"
            )
        trial.at_rest = trial.check is not None and time.monotonic() - since >= 2 * settle
        return True

    def _is_back_at_work(self) -> bool:
        """It has started up, and gone back to each server that left a commit of its unanswered."""
        taps, started_ns = self._taps, self._trial.starts[-1].started_ns
        cut = (it.transaction for it in self._trial.injections if it.at_ns > started_ns)
        return (not taps.awaited or taps.at_work_ns > started_ns) and all(
            taps.used_ns[it.server] > it.at_ns for it in cut if it
        )

    async def _check_unless_disturbed(self) -> Checked | None:
        faults = len(self._trial.injections)
        try:
            return await self._steps.check(self._plan.check)
        except Unknown:
            if self._injector.is_busy or faults != len(self._trial.injections):
                return None
            raise

    def _is_calm(self) -> bool:
        if self._injecting.done():
            self._injecting.result()
        return not self._injector.is_busy and not (self._load and self._load.running)

    def _may_end(self, worker: WorkerProcess) -> bool:
        """A point that is late gets longer than the trial with no fault took."""
        spent = (time.time_ns() - (self._trial.started_ns or 0)) / 1e9
        is_overdue = not self._is_timed and spent >= _MARGIN * self._pace.in_all
        return worker.running and self._is_calm() and (self._injecting.done() or is_overdue)

    async def _end_load(self) -> None:
        if not (load := self._load):
            return
        code, log = load.outcome.exit_code, load.outcome.log_name
        await self._steps.end(load)
        if code and self._injector.restarted_a_server:
            self._trial.notes.append(f"The load exited with {code}, as a server went; see {log}")
        elif code:
            self._trial.gaps.append(f"load exited with {code}; see {log}")

    def _connections(self) -> int:
        return sum(it.connections for it in self._relays.values())

    def _variables(self) -> dict[str, str]:
        slot = self._case.slot
        source, state = (replace(slot.address(it), port=self._relays[it].port) for it in ROLES)
        return {
            **slot_variables(slot.id, source, state),
            **server_variables("source", source, slot.source.uuid),
            **server_variables("state", state, slot.state.uuid),
        }


def _is_same(one: Checked | None, other: Checked | None) -> bool:
    if one is None or other is None:
        return False
    return (one.holds and other.holds) or replace(one, log=None) == replace(other, log=None)
