"""The command suite's options, and the jobs that they ask for."""

import re
import shlex
import textwrap
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from console.base.errors import BadInput
from console.runs.jobs.program import SOURCE, Word
from console.runs.plan import MAX_CASE_ID_BYTES
from console.suites.command.jobs import Job, chosen_jobs, read_jobs


class CommandOptions(msgspec.Struct, frozen=True, omit_defaults=True):
    command: Annotated[
        tuple[Word, ...],
        Meta(description="What to run in the project, like: pytest -x", extra={"positional": True}),
    ] = ()
    repo: Annotated[Path | None, Meta(description="The project to freeze. Default: here.")] = None
    jobs: Annotated[Path | None, Meta(description="jobs.json, in place of a command.")] = None
    candidate: Annotated[
        Path | None, Meta(description="A candidate to run, in place of freezing the project.")
    ] = None
    cases: Annotated[tuple[str, ...], Meta(description="Only the jobs with these ids.")] = ()
    repeat: Annotated[int, Meta(ge=1, description="Run each job this many times.")] = 1
    timeout: Annotated[
        Annotated[float, Meta(gt=0)] | None,
        Meta(description="For a job with none. Default: the pool's.", extra={"duration": True}),
    ] = None
    as_read: tuple[Job, ...] = msgspec.field(default=(), name="_jobs")
    """The jobs file when it was frozen. It holds `env` values, so it stays out of the bundle."""

    def asked_jobs(self) -> dict[str, Job]:
        if bool(self.command) == bool(self.jobs):
            raise BadInput(
                "give either a command after --, as in `labdeck run command -- pytest`, or --jobs"
            )
        if self.jobs:
            jobs = {job.case_id: job for job in self.as_read} or read_jobs(self.jobs)
            return chosen_jobs(jobs, self.cases)
        name = _case_id(self.command[0])
        return chosen_jobs({name: Job(self.command, cwd=SOURCE, case_id=name)}, self.cases)

    def run_name(self, project: str) -> str:
        what = (
            self.jobs.name
            if self.jobs
            else shlex.join((Path(self.command[0]).name, *self.command[1:]))
        )
        return textwrap.shorten(f"{project}: {what}" if project else what, 80, placeholder=" …")

    def where(self, job: Job) -> str:
        """How a message about the job starts."""
        return f"{self.jobs}: job {job.case_id}" if self.jobs else "the command"


def _case_id(program: str) -> str:
    name = re.sub(r"[^\w-]+", "-", Path(program).stem).strip("-")
    return name[: MAX_CASE_ID_BYTES // 4] or "command"
