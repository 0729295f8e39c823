"""What a sweep leaves in its bundle, and the outcome that follows from it."""

from typing import Literal

from msgspec import Struct, field

from console.lab.pool import Role
from console.suites.faults.comparing.results import Comparison
from console.suites.faults.plan import Expected, PointFault
from console.watch.snapshot import Cell
from probes.records import Record

SWEEP_FILE, TRIAL_FILE = "sweep.json", "trial.json"
Outcome = Literal["converged", "paused", "diverged", "stuck", "not_injected", "unknown"]


class Shape(Record):
    """The transactions of one server that write with the same statements."""

    server: Role
    id: str
    label: str
    commits: int


class Point(Record):
    shape: Shape
    nth: int
    is_last: bool = False

    @property
    def name(self) -> str:
        return f"{self.shape.server}-{self.shape.id}-{'last' if self.is_last else self.nth}"


class Aim(Record):
    """What a trial is to try: a fault at a point, a named case, or nothing."""

    name: str
    expect: Expected = "converged"
    point: Point | None = None
    fault: PointFault | None = None
    row: str = ""
    """Its row in the matrix."""

    def cell(self, outcome: str = "") -> Cell | None:
        return Cell(self.row, self.fault, outcome) if self.fault else None


class SweepFile(Record):
    version: Literal[1]
    aims: tuple[Aim, ...]
    command: str
    """With a trial's name after it, this repeats that trial."""


class Transaction(Record):
    server: Role
    label: str
    nth: int
    statements: tuple[str, ...]
    at_ns: int


class Injection(Record):
    """A fault that was seen to land."""

    fault: str
    at_ns: int
    seen: str
    transaction: Transaction | None = None


class Start(Struct):
    step: str
    log: str
    started_ns: int
    ended_ns: int | None = None
    exit_code: int | None = None
    """None if it ran until the trial, or its time, was over."""
    timed_out: bool = False


class Checked(Record):
    """Comparisons, a step's exit code, or why the tables could not be compared."""

    comparisons: tuple[Comparison, ...] = ()
    exit_code: int | None = None
    log: str | None = None
    mismatch: str | None = None

    @property
    def holds(self) -> bool:
        if self.comparisons:
            return not any(it.differences for it in self.comparisons)
        return self.exit_code == 0


class Trial(Struct):
    """`trial.json`: what was seen in a trial's last try."""

    version: Literal[1]
    aim: Aim
    service: bool
    paused_code: int | None
    faults_planned: int
    tries: int = 1
    started_ns: int | None = None
    finished_ns: int | None = None
    starts: list[Start] = field(default_factory=list)
    injections: list[Injection] = field(default_factory=list)
    missed: str | None = None
    """Why the next fault did not land."""
    afterwards: list[Transaction] = field(default_factory=list)
    """The first commits after the first fault."""
    check: Checked | None = None
    at_rest: bool = False
    """A service's check gave this result, and went on giving it."""
    shapes: list[Shape] = field(default_factory=list)
    uncut: list[str] = field(default_factory=list)
    """Statements that may commit more than once inside the server."""
    connections: int = 0
    tls_connections: int = 0
    notes: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    """What labdeck could not do or see."""

    @property
    def is_injected(self) -> bool:
        return len(self.injections) >= self.faults_planned

    @property
    def has_paused(self) -> bool:
        code = self.starts[-1].exit_code if self.starts else None
        return code is not None and code == self.paused_code

    @property
    def outcome(self) -> Outcome:
        if self.gaps or not self.starts or self.finished_ns is None:
            return "unknown"
        if not self.is_injected:
            return "not_injected"
        has_finished = self.at_rest if self.service else self.starts[-1].exit_code == 0
        if not (has_finished or self.has_paused):
            return "stuck"
        if self.check is None:
            return "unknown"
        if not self.check.holds:
            return "diverged"
        return "paused" if self.has_paused else "converged"
