"""One demo, from an empty folder to stopped servers, however it ends."""

import asyncio
import os
import signal
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from console.base.errors import LabError, Refused
from console.base.locks import is_locked, locked
from console.base.waiting import stopped
from console.config import CONFIG_NAME
from console.demo import sandbox
from console.demo.tour import Tour
from console.evidence.verdict import Verdict, worst
from console.lab import history
from console.lab.context import Lab, Progress
from console.lab.init import checked_folder
from console.runs.summary import RunResult
from console.system.programs import java_environment
from probes.records import Record

_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


class DemoResult(Record):
    verdict: Verdict
    """The worst of the runs'."""
    bundle: str
    """The example's."""
    findings: tuple[str, ...]
    runs: tuple[RunResult, ...]
    config: Path
    output: Path


class Demo:
    """A sandbox lab in `folder`, else in a temporary one whose databases are not kept."""

    def __init__(self, caller: Lab, folder: Path | None) -> None:
        self._report = caller.on_progress
        self._quiet = False
        self._keep_data = folder is not None
        self._caller = Lab(caller.config_path, owner=sandbox.OWNER, on_progress=self._tell)
        self.folder = checked_folder(folder or Path(tempfile.mkdtemp(prefix="labdeck-demo-")))
        sandbox.check_is_sandbox(self.folder)
        self.config = self.folder / CONFIG_NAME
        self.output = self.folder / "output"
        self.ended_by: signal.Signals | None = None

    async def run_headless(self) -> DemoResult:
        async with self._running(watched=False) as (tour, example):
            runs = await tour.finish(example)
        verdict = worst([run.verdict or "evidence_incomplete" for run in runs])
        findings = tuple(finding for run in runs for finding in run.findings)
        return DemoResult(verdict, runs[0].bundle, findings, tuple(runs), self.config, self.output)

    async def run_with(self, open_console: Callable[[Path], Awaitable[None]]) -> None:
        """The tour goes on behind the console, which gets the lab's config."""
        async with self._running(watched=True) as (tour, example):
            self._quiet = True
            touring = asyncio.create_task(self._tour_unattended(tour, example))
            try:
                await open_console(self.config)
            finally:
                await stopped(touring)
                self._quiet = False

    async def _tour_unattended(self, tour: Tour, example: str) -> None:
        try:
            await tour.finish(example)
            await tour.sweep()
        except LabError as error:  # The operator may well have taken or stopped its slot.
            history.record(sandbox.lab_in(self.folder, self._caller), "demo cut short", str(error))

    @asynccontextmanager
    async def _running(self, *, watched: bool) -> AsyncIterator[tuple[Tour, str]]:
        self.folder.mkdir(parents=True, exist_ok=True)
        if is_locked(self.folder / sandbox.LOCK_NAME):
            raise Refused(f"another demo is running in {self.folder}")
        with locked(self.folder / sandbox.LOCK_NAME):
            task = asyncio.current_task()
            assert task is not None
            self._on_signals(task.cancel)
            try:
                yield await self._set_up(watched)
            finally:
                self._on_signals(lambda: None)  # An impatient Ctrl-C must not strand servers.
                await sandbox.shut_down(self._caller, self.folder, keep_data=self._keep_data)

    async def _set_up(self, watched: bool) -> tuple[Tour, str]:
        caller, folder = self._caller, self.folder
        # The example's jobs run plain `java`, which may have been fetched just now.
        os.environ.update(await java_environment(caller), **{sandbox.MARK_VARIABLE: str(folder)})
        engine = await sandbox.make_lab(caller, folder)
        candidate = await sandbox.freeze_example(caller, folder)
        tour = Tour(sandbox.lab_in(folder, caller), engine)
        return tour, await tour.start_example(candidate, watched=watched)

    def _on_signals(self, act: Callable[[], object]) -> None:
        def handle(number: signal.Signals) -> None:
            if act():
                self.ended_by = number

        for number in _ENDING_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, handle, number)

    def _tell(self, progress: Progress) -> None:
        if self._report and not self._quiet:
            with suppress(OSError):  # The terminal is gone.
                self._report(progress)
