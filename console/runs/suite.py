"""What a suite supplies to the one loop. See CONTRIBUTING.md for a worked example."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

import msgspec

from console.evidence.verdict import Judgement
from console.lab.context import Lab
from console.runs.plan import Plan, PlannedCase

if TYPE_CHECKING:  # Only a supervisor needs the drivers that these import.
    from console.runs.case import CaseRun
    from console.runs.run import Run

Options = TypeVar("Options", bound=msgspec.Struct)


class Suite(ABC, Generic[Options]):
    """A list of cases and the way to judge them. One instance serves one run.

    `options_type` is a struct of plain fields. The command line and the console's dialog are both
    made from it: give each field a `Meta(description=...)`. Its `extra` may mark it `positional`
    (typed without a flag) or `duration` (seconds, typed like `90s` or `2m`).
    """

    summary: ClassVar[str]
    options_type: ClassVar[type[msgspec.Struct]]
    travels: ClassVar[bool] = False
    """With `--host` and no `candidate` option given, its paths are here, and so is its freeze."""

    def __init__(self, options: Options) -> None:
        self.options = options

    async def prepare(self, lab: Lab) -> Options:
        """The options to run with. Slow work that needs no slot, such as freezing, goes here.

        It runs in the caller's process and folder, on an instance of its own.
        """
        return self.options

    async def freeze_into(self, lab: Lab, folder: Path) -> Options:
        """For a suite that `travels`: like `prepare`, on a machine that is not the lab's host."""
        raise NotImplementedError

    def only_cases(self, names: Sequence[str]) -> Options:
        """The options that run just these of its cases, for `rerun --failed`."""
        if "cases" not in self.options.__struct_fields__:
            return self.options
        return msgspec.structs.replace(self.options, cases=tuple(names))

    def for_new_code(self) -> Options:
        """The options for `rerun --refreeze`, without any case that only the old code had."""
        return self.options

    @abstractmethod
    async def plan(self, lab: Lab) -> Plan:
        """Check the options and list the cases, quickly. Raise BadInput or Refused to not start."""

    async def build_candidate(self, lab: Lab) -> Path | None:
        """Freeze the suite's own workers, if the plan names no candidate and it needs one."""
        return None

    async def begin(self, run: Run) -> None:
        """Publish the files that come before any case. The slots are leased by now."""

    @abstractmethod
    async def drive(self, case: CaseRun) -> None:
        """Start the case's workers and wait for them, writing evidence to `case.staging`."""

    def case_files(self, case: CaseRun, digests: Mapping[str, str]) -> Mapping[str, object]:
        """JSON files to publish with a case, by name, given its other files' digests.

        Called for every planned case, even one that never ran. A case with no files has no folder.
        """
        return {}

    def goes_on_after(self, case: CaseRun) -> bool:
        """Whether the rest of this case's lane still runs. The case is published by now."""
        return True

    def more_cases(self, run: Run) -> Sequence[PlannedCase]:
        """Cases that only those so far could tell. Asked whenever all of them have ended."""
        return ()

    async def clean_up(self, run: Run) -> None:
        """Undo what the run made on its slots, before they are released, however it ended.

        After a supervisor's death, `stop` calls this and `end` on a fresh instance.
        """

    async def end(self, run: Run) -> None:
        """Publish the files that come after all cases, however the run ended."""

    @staticmethod
    @abstractmethod
    def judge(bundle: Path) -> Judgement:
        """The verdict, from the bundle's files alone."""

    @staticmethod
    def summary_entries(bundle: Path) -> Sequence[Mapping[str, object]] | None:
        """A bundle's cases for an archive's summary. None gives each one's name and verdict."""
        return None
