"""One case of a run: its staging folder, its workers and its slot."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from itertools import chain, count
from pathlib import Path

from console.base.errors import LabError, as_lab_error
from console.base.files import private_folder
from console.base.redaction import SECRETS
from console.base.waiting import Tries, uninterrupted
from console.evidence.causes.sightings import LastLook
from console.lab.pool import Slot
from console.lab.slots import registry
from console.lab.slots.idle import PairCheck, SlotObserver
from console.lab.slots.registry import ProcessKind
from console.lab.slots.server_lookup import is_server
from console.runs.plan import Observe
from console.runs.records import CaseOutcome, WorkerOutcome
from console.runs.run import Run
from console.runs.worker import RUN_VARIABLE, WORKER_VARIABLE, WorkerProcess
from console.system.descendants import Lineage
from console.system.spawning import spawn_group
from console.watch.snapshot import CaseState, Countdown, Milestone
from probes.host.processes import identify, own_id
from probes.records import Process, ProcessId


class CaseRun:
    def __init__(self, run: Run, outcome: CaseOutcome) -> None:
        self.run = run
        self.outcome = outcome
        self.name = outcome.name
        self.staging = run.private / "staging" / outcome.folder
        """Private until the case ends; then it is redacted and published."""
        self.passed: bool | None = None
        """For the progress display. Only the judge decides the verdict."""
        self.lines = run.planned[self.name].steps or (self.name,)
        """The names under which its progress is shown."""
        self.first_check: PairCheck | None = None
        self.last_check: PairCheck | None = None
        """The slot just before the case, and once it was idle again."""
        self.last_look: LastLook | None = None
        self.on_kill: Callable[[CaseRun, str], Coroutine[None, None, None]] | None = None
        """The loop's way to take that look."""
        self._workers: list[WorkerProcess] = []
        self._registered: list[registry.Registration] = []

    @property
    def slot(self) -> Slot:
        assert self.outcome.slot is not None, "this suite planned no slots"
        return self.run.lab.pool.slot(self.outcome.slot)

    @property
    def observe(self) -> Observe:
        return self.run.planned[self.name].observe

    @property
    def observer(self) -> SlotObserver:
        """The run's own. A check keeps its connections until the next first worker starts."""
        return self.run.observers[self.slot.id]

    async def spawn(
        self,
        argv: Sequence[str | Path],
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        log_name: str = "worker.log",
        kind: ProcessKind = "worker",
        label: str = "",
        keepalive_seconds: float | None = None,
    ) -> WorkerProcess:
        """Start a process group in `staging`, with the slot's variables. Raises LabError."""
        words = [str(word) for word in argv]
        if SECRETS.found_in(map(os.fsencode, words)):
            self.outcome.launch_failed = True
            raise LabError("credential in argv")
        mark = f"{self.run.id}/{os.urandom(4).hex()}"
        raw_log = private_folder(self.run.private / "raw") / f"{mark.partition('/')[2]}.log"
        outcome = WorkerOutcome(words, raw_log, self._unused(log_name))
        self.outcome.workers.append(outcome)
        variables = {
            **os.environ,
            **(self.slot.variables() if self.outcome.slot else {}),
            # So that a job's own `labdeck servers` finds this lab.
            **({"LABDECK_CONFIG": str(config)} if (config := self.run.lab.config_path) else {}),
            **(env or {}),
            RUN_VARIABLE: self.run.id,
            WORKER_VARIABLE: mark,
        }
        if self.outcome.slot and not any(it.running for it in self._workers):
            await self.observer.step_aside(keep_out=self.observe == "outside")
        # A stop in the midst of this would leave a process group that nobody knows of.
        worker = await uninterrupted(self._start(outcome, cwd or self.staging, variables))
        step = Path(log_name).stem if label else ""
        self.run.live_log.follow(label or self.name, raw_log, self.name, step)
        self.register(
            worker.pid, kind, label, keepalive_seconds=keepalive_seconds, leads_group=True
        )
        self.run.journal.save(durable=False)  # A pid means nothing after a power cut.
        return worker

    def _unused(self, log_name: str) -> str:
        taken, path = {it.log_name for it in self.outcome.workers}, Path(log_name)
        numbered = (str(path.with_stem(f"{path.stem}.{number}")) for number in count(2))
        return next(name for name in chain([log_name], numbered) if name not in taken)

    async def _start(
        self, outcome: WorkerOutcome, cwd: Path, variables: Mapping[str, str]
    ) -> WorkerProcess:
        slot = self.slot.source.uuid if self.outcome.slot else ""
        own = {WORKER_VARIABLE: variables[WORKER_VARIABLE]}
        lineage = Lineage(slot, self.run.id, own, is_server)
        with self.run.output.pipe_to(outcome.raw_log) as log:
            self.run.save()  # Before the start, so that a crash still finds the log.
            try:
                child = await lineage.spawn(
                    spawn_group, outcome.argv, cwd=cwd, env=variables, stdout=log, stderr=log
                )
            except OSError as error:
                self.outcome.launch_failed = True
                raise LabError(f"cannot start {as_lab_error(error)}") from error
        outcome.pid = child.pid
        self._workers.append(
            WorkerProcess(child, outcome, lineage, self.run.output, self.look_before_kill)
        )
        return self._workers[-1]

    def register(
        self,
        pid: int,
        kind: ProcessKind,
        label: str = "",
        *,
        memory_limit: int | None = None,
        keepalive_seconds: float | None = None,
        leads_group: bool = False,
    ) -> None:
        """Show a process as this case's worker. `spawn` does this for those that it starts."""
        lease = self.run.leases.get(self.outcome.slot or "")
        entry = registry.Registration(
            1,
            identify(pid) or ProcessId(own_id().boot, pid, 0),  # Gone, but its group may not be.
            kind,
            label,
            self.outcome.slot,
            lease.id if lease else None,
            self.run.id,
            self.name,
            leads_group,
            memory_limit,
            keepalive_seconds,
        )
        registry.register(self.run.lab.pool, entry)
        self._registered.append(entry)

    def live_processes(self) -> list[Process]:
        return [process for worker in self._workers for process in worker.live_processes()]

    async def look_before_kill(self, why: str) -> None:
        """Save the threads and sessions that a kill is about to end. `why` begins its cause."""
        if self.on_kill:
            await uninterrupted(self.on_kill(self, why))

    async def stop_workers(self) -> bool:
        """True once every process of every worker is seen gone."""
        gone = await asyncio.gather(*(worker.stop() for worker in self._workers))
        for worker in self._workers:
            self.run.live_log.finish(worker.outcome.raw_log)
            if loss := worker.outcome.log_loss:
                self.run.gap(
                    f"{self.outcome.folder}/{worker.outcome.log_name} is not whole: {loss}"
                )
        return all(gone)

    def forget_workers(self) -> None:
        for entry in self._registered:
            if not entry.is_live():
                registry.unregister(self.run.lab.pool, entry)

    async def wait_idle(
        self,
        timeout: float | None = None,
        *,
        on_check: Callable[[PairCheck], Awaitable[None]] | None = None,
        named_locks: Sequence[str] = (),
        pause: float = 0.5,
    ) -> bool:
        """Look until both servers are idle. The loop does this for a suite that has not."""
        limit = self.run.lab.config.runs.idle_wait_seconds if timeout is None else timeout
        async for _ in Tries(limit, every=pause):
            check = await self.observer.check(named_locks)
            if on_check:
                await on_check(check)
            self.outcome.idle_after = check.idle
            if check.idle:
                self.last_check = check
                return True
            self.show("draining", only_if="running")
        return False

    def show(self, state: CaseState, *, only_if: CaseState | None = None) -> None:
        for line in map(self.run.line, self.lines):
            if only_if in (None, line.state):
                self.run.update_case(line.name, state=state)

    def step(self, name: str, state: CaseState, detail: str = "") -> None:
        """The progress of one of the planned steps."""
        self.run.update_case(name, state=state, detail=detail)

    def detail(self, text: str) -> None:
        self.run.update_case(self.name, detail=text)

    def milestone(self, name: str, at_ns: int | None = None, *, step: str | None = None) -> None:
        """Add to the case's timeline. Only the first of each name counts."""
        line = self.run.line(step or self.name)
        if all(known.name != name for known in line.milestones):
            milestones = (*line.milestones, Milestone(name, at_ns or time.time_ns()))
            self.run.update_case(line.name, milestones=milestones)

    def countdown(self, label: str, until_ns: int | None, *, step: str | None = None) -> None:
        """Show what the case waits for, and until when. None takes it away."""
        countdown = None if until_ns is None else Countdown(label, until_ns)
        self.run.update_case(step or self.name, countdown=countdown)
