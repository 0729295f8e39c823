"""What a worker is asked on its stdin, and what it tells its parent, one JSON line each."""

from typing import Literal

from console.rules.limits import Limits
from console.rules.plans.format import Column, Plan, Quoting
from console.rules.plans.tally import Failure, Tally
from console.rules.sources.datasets import Dataset
from probes.records import Record

OUTPUT_NAME, QUARANTINE_NAME = "output.parquet", "quarantine.parquet"
PLAN_NAME, EXAMPLES_NAME, COPY_NAME = "draft.json", "draft.examples.json", "copy"

Phase = Literal["starting", "reading", "checking keys", "running", "hashing"]


class WorkOrder(Record, tag=True):
    plan: Plan
    datasets: dict[str, Dataset]
    folder: str
    """Where the results appear. A failed run leaves at most its offending rows."""
    limits: Limits = Limits()
    mask_key: str | None = None
    expected: str | None = None
    """For an example: a CSV file of the rows that the output should hold."""

    def __repr__(self) -> str:
        return f"WorkOrder({self.plan.name})"


class DraftOrder(Record, tag=True):
    name: str
    dataset: Dataset
    folder: str
    limits: Limits
    quoting: Quoting | None = None
    encoding: str | None = None


class CopyOrder(Record, tag=True):
    dataset: Dataset
    """An artifact whose digest has been checked."""
    folder: str
    limits: Limits
    columns: dict[str, Column]
    """Of an output."""
    as_csv: bool


Order = WorkOrder | DraftOrder | CopyOrder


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
    rows: int = 0
    """That a draft has read."""


class Entered(Record, tag=True):
    phase: Phase


class Finished(Record, tag=True):
    outcome: Outcome


class Crashed(Record, tag=True):
    place: str
    """The exception's class and line. Its message may quote a cell, so that stays behind."""


Event = Entered | Finished | Crashed
