"""What it takes to run an earlier run again."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from console.base.documents import read_json
from console.base.errors import BadInput, Refused
from console.evidence.bundle import CANDIDATE_FOLDER
from console.lab.candidates.candidate import CANDIDATE_FILE, CandidateFile
from console.lab.context import Lab
from console.runs.journal import read_record
from console.runs.options import is_private, plain_options
from console.runs.records import RunRecord
from console.runs.suite import Suite
from console.runs.summary import Rerun, find_run, run_folder


def plan_again(
    lab: Lab,
    typed: str,
    make_suite: Callable[[str, dict[str, Any]], Suite[Any]],
    *,
    failed: bool,
    refreeze: bool,
) -> Rerun:
    run = find_run(lab.pool, typed).status.id
    record = read_record(run_folder(lab.pool, run))
    assert record is not None
    status, options = record.status, dict(record.options)
    suite = make_suite(status.suite, options)
    if failed:
        if status.state != "ended":
            raise Refused(f"run {run} has not ended, so its failed cases are not known yet")
        options = plain_options(suite.only_cases(_not_passed(record, suite)))
    frozen = _candidate_of(record)
    candidate = options.get("candidate")
    if refreeze and candidate:
        if "repo" not in suite.options_type.__struct_fields__ or not (frozen and frozen.repo):
            raise BadInput(
                f"run {run} does not say which folder to freeze; "
                "freeze it yourself, and start a run with --candidate"
            )
        narrowed = make_suite(status.suite, options)
        if (widened := narrowed.for_new_code()) != narrowed.options:
            lab.progress("New code has its own cases, so all of them are run")
        options = {name: it for name, it in plain_options(widened).items() if not is_private(name)}
        options |= {"candidate": None, "repo": frozen.repo}
    elif candidate and not Path(candidate).exists():
        raise BadInput(f"the candidate of run {run} is gone from {candidate}; add --refreeze")
    elif candidate:
        lab.progress("Running the code as it was frozen; --refreeze takes your edits")
    return Rerun(
        run, status.suite, options, status.name, record.fresh, frozen.frozen_on if frozen else None
    )


def _not_passed(record: RunRecord, suite: Suite[Any]) -> list[str]:
    status = record.status
    names = [case.name for case in status.cases if case.state != "done"]
    if (bundle := Path(status.bundle)).is_dir():
        names = [case.name for case in suite.judge(bundle).cases if case.verdict != "pass"]
    if not names:
        raise Refused(f"every case of run {status.id} passed, so there is none to run again")
    return names


def _candidate_of(record: RunRecord) -> CandidateFile | None:
    in_bundle = Path(record.status.bundle, CANDIDATE_FOLDER, CANDIDATE_FILE)
    for path in filter(None, (record.candidate, in_bundle)):
        with suppress(BadInput):
            return read_json(path, CandidateFile)
    return None
