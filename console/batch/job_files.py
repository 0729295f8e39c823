"""What the job runner writes about its jobs and leases."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import field

from console.base.documents import read_json
from console.base.errors import BadInput
from console.base.files import is_regular
from console.batch.bundles import JOB_INDEX_NAME, MAX_INDEX_BYTES
from probes.records import Record


class IndexedLease(Record):
    status: str
    released_ns: int | None = None


class JobIndex(Record):
    """`index.json`."""

    candidate_sha256: str | None = None
    results: list[dict[str, Any]] | None = None
    leases: dict[str, IndexedLease] = field(default_factory=dict)


def indexed_leases(folder: Path) -> dict[str, IndexedLease]:
    """By slot; none where the index cannot be read."""
    with suppress(BadInput):
        if is_regular(path := folder / JOB_INDEX_NAME):
            return read_json(path, JobIndex, MAX_INDEX_BYTES).leases
    return {}


class JobPlan(Record):
    assignments: dict[str, list[str]]
    candidate_sha256: str | None
    repeats: dict[str, list[str]] = field(default_factory=dict)
    """labdeck's own: the cases that `--repeat` made of each job."""


class _Cleanup(Record):
    confirmed_exited: bool


class _Admission(Record):
    admitted: bool


class JobResult(Record):
    case_id: str
    slot: str
    candidate_sha256: str | None
    started_ns: int
    finished_ns: int
    exit_code: int
    evidence_files: dict[str, str]
    argv: list[str] | None = None
    error: str | None = None
    cleanup: _Cleanup | None = None
    instance_admission: _Admission | None = None
    interrupted: bool = False
    launch_failed: bool | None = None

    @property
    def could_not_start(self) -> bool:
        """The job runner and 0.1.0 record only the error's text."""
        if self.launch_failed is not None or self.error is None:
            return bool(self.launch_failed)
        is_of_launch = self.argv is not None and self.error.startswith(("[Errno", "cannot start "))
        return is_of_launch or self.error == "credential in argv"
