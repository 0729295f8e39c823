"""The fault plan's format, which is closed."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct, field

from console.base.documents import convert, read_json
from console.base.errors import BadInput
from console.lab.pool import Role
from console.runs.jobs.program import Argv, Program, Variables, Word
from console.runs.plan import case_id_fault
from console.suites.faults.comparing.results import Pair

PointFault = Literal["kill-before", "kill-after", "lose-reply", "crash-server"]
OtherFault = Literal["kill", "cut", "stall", "restart-server", "purge-binlog"]
Expected = Literal["converged", "paused", "diverged", "stuck"]
POINT_FAULTS: tuple[PointFault, ...] = get_args(PointFault)
NO_FAULT = "no-fault"
SWEPT = re.compile(rf"(source|state)-[0-9a-f]{{6}}-(\d+|last)-({'|'.join(POINT_FAULTS)})")

Seconds = Annotated[float, Meta(gt=0, le=1e7)]
Text = Annotated[str, Meta(pattern=r"\S")]


class Closed(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Step(Program, frozen=True, forbid_unknown_fields=True):
    cwd: Word | None = "."
    timeout_seconds: Seconds | None = None


class Work(Step, frozen=True):
    service: bool = False
    settle_seconds: Seconds = 2.0
    """How long a service's check must go on holding."""


class MaybeStep(Closed, frozen=True, kw_only=True):
    argv: Argv | None = None
    env: Variables = field(default_factory=dict)
    cwd: Word | None = "."
    timeout_seconds: Seconds | None = None

    @property
    def step(self) -> Step | None:
        return Step(self.argv, self.env, self.cwd, self.timeout_seconds) if self.argv else None


class Check(MaybeStep, frozen=True):
    """Comparisons, or a step."""

    compare: tuple[Pair, ...] = ()


class Paused(Closed, frozen=True):
    exit_code: Annotated[int, Meta(ge=1, le=255)]
    check: Check


class Sweep(Closed, frozen=True):
    faults: Annotated[tuple[PointFault, ...], Meta(min_length=1)] = POINT_FAULTS


class When(Closed, frozen=True):
    log: Text | None = None
    statement: Text | None = None
    seconds: Annotated[float, Meta(ge=0, le=1e7)] | None = None
    nth: Annotated[int, Meta(ge=1)] = 1
    server: Role | None = None

    def __str__(self) -> str:
        if self.seconds is not None:
            return f"{self.seconds:g} s after the start"
        kind = "log line" if self.log else "statement"
        return f"{kind} {self.nth} with {self.log or self.statement!r}"


class Deed(MaybeStep, frozen=True):
    """A fault, some SQL, or a step."""

    fault: PointFault | OtherFault | None = None
    sql: Text | None = None
    server: Role | None = None
    seconds: Seconds | None = None

    @property
    def name(self) -> str:
        return self.fault or ("sql" if self.sql else "step")


class NamedCase(Closed, frozen=True):
    case_id: Annotated[str, Meta(max_length=100)]
    when: When
    do: Annotated[
        tuple[PointFault | OtherFault | Literal["sql"] | Deed, ...],
        Meta(min_length=1, max_length=100),
    ]
    expect: Expected = "converged"

    @property
    def deeds(self) -> tuple[Deed, ...]:
        return tuple(
            it if isinstance(it, Deed) else Deed(None if it == "sql" else it) for it in self.do
        )


class FaultPlan(Closed, frozen=True):
    version: Literal[1]
    work: Work
    check: Check
    setup: Step | None = None
    load: Step | None = None
    recover: Step | None = None
    restarts: Annotated[int, Meta(ge=0, le=100)] = 3
    paused: Paused | None = None
    sweep: Sweep | None = None
    cases: Annotated[tuple[NamedCase, ...], Meta(max_length=1000)] = ()

    def programs(self, path: Path) -> dict[str, Program]:
        """By where each is written."""
        steps = {
            **{name: getattr(self, name) for name in ("setup", "work", "load", "recover")},
            "check": self.check.step,
            "paused.check": self.paused and self.paused.check.step,
            **{
                f"cases[{number}].do[{at}]": deed.step
                for number, case in enumerate(self.cases)
                for at, deed in enumerate(case.deeds)
            },
        }
        return {f"{path}: {where}": step for where, step in steps.items() if step}


def read_plan(path: Path) -> FaultPlan:
    plan = convert(read_json(path, dict[str, Any]), FaultPlan, str(path))
    for where, cause in _faults(plan):
        raise BadInput(f"{path}: {cause} - at `${where}`")
    return plan


def _faults(plan: FaultPlan) -> Iterator[tuple[str, str]]:
    if not plan.sweep and not plan.cases:
        yield "", 'it tries no fault; add `"sweep": {}`, or cases'
    checks = {".check": plan.check, ".paused.check": plan.paused and plan.paused.check}
    for where, check in checks.items():
        if check and bool(check.compare) == bool(check.argv):
            yield where, "a check has either `compare` or `argv`"
    taken = {NO_FAULT, "candidate"}
    for number, case in enumerate(plan.cases):
        where, name = f".cases[{number}]", case.case_id
        if fault := case_id_fault(name):
            yield f"{where}.case_id", fault
        if name.casefold() in taken or SWEPT.fullmatch(name):
            yield f"{where}.case_id", f"the case id {name!r} is taken"
        taken.add(name.casefold())
        if case.expect == "paused" and not plan.paused:
            yield f"{where}.expect", "it expects a pause, and the plan has no `paused`"
        yield from ((f"{where}.when", it) for it in _faults_of_when(case.when))
        for at, deed in enumerate(case.deeds):
            yield from ((f"{where}.do[{at}]", it) for it in _faults_of_deed(deed))


def _faults_of_when(when: When) -> Iterator[str]:
    if sum(it is not None for it in (when.log, when.statement, when.seconds)) != 1:
        yield "give one of `log`, `statement` and `seconds`"
    if when.server and not when.statement:
        yield "`server` goes with `statement`"
    if when.nth > 1 and when.seconds is not None:
        yield "`nth` goes with `log` or `statement`"


def _faults_of_deed(deed: Deed) -> Iterator[str]:
    if sum(map(bool, (deed.fault, deed.sql, deed.argv))) != 1:
        yield 'write it as {"sql": "..."}, {"fault": "..."} or {"argv": [...]}'
    if deed.seconds and deed.fault not in ("cut", "stall"):
        yield "`seconds` goes with cut and stall"
    if deed.server and (deed.fault == "kill" or deed.argv):
        yield f"{deed.name} takes no `server`"
