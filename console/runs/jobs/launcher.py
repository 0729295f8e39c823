"""Starts users' programs for a suite: on the frozen source, with the slot's variables."""

from __future__ import annotations

import asyncio
import os
import re
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from console.base.errors import BadInput
from console.base.files import private_folder, remove_tree
from console.batch.variables import exclusive_use_variables, job_variables
from console.evidence.tests import TestCounts
from console.lab.candidates.builds import BUILD_TOOLS
from console.lab.candidates.candidate import Candidate
from console.lab.context import Lab
from console.runs.jobs import runners
from console.runs.jobs.program import (
    CLASSPATH,
    EVIDENCE,
    SOURCE,
    Program,
    name_in,
    refuse_live_files,
)
from console.runs.jobs.python import live_import_doubt, python_variables
from console.runs.jobs.reports import COPIED_RESOURCES, files_under, named_reports, record_tests
from console.runs.jobs.source_copy import SourceCopy
from console.system.programs import find_program, installed_program, java_environment

if TYPE_CHECKING:  # Only a supervisor needs the drivers that these import.
    from console.runs.case import CaseRun
    from console.runs.run import Run
    from console.runs.worker import WorkerProcess

_COPIES, _REPORTS = "source", "reports"
_CLOCK_TICK_NS = 10**7
_PLACEHOLDER = re.compile("|".join(map(re.escape, (SOURCE, CLASSPATH, EVIDENCE))))
_SECRET_NAME = re.compile(r"PASSW|PWD$|SECRET|TOKEN|CREDENTIAL|(^|_)(API)?KEY$", re.IGNORECASE)
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "CLASSPATH", "NODE_PATH", "LD_LIBRARY_PATH")


