"""A jobs file, and the cases that a run makes of it."""

import difflib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from console.base.documents import convert, read_json
from console.base.errors import BadInput
from console.runs.jobs.program import Program
from console.runs.plan import Observe, case_id_fault

MAX_JOBS = 1000


class Job(Program, frozen=True, kw_only=True, omit_defaults=True):
    case_id: str
    timeout_seconds: Annotated[float, Meta(gt=0)] | None = None
    observe: Observe = "inside"
    comment: str = ""


def read_jobs(path: Path) -> dict[str, Job]:
    jobs: dict[str, Job] = {}
    document = read_json(path, list[dict[str, Any]])
    if not 1 <= len(document) <= MAX_JOBS:
        raise BadInput(f"{path}: it has {len(document)} jobs, and a run takes 1 to {MAX_JOBS}")
    for number, entry in enumerate(document):
        _refuse_unknown_keys(entry, f"{path}: job {number + 1}")
    for number, job in enumerate(convert(document, list[Job], str(path))):
        where = f"at `$[{number}].case_id`"
        if fault := case_id_fault(job.case_id):
            raise BadInput(f"{path}: {fault} - {where}")
        if job.case_id in jobs:
            raise BadInput(f"{path}: the case id {job.case_id!r} is used twice - {where}")
        jobs[job.case_id] = job
    return jobs


def _refuse_unknown_keys(entry: Mapping[str, Any], where: str) -> None:
    known = Job.__struct_fields__
    for key in (it for it in entry if it not in known):
        meant = [it for it in known if it.startswith(key.lower())]
        meant += difflib.get_close_matches(key.lower(), known, 1)
        if key and meant:
            raise BadInput(f"{where}: {key!r} should be {meant[0]!r}")
        raise BadInput(f"{where}: unknown key {key!r}; a job has {', '.join(sorted(known))}")


def chosen_jobs(jobs: Mapping[str, Job], wanted: Sequence[str]) -> dict[str, Job]:
    """In the file's order. Ids may be separated by commas too."""
    names = {name for word in wanted for name in word.split(",") if name}
    for name in sorted(names - jobs.keys()):
        near = difflib.get_close_matches(name, jobs, 5, 0) if len(jobs) > 5 else jobs
        raise BadInput(f"no job has the case id {name!r}; there are {', '.join(near)}")
    return {name: job for name, job in jobs.items() if name in names or not names}


def repeated(jobs: Mapping[str, Job], times: int) -> dict[str, Job]:
    """Each case's job by the case's name, round after round."""
    if len(jobs) * times > MAX_JOBS:
        raise BadInput(f"{len(jobs)} jobs {times} times over pass the limit of {MAX_JOBS} a run")
    if times == 1:
        return dict(jobs)
    return {f"{name}-{turn}": job for turn in range(1, times + 1) for name, job in jobs.items()}
