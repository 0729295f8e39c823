"""Running a plan's steps in a case, and its checks."""

from collections.abc import Mapping

from console.base.errors import BadInput, Unknown
from console.runs.case import CaseRun
from console.runs.jobs.launcher import Launcher
from console.runs.worker import WorkerProcess
from console.suites.faults.plan import Check, Step
from console.suites.faults.records import Checked


class Steps:
    def __init__(self, case: CaseRun, launcher: Launcher) -> None:
        self._case, self._launcher = case, launcher

    def seconds_for(self, step: Step) -> float:
        return step.timeout_seconds or self._case.run.lab.pool.job_timeout_seconds

    async def start(
        self, name: str, step: Step, env: Mapping[str, str] | None = None
    ) -> WorkerProcess:
        label = f"{self._case.name} {name}"
        return await self._launcher.spawn(
            self._case, step, env, log_name=f"{name}.log", label=label
        )

    async def end(self, worker: WorkerProcess) -> None:
        """Nothing that it started may go on into what comes next."""
        if not await worker.stop():
            raise Unknown(f"the processes behind {worker.outcome.log_name} were not seen to exit")

    async def run(self, name: str, step: Step) -> tuple[int, str]:
        """Its exit code, and the name of its log."""
        worker = await self.start(name, step)
        code = await worker.wait_or_kill(self.seconds_for(step))
        await self.end(worker)
        if code is None:
            raise Unknown(f"{name} timed out after {self.seconds_for(step):g} s")
        return code, worker.outcome.log_name

    async def check(self, check: Check) -> Checked:
        if step := check.step:
            code, log = await self.run("check", step)
            return Checked(exit_code=code, log=log)
        from console.suites.faults.comparing.tables import compare_tables

        pool, slot = self._case.run.lab.pool, self._case.slot
        try:
            return Checked(tuple([await compare_tables(pool, slot, it) for it in check.compare]))
        except BadInput as error:  # Such as a target that the worker never made.
            return Checked(mismatch=str(error))
