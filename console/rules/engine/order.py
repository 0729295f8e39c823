"""What a worker is asked on its stdin, and what it tells its parent, one JSON line each."""

from typing import Literal

from console.rules.limits import Limits
from console.rules.plans.format import Plan
from console.rules.plans.tally import Failure, Tally
from console.rules.sources.datasets import Dataset
from probes.records import Record

OUTPUT_NAME, QUARANTINE_NAME = "output.parquet", "quarantine.parquet"

Phase = Literal["starting", "reading", "checking keys", "running", "hashing"]


class WorkOrder(Record):
    plan: Plan
    datasets: dict[str, Dataset]
    folder: str
    """Where the two result files appear, and only on success."""
    limits: Limits = Limits()
    mask_key: str | None = None
    expected: str | None = None
    """For an example: a CSV file of the rows that the output should hold."""

    def __repr__(self) -> str:
        return f"WorkOrder({self.plan.name})"


class Pulse(Record):
    """A look at a live worker."""

    pid: int
    phase: Phase
    rss: int
    peak_rss: int


class ResultFile(Record):
    path: str
    sha256: str
    size: int
    rows: int
    schema_hash: str


class Outcome(Record):
    failure: Failure | None
    findings: tuple[str, ...] = ()
    """Why it failed, then what else is worth knowing. They hold no cell value."""
    tally: Tally | None = None
    """There whenever every row was checked, even if the run then failed."""
    output: ResultFile | None = None
    quarantine: ResultFile | None = None
    peak_rss: int = 0
    seconds: dict[str, float] = {}  # noqa: RUF012 (msgspec copies it)
    """Spent in each phase."""
    cpu_seconds: float = 0.0
    """Without the start of the process."""
    differences: tuple[str, ...] = ()
    """Between the output and the job's expected rows."""


class Entered(Record, tag=True):
    phase: Phase


class Finished(Record, tag=True):
    outcome: Outcome


class Crashed(Record, tag=True):
    place: str
    """The exception's class and line. Its message may quote a cell, so that stays behind."""


Event = Entered | Finished | Crashed
