"""What the ledger holds, as values."""

from typing import Literal

from msgspec.structs import asdict

from console.rules.plans.tally import Counts, Failure, RuleCount, Violation
from console.rules.tasks import Task, digest_of
from probes.records import Record

RunState = Literal["running", "succeeded", "failed", "cancelled", "commit_unknown"]
RunFailure = Failure | Literal["store", "conflict", "abandoned"]
Kind = Literal["output", "quarantine"]
Backend = Literal["polars", "sql"]
Medium = Literal["object", "table"]

PASSING_FAILURES: tuple[RunFailure, ...] = ("source", "store", "abandoned")
"""These say nothing about the rows, so the run may have another attempt."""
MAX_ATTEMPTS = 5


class Handoff(Record):
    """A result as its producer describes it."""

    id: str
    kind: Kind
    medium: Medium
    location: str
    key: str
    digest: str
    schema_hash: str
    rows: int
    bytes: int


class Artifact(Handoff):
    run: str
    attempt: int
    state: Literal["pending", "ready", "failed", "expired"]
    """A ready one becomes `failed` if its object is lost."""
    reference: str
    """All that a later node is told. Nothing else can be worked out from it."""
    binding_hash: str
    expires_ns: int


class Report(Record):
    backend: Backend
    counts: Counts | None
    rules: tuple[RuleCount, ...]
    findings: tuple[str, ...]
    seconds: dict[str, float]
    why_not_sql: str | None = None

    @property
    def summary(self) -> str:
        text = "In SQL" if self.backend == "sql" else "In Polars"
        if self.why_not_sql:
            text += f" (not SQL: {self.why_not_sql})"
        counts = asdict(self.counts) if self.counts else {}
        shown = [f"{n} {fate}" for fate, n in counts.items() if n or fate in ("input", "output")]
        return f"{text}: {', '.join(shown) or 'no rows were counted'}"


class RuleRun(Task):
    id: str
    number: int
    plan: str
    plan_version: int
    plan_digest: str
    input: str | None
    """The reference to an earlier node's output."""
    binding_hash: str
    requested_by: str
    state: RunState
    final: bool
    """Its answer will never change."""
    attempt: int
    abandoned: bool
    """Its state is `running`, but its lease has run out."""
    cancel_requested: bool
    host: str
    pid: int | None
    phase: str
    rss: int | None
    peak_rss: int | None
    memory_limit: int | None
    started_ns: int
    finished_ns: int | None
    failure: RunFailure | None
    message: str | None
    report: Report | None
    evidence_digest: str | None
    sample: tuple[Violation, ...] = ()
    artifacts: tuple[Artifact, ...] = ()
    rows_written: int | None = None
    """After any aggregate."""
    rows_quarantined: int | None = None

    @property
    def ending(self) -> str:
        """Its state in words, with the cause of any failure."""
        state = "abandoned" if self.abandoned else self.state.replace("_", " ")
        return f"{state}: {self.message}" if self.message and self.state != "cancelled" else state

    @property
    def cause(self) -> str:
        """Its ending, for a sentence that already says that it failed."""
        return self.message if self.state == "failed" and self.message else self.ending

    @property
    def results(self) -> tuple[Artifact, ...]:
        """The artifacts of its last attempt."""
        return tuple(artifact for artifact in self.artifacts if artifact.attempt == self.attempt)

    @property
    def output(self) -> Artifact | None:
        outputs = (artifact for artifact in self.results if artifact.kind == "output")
        return next(outputs, None) if self.state == "succeeded" else None

    @property
    def evidence(self) -> tuple[object, ...]:
        """What `evidence_digest` covers: all that stays true when artifacts and samples expire."""
        results = [
            (it.kind, it.reference, it.digest, it.schema_hash, it.rows) for it in self.results
        ]
        ending = (self.attempt, self.state, self.failure, self.message)
        return (self.binding_hash, *ending, self.report, results)


def binding_hash(task: Task, plan_digest: str, reference: str | None) -> str:
    return digest_of(task, plan_digest, reference)
