"""Waiting for a trial's moment, and then doing its faults. Each is recorded once seen to land."""

import asyncio
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from console.base.errors import Unknown
from console.base.text import counted
from console.base.waiting import Tries, came_true
from console.batch.variables import DATABASES
from console.databases.mysql import mysql_client
from console.lab.pool import ROLES, Role
from console.runs.case import CaseRun
from console.runs.worker import WorkerProcess
from console.suites.faults.plan import POINT_FAULTS, Deed, When
from console.suites.faults.records import Injection, Transaction
from console.suites.faults.relay.conversation import Conversation, Side
from console.suites.faults.relay.relay import Relay
from console.suites.faults.trials import servers
from console.suites.faults.trials.steps import Steps
from console.suites.faults.trials.tap import CommitTrap, StatementTrap, Taps
from console.system.stopping import KILL_WAIT_SECONDS

_LINK_SECONDS = 1.0
_LOG_SECONDS = 0.005
_LONGEST_LINE = 1 << 16


class Missed(Exception):
    """A fault was tried, and not seen to land."""


class Injector:
    def __init__(
        self, case: CaseRun, steps: Steps, taps: Taps, relays: Mapping[Role, Relay]
    ) -> None:
        self._case, self._steps, self._taps, self._relays = case, steps, taps, relays
        self._trial = taps.trial
        self._held: Conversation | None = None
        self.workers: list[WorkerProcess] = []
        self.is_busy = False
        """A fault is under way, so the worker must not be started again yet."""
        self.restarted_a_server = False

    async def inject(self, when: When | None, deeds: Sequence[Deed]) -> None:
        """Start it before the worker, whose first statement may be the one."""
        try:
            if when:
                self._trial.missed = f"its moment, {when}, never came"
                await self._moment(when)
            for deed in deeds:
                self.is_busy = True
                await self._do(deed)
            self._trial.missed = None
        except Missed as miss:
            self._trial.missed = str(miss)
        finally:
            self.is_busy = False
            self._release()

    async def _moment(self, when: When) -> None:
        if when.statement:
            self._taps.statement_trap = StatementTrap(when)
            self._held = await self._taps.statement_trap.sprung
        elif when.log:
            await self._logged(when.log.encode(), when.nth)
        else:
            await came_true(lambda: self.workers, float("inf"))
            since = (time.time_ns() - self._trial.starts[0].started_ns) / 1e9
            await asyncio.sleep((when.seconds or 0) - since)

    async def _logged(self, text: bytes, nth: int) -> None:
        tails: dict[Path, _Lines] = {}
        async for _ in Tries(every=_LOG_SECONDS):
            for worker in self.workers[-2:]:
                path = worker.outcome.raw_log
                nth -= sum(text in it for it in tails.setdefault(path, _Lines(path)).new())
            if nth <= 0:
                return

    async def _do(self, deed: Deed) -> None:
        slot, role, at_ns = self._case.slot, deed.server or "source", time.time_ns()
        if deed.fault in POINT_FAULTS:
            await self._at_a_commit(deed)
            return
        if deed.fault == "kill":
            seen = await self._seen_killed(self._kill())
        elif deed.fault in ("cut", "stall"):
            seen = await self._break_links(deed)
        elif deed.fault == "restart-server":
            seen = await self._restart(role, crash=False)
        elif deed.fault == "purge-binlog":
            seen = f"{role} purged {counted(await servers.purge_binlogs(slot, role), 'binlog')}"
        elif deed.sql:
            address = replace(slot.address(role), database=DATABASES[role])
            async with mysql_client(slot.server_name(role), address) as client:
                await client.ask(deed.sql)
            seen = f"{role} ran {deed.sql}"
        else:
            assert deed.step is not None
            code, log = await self._steps.run("do", deed.step)
            if code:
                raise Unknown(f"a step of the case exited with {code}; see {log}")
            seen = f"it exited with 0; its log is {log}"
        self._landed(deed, at_ns, seen)

    async def _at_a_commit(self, deed: Deed) -> None:
        killed: list[WorkerProcess | None] = []

        def at_once() -> None:
            self.is_busy = True
            if deed.fault in ("kill-before", "kill-after"):
                killed.append(self._kill())

        with self._armed(deed, at_once) as trap:
            talk, transaction = await trap.sprung
        try:
            if killed:
                verb = "never got" if deed.fault == "kill-before" else "made"
                seen = f"the server {verb} the commit, and {await self._seen_killed(killed[0])}"
            elif deed.fault == "lose-reply":
                seen = "the server made the commit, and the connection was cut before its reply"
            else:
                restarted = await self._restart(transaction.server, crash=True)
                seen = f"the server made the commit, and before its reply {restarted}"
            self._landed(deed, transaction.at_ns, seen, transaction)
        finally:
            talk.ends.hang_up()

    @contextmanager
    def _armed(self, deed: Deed, at_once: Callable[[], None]) -> Iterator[CommitTrap]:
        point = self._trial.aim.point
        side: Side = "before" if deed.fault == "kill-before" else "after"
        talk = self._held if not deed.server and not self._trial.injections else None
        self._taps.commit_trap = CommitTrap(side, point, deed.server, talk, at_once)
        self._trial.missed = (
            f"commit {point.nth} of {point.shape.label} never came"
            if point
            else f"no commit came for {deed.fault}"
        )
        self.is_busy = False
        self._release()
        try:
            yield self._taps.commit_trap
        finally:
            self._taps.commit_trap = None

    def _kill(self) -> WorkerProcess | None:
        worker = self.workers[-1] if self.workers and self.workers[-1].running else None
        if worker:
            worker.signal(signal.SIGKILL)
        return worker

    async def _seen_killed(self, worker: WorkerProcess | None) -> str:
        if not worker or await worker.wait(KILL_WAIT_SECONDS) != -signal.SIGKILL:
            raise Missed("the worker ended before it could be killed")
        await worker.stop(grace_seconds=0)
        if self._held:  # What a dead worker had yet to send is never sent.
            self._held.ends.hang_up()
            self._held = None
        return "the worker was killed"

    async def _break_links(self, deed: Deed) -> str:
        roles = (deed.server,) if deed.server else ROLES
        relays, seconds = [self._relays[it] for it in roles], deed.seconds or _LINK_SECONDS
        before = sum(len(it.links) - it.connections for it in relays)
        for relay in relays:
            relay.cut() if deed.fault == "cut" else relay.stall()
        try:
            await asyncio.sleep(seconds)
        finally:
            for relay in relays:
                relay.restore()
        if not (met := before + sum(it.connections for it in relays)):
            raise Missed(f"the worker had no connection to {deed.fault}")
        return f"{counted(met, 'connection')} to {' and '.join(roles)}, for {seconds:g} s"

    async def _restart(self, role: Role, *, crash: bool) -> str:
        self.restarted_a_server = True
        pids = await servers.restart(self._case.run, self._case.slot, role, crash=crash)
        if pids is None:
            raise Missed(f"the {role} server was down already")
        ending = "was killed" if crash else "stopped"
        return f"{role} {ending} as process {pids[0]}, and came back as {pids[1]}"

    def _release(self) -> None:
        if held := self._held:
            self._held = None
            held.release()

    def _landed(
        self, deed: Deed, at_ns: int, seen: str, transaction: Transaction | None = None
    ) -> None:
        self._trial.injections.append(Injection(deed.name, at_ns, seen, transaction))
        self._case.milestone("fault", at_ns)


class _Lines:
    """The lines that a log has gained."""

    def __init__(self, path: Path) -> None:
        self._path, self._at, self._unfinished = path, 0, b""

    def new(self) -> list[bytes]:
        with self._path.open("rb") as log:
            log.seek(self._at)
            data = log.read(1 << 20)
        self._at += len(data)
        *lines, rest = (self._unfinished + data).split(b"\n")
        self._unfinished = rest[-_LONGEST_LINE:]
        return lines
