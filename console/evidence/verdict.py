"""Verdicts, and how several make one."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from console.watch.snapshot import Cell
from probes.records import Record

Verdict = Literal["pass", "fail", "evidence_incomplete"]
STORY_NAME = "trial.txt"
"""In the folder of a case that is a cell of a matrix."""
EXIT_CODES: dict[Verdict, int] = {"pass": 0, "fail": 1, "evidence_incomplete": 3}


class Test(Record):
    """One test of a case, from the report that its runner left."""

    name: str
    outcome: Literal["passed", "failed", "skipped"]
    seconds: float | None = None
    message: str = ""
    trace: str = ""

    @property
    def headline(self) -> str:
        return self.message.strip().partition("\n")[0][:200]


class CaseVerdict(Record):
    name: str
    verdict: Verdict
    findings: tuple[str, ...] = ()
    seconds: float | None = None
    tests: tuple[Test, ...] = ()
    """Failures first."""
    cell: Cell | None = None
    story: str = ""
    """The whole case in words, where its suite can tell it."""
    cause: str = ""
    """Why it did not pass, where a worker is to blame. The loop fills it in, not a judge."""


class Judgement(Record):
    """What a suite makes of a bundle's files."""

    cases: tuple[CaseVerdict, ...]
    faults: tuple[str, ...] = ()
    """Findings about the whole run that fail it."""
    gaps: tuple[str, ...] = ()
    """Missing observations: they keep the run from passing."""
    notes: tuple[str, ...] = ()
    """Findings that leave the verdict as it is."""

    @property
    def verdict(self) -> Verdict:
        verdicts = [case.verdict for case in self.cases]
        if self.faults:
            verdicts.append("fail")
        if self.gaps:
            verdicts.append("evidence_incomplete")
        return worst(verdicts)

    @property
    def findings(self) -> tuple[str, ...]:
        of_cases = (f"{case.name}: {finding}" for case in self.cases for finding in case.findings)
        return (*self.faults, *self.gaps, *of_cases, *self.notes)


Judge = Callable[[Path], Judgement]
"""A pure function of the files in a bundle. It may raise BadInput for one that it cannot read."""


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """A failure outranks a gap. Nothing judged at all is a gap."""
    seen = set(verdicts)
    if "fail" in seen:
        return "fail"
    return "pass" if seen == {"pass"} else "evidence_incomplete"
