"""Driving one case: start its JVM, sample the slot while it lives, then wait for the release."""

import signal
import time
from contextlib import AsyncExitStack

from console.base.waiting import Tries
from console.lab.slots.idle import PairCheck
from console.runs.case import CaseRun
from console.runs.worker import WorkerProcess
from console.suites.capture.cases import Case
from console.suites.capture.driving import faults
from console.suites.capture.driving.launcher import Launcher
from console.suites.capture.driving.linger import LingerForecast
from console.suites.capture.driving.namespaces import namespace_of
from console.suites.capture.driving.samples import sample_of
from console.suites.capture.measures import timeline
from console.suites.capture.ownership import dumps_in
from console.suites.capture.saved import EVENTS_FILE, EventTail, SavedSnapshot, first, last
from console.suites.capture.verifier import first_saying
from console.watch.attribution.dumps import heartbeat_period

_SAMPLE_SECONDS = 0.25
# Beyond its quiet window, for a start, a witness and a close on a busy machine.
_WORKER_SLACK_SECONDS = 180
_RELEASE_SLACK_SECONDS = 30


class CaseDriver:
    def __init__(self, case: CaseRun, spec: Case, launcher: Launcher) -> None:
        self._case, self._spec, self._launcher = case, spec, launcher
        self._namespace = namespace_of(case.run.id, spec.namespace)
        self._tail = EventTail(case.staging / EVENTS_FILE)
        self._forecast = LingerForecast(case.slot.source.port, launcher.keepalive_seconds)
        self._on_record = case.observer
        """The observer whose looks are the case's evidence."""
        self._worker: WorkerProcess | None = None
        self.samples: list[SavedSnapshot] = []

    async def drive(self) -> None:
        case = self._case
        async with AsyncExitStack() as stack:
            if self._spec.fault == "blind":
                blind = faults.blind_observer(case, self._namespace)
                self._on_record = await stack.enter_async_context(blind)
                case.outcome.memo["fault_ns"] = time.time_ns()
            self._worker = await self._launcher.start(case, self._spec, self._namespace)
            case.milestone("started")
            await self._follow(self._worker)
            if await case.stop_workers():
                await self._await_release()

    async def _follow(self, worker: WorkerProcess) -> None:
        limit = self._launcher.quiet_seconds(self._spec) + _WORKER_SLACK_SECONDS
        async for _ in Tries(limit, every=0):
            await self._sample()
            if self._is_time_for_a_fault():
                await self._inject_fault(worker)
            if await worker.wait(_SAMPLE_SECONDS) is not None:
                return
        await worker.wait_or_kill(0)

    async def _await_release(self) -> None:
        case = self._case
        longest_linger = 2 * heartbeat_period(self._launcher.keepalive_seconds)
        limit = max(
            case.run.lab.config.runs.idle_wait_seconds, longest_linger + _RELEASE_SLACK_SECONDS
        )
        await case.wait_idle(
            limit,
            on_check=self._record,
            named_locks=[self._namespace.owner_lock],
            pause=_SAMPLE_SECONDS,
        )
        if self.samples[-1]["idle"]:
            case.milestone("server idle", self.samples[-1]["observed_ns"])
        case.countdown("", None)

    async def _sample(self) -> None:
        await self._record(await self._case.observer.check([self._namespace.owner_lock]))

    async def _record(self, check: PairCheck) -> None:
        """`look` is the run's own. It decides when the slot is free, whatever the evidence says."""
        lock = self._namespace.owner_lock
        seen = await self._on_record.check([lock]) if self._spec.fault == "blind" else check
        self.samples.append(await sample_of(self._on_record, seen, lock, self._worker))
        events = self._tail.read()
        exited = self._worker is not None and not self._worker.running
        self._forecast.observe(check, events, closed=exited or bool(first(events, "LOCAL_END")))
        self._case.outcome.memo["predicted_idle_ns"] = self._forecast.idle_ns
        self._show_progress()

    def _is_time_for_a_fault(self) -> bool:
        """Mid-case: the worker is ready, and its dump is on record."""
        return (
            self._spec.fault in ("kill", "restart")
            and "fault_ns" not in self._case.outcome.memo
            and "stored" in timeline(self._tail.events)
            and bool(dumps_in(self.samples[-1:]))
        )

    async def _inject_fault(self, worker: WorkerProcess) -> None:
        case = self._case
        case.outcome.memo["fault_ns"] = time.time_ns()
        if self._spec.fault == "kill":
            case.milestone("killed")
            worker.signal(signal.SIGKILL)
            return
        await faults.stop_source(case)
        case.milestone("source stopped")
        await self._sample()
        await faults.start_source_again(case)
        case.milestone("source restarted")

    def _show_progress(self) -> None:
        case, events = self._case, self._tail.events
        for name, at_ns in timeline(events).items():
            case.milestone(name, at_ns)
        connected_ns = first_saying(events, "Connected").get("epoch_ns")
        if self._forecast.idle_ns:
            case.countdown("server idle, as predicted", self._forecast.idle_ns)
            case.detail("the worker is gone; the server has yet to notice")
        elif connected_ns and not first(events, "QUIET_END"):
            quiet_ns = self._launcher.quiet_seconds(self._spec) * 10**9
            case.countdown("quiet window", connected_ns + quiet_ns)
            if gate := last(events, "PRODUCTION_ADMISSION"):
                case.detail(f"gate {str(gate.get('phase')).lower()}: {gate.get('reason')}")
        else:
            case.countdown("", None)