class Launcher:
    """One serves a run. Make it with `prepare`, in the suite's `plan`."""

    def __init__(self, tools: Mapping[str, str], java: Mapping[str, str]) -> None:
        self._tools, self._java = tools, java
        self._copies: dict[str | None, SourceCopy] = {}
        self._users: dict[str | None, CaseRun | None] = {}
        """By slot, the case that works in its copy; None while the copy is unused."""
        self._variables: dict[Path, dict[str, str]] = {}
        self._started_ns: dict[str | None, int] = {}

    @classmethod
    async def prepare(
        cls, lab: Lab, candidate: Candidate, programs: Mapping[str, Program]
    ) -> Launcher:
        """Refuse programs that name live files. The keys say where each was written."""
        if checkout := candidate.checkout:
            refuse_live_files(lab, checkout, programs, candidate.folder)
        if not candidate.classpath:
            for where in (where for where, it in programs.items() if it.uses(CLASSPATH)):
                raise BadInput(f"{where} uses {CLASSPATH}, and {candidate.folder} has no jars")
        names = {program.argv[0] for program in programs.values()}
        tools = {
            name: str(await find_program(lab, BUILD_TOOLS[name])) for name in names & {*BUILD_TOOLS}
        }
        return cls(tools, await _java_variables(lab, bool(tools)))

    async def spawn(
        self, case: CaseRun, program: Program, env: Mapping[str, str] | None = None, **more: Any
    ) -> WorkerProcess:
        """Like `case.spawn`, which takes `more`. `env` overrides the slot's variables.

        A case's programs share one copy of the source, so a restart finds what the last one left.
        """
        run, candidate = case.run, case.run.candidate
        assert candidate is not None
        first, copy = program.argv[0], self._copy_for(case)
        is_relative = "/" in first and not first.startswith(("/", "{"))
        values = {
            SOURCE: str(copy.folder),
            CLASSPATH: os.pathsep.join(map(str, candidate.classpath)),
            EVIDENCE: str(case.staging),
        }

        def filled(text: str) -> str:
            return _PLACEHOLDER.sub(lambda found: values[found[0]], text)

        if copy.folder not in self._variables:
            self._variables[copy.folder] = self._inherited(candidate, copy)
        variables = {
            **self._variables[copy.folder],
            **job_variables(case.staging, candidate.recorded.source_sha256),
            **exclusive_use_variables(case.slot.source.uuid, case.slot.state.uuid),
            "LABDECK_EVIDENCE": str(case.staging),
            "LABDECK_STACKS": str(stacks_file(case)),
            **(env or {}),
            **{name: filled(value) for name, value in program.env.items()},
        }
        for name, value in program.env.items():
            is_secret = _SECRET_NAME.search(name) and not _PLACEHOLDER.search(value)
            if is_secret and value not in run.record.secrets:
                run.keep_secret(value)
        # A program that never names the copy can only import from it, so it costs no look at it.
        slot, works_in_it = case.outcome.slot, is_relative or program.cwd or program.uses(SOURCE)
        if self._users.get(slot) is not case and (works_in_it or self._users.get(slot, True)):
            await asyncio.to_thread(copy.renew)
            self._users[slot] = case if works_in_it else None
        cwd = copy.folder / filled(program.cwd) if program.cwd else case.staging
        argv = list(map(filled, (self._tools.get(first, first), *program.argv[1:])))
        if is_relative and not (cwd / first).exists():
            argv[0] = str(copy.folder / argv[0])
            if not Path(argv[0]).exists():
                case.outcome.launch_failed = True
                raise BadInput(
                    f"{first} is not in the frozen source{_why_absent(candidate, first)}"
                )
        if not cwd.is_dir():
            case.outcome.launch_failed = True
            raise BadInput(f"its cwd, {program.cwd}, is not a folder of the frozen source")
        reports = private_folder(_reports_of(case), durable=False)
        variables |= runners.report_variables(variables, reports)
        argv = runners.with_report_option(argv, reports)
        self._started_ns[slot] = time.time_ns() - _CLOCK_TICK_NS
        variables |= python_variables(variables, candidate, copy.folder) | {"PWD": str(cwd)}
        return await case.spawn(argv, env=variables, cwd=cwd, **more)

    async def tests_of(
        self, case: CaseRun, program: Program, worker: WorkerProcess
    ) -> TestCounts | None:
        """Put the tests of a stopped worker among the case's files. None if it is no test run."""
        slot, reports = case.outcome.slot, _reports_of(case)

        def gather() -> TestCounts | None:
            written = [*files_under(reports), *files_under(case.staging)]
            written += named_reports(worker.outcome.argv, self._started_ns[slot])
            if self._users.get(slot) is case:
                written += self._copies[slot].written(COPIED_RESOURCES)
            counts = record_tests(written, program.argv, worker.outcome.raw_log, case.staging)
            if counts and case.run.candidate and (reports / runners.UNHOOKED_REPORT).exists():
                doubt = live_import_doubt(case.run.candidate, worker.outcome.argv[0])
                counts = replace(counts, gap=counts.gap or doubt)
            remove_tree(reports)
            return counts

        return await asyncio.to_thread(gather)

    async def source_for(self, case: CaseRun, *, as_frozen: bool) -> Path:
        """The copy that this case's programs will share, for a suite that fills it itself."""
        copy = self._copy_for(case)
        if as_frozen:
            await asyncio.to_thread(copy.renew)
        self._users[case.outcome.slot] = case
        return copy.folder

    def _copy_for(self, case: CaseRun) -> SourceCopy:
        run, slot = case.run, case.outcome.slot
        if slot not in self._copies:
            assert run.candidate is not None
            self._copies[slot] = SourceCopy(run.candidate, run.private / _COPIES / f"slot-{slot}")
        return self._copies[slot]

    def _inherited(self, candidate: Candidate, copy: SourceCopy) -> dict[str, str]:
        """The caller's search paths, with the checkout's folders swapped for the copy's."""
        variables = dict(self._java)
        if checkout := candidate.checkout:
            for name in _SEARCH_PATHS:
                if value := variables.get(name, os.environ.get(name)):
                    variables[name] = _moved(value, checkout, copy.folder)
        if environments := candidate.environments():
            folders = [f"{it}/bin" for it in environments.values()]
            # A project's only environment needs no activating, but one that is active wins.
            leads = len(folders) == 1 and not os.environ.get("VIRTUAL_ENV") and not _is_in_conda()
            folders.insert(len(folders) if leads else 0, variables.get("PATH", os.defpath))
            variables["PATH"] = os.pathsep.join(folders)
            variables["UV_NO_SYNC"] = "1"  # Or uv would install the copy into the user's own.
        return variables

    @staticmethod
    async def clean_up(run: Run) -> None:
        """Remove the copies. Call it from the suite's `clean_up`."""
        await asyncio.to_thread(remove_tree, run.private / _COPIES)


def _reports_of(case: CaseRun) -> Path:
    return case.run.private / _COPIES / _REPORTS / case.outcome.folder


def stacks_file(case: CaseRun) -> Path:
    return _reports_of(case) / "stacks.txt"


def _is_in_conda() -> bool:
    return os.environ.get("CONDA_DEFAULT_ENV", "base") != "base"


def _why_absent(candidate: Candidate, program: str) -> str:
    for name, why in (candidate.recorded.left_out or {}).items():
        if Path(program).is_relative_to(name):
            is_sent = why == "environment" and candidate.recorded.frozen_on
            advice = "name a program of this host" if is_sent else "see `include` in .labdeck.toml"
            return f": {name} was left out ({why}); {advice}"
    return ""


def _moved(search_path: str, checkout: Path, copy: Path) -> str:
    entries = search_path.split(os.pathsep)
    return os.pathsep.join(
        str(copy / name) if (name := name_in(checkout, it)) else it for it in entries
    )


async def _java_variables(lab: Lab, is_needed: bool) -> dict[str, str]:
    """A job's plain `java` is the one that the config names, or that labdeck fetched."""
    is_off_path = lab.config.programs.java or not shutil.which("java")
    if is_off_path and (is_needed or await installed_program(lab, "java")):
        return await java_environment(lab, any_release=True)
    return {}
