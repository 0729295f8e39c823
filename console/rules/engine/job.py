"""What a worker is asked to do, and what comes of it."""

from typing import Annotated, Literal

from msgspec import Meta

from console.config import Seconds, Settings
from console.rules.plans.format import Plan
from console.rules.sources.datasets import Dataset
from console.rules.tally import Tally
from probes.records import Record

MIB = 1 << 20
OUTPUT_NAME, QUARANTINE_NAME = "output.parquet", "quarantine.parquet"

Phase = Literal["starting", "reading", "checking keys", "running", "hashing"]
Death = Literal["memory", "timeout", "cancelled", "crash"]
Failure = Literal["rules", "input", "source"] | Death
"""`rules`: the rows broke the plan. `input`: a dataset is refused. `source`: it is out of reach."""


class Limits(Settings):
    memory_mib: Annotated[int, Meta(ge=64, le=1 << 24)] = 1024
    timeout_seconds: Seconds = 3600.0
    threads: Annotated[int, Meta(ge=1, le=256)] = 2
    max_input_mib: Annotated[int, Meta(ge=1)] = 16384
    """Of one dataset, as it is stored or sent."""
    max_rows: Annotated[int, Meta(ge=1, le=4_000_000_000)] = 1_000_000_000
    max_row_group_mib: Annotated[int, Meta(ge=1)] = 512
    """Of one Parquet row group, decompressed."""

    @property
    def memory_bytes(self) -> int:
        return self.memory_mib * MIB


class Job(Record):
    plan: Plan
    datasets: dict[str, Dataset]
    folder: str
    """Where the two result files appear, and only on success."""
    limits: Limits = Limits()
    mask_key: str | None = None
    expected: str | None = None
    """For an example: a CSV file of the rows that the output should hold."""

    def __repr__(self) -> str:
        return f"Job({self.plan.name})"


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
