"""What a scenario saw: the admin's rows beside the executors' markers, at named moments."""

from typing import Annotated, Literal

from msgspec import Meta

from probes.records import Record

PENDING, SUCCESS = 0, 200
END = "end"
"""The name of every scenario's last moment."""
Instant = Annotated[int, Meta(ge=0, le=2**53)]


class LogRow(Record):
    """A row of xxl_job_log. Its times are whole seconds since the epoch."""

    id: int
    job: str
    executor: str | None
    """`E1` or `E2`, by their order in the group's address list."""
    shard: str | None
    retries_left: int
    trigger_time: Instant
    trigger_code: int
    trigger_cause: str
    """The first line of trigger_msg. The lines between only repeat the job's settings."""
    trigger_result: str
    """The last line of trigger_msg."""
    handle_code: int
    handle_msg: str

    @property
    def has_result(self) -> bool:
        """Whether the admin expects to hear nothing more of it."""
        if self.trigger_code == SUCCESS:
            return self.handle_code != PENDING
        return self.trigger_code != PENDING


class Marker(Record):
    """A line of an executor's marker file."""

    version: Literal[1]
    executor: str
    job_id: int
    log_id: int
    shard: str
    event: Literal["started", "succeeded", "failed", "interrupted", "crashed"]
    at_ms: Instant


class Schedule(Record):
    last_ms: int
    next_ms: int


class Reading(Record):
    """One scenario's part of the system at one moment."""

    at_ms: Instant
    rows: tuple[LogRow, ...]
    markers: tuple[Marker, ...]
    schedules: dict[str, Schedule]
    """Of the jobs that are started."""
    admins: tuple[str, ...]
    alive: tuple[str, ...]
    """The executors whose process lives."""
    registered: tuple[str, ...]
    listed: tuple[str, ...]
    """The group's address list, which follows the registry every 30 s."""
    spool_files: int

    def rows_of(self, job: str) -> list[LogRow]:
        return [row for row in self.rows if row.job == job]

    def markers_of(self, row: LogRow) -> list[Marker]:
        return [marker for marker in self.markers if marker.log_id == row.id]

    def count(self, job: str, event: str) -> int:
        ids = {row.id for row in self.rows_of(job)}
        return sum(marker.log_id in ids and marker.event == event for marker in self.markers)

    def accepted(self, job: str) -> int:
        return sum(row.trigger_code == SUCCESS for row in self.rows_of(job))

    def results(self, job: str) -> int:
        return sum(row.has_result for row in self.rows_of(job))


class Stall(Record):
    """A time in which an admin or executor was alive, and did not run."""

    process: str
    from_ms: Instant
    until_ms: Instant


class ScenarioResult(Record):
    """A scenario's file in the bundle."""

    version: Literal[1]
    name: str
    outcome: Literal["finished", "timed_out", "interrupted"]
    """`timed_out`: xxl-job did not do what was awaited. `interrupted`: the run could not go on."""
    reason: str
    seconds: float
    jobs: dict[str, int]
    addresses: dict[str, str]
    adjustments: tuple[str, ...]
    """Each write that labdeck made behind the admin's back."""
    moments: dict[str, Reading]
    stalls: tuple[Stall, ...] = ()
