"""The verdict on a capture bundle, labdeck's or the batch runner's, from its files alone."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import field

from console.base.documents import convert, read_json
from console.base.errors import BadInput
from console.batch.bundles import BEFORE_NAME, RESULT_NAME
from console.evidence.contents import relative_message
from console.evidence.verdict import CaseVerdict, Judgement
from console.suites.capture.attempt import Attempt, case_folders, read_attempt
from console.suites.capture.cases import BATCH_SUITES
from console.suites.capture.findings import findings_of, verdict_of
from console.suites.capture.saved import ADMISSION_FILE, SUMMARY_FILE
from probes.records import Record


class _Listed(Record):
    case: str


class _Summary(Record):
    cases: list[dict[str, Any]]
    """A copy of each result.json."""
    planned: list[str] | None = None
    not_run: dict[str, str | None] = field(default_factory=dict)


def judge(bundle: Path) -> Judgement:
    """One case is in memory at a time."""
    judged = {it.name: _judge_folder(it) for it in case_folders(bundle)}
    admitted = (path.parent.name for path in sorted(bundle.glob(f"*/{ADMISSION_FILE}")))
    begun = list(dict.fromkeys((*judged, *admitted)))
    has_summary = (bundle / SUMMARY_FILE).exists()
    summary = read_json(bundle / SUMMARY_FILE, _Summary) if has_summary else _Summary([], [])
    listed = {convert(it, _Listed, SUMMARY_FILE).case: it for it in summary.cases}
    cases = (
        judged.get(name) or _without_result(name, summary)
        for name in dict.fromkeys((*_planned(summary, list(listed)), *begun))
    )
    gaps = list(_gaps(bundle, begun))
    for name in judged if has_summary else ():
        if read_json(bundle / name / RESULT_NAME, dict[str, Any]) != listed.get(name):
            gaps.append(f"{name}: its {RESULT_NAME} is not the one in {SUMMARY_FILE}")
    return Judgement(tuple(cases), gaps=tuple(gaps))


def _judge_folder(folder: Path) -> CaseVerdict:
    """A file that cannot be read costs its own case, and hides no other's failure."""
    try:
        return judge_case(read_attempt(folder))
    except BadInput as error:
        finding = relative_message(error, folder)
        return CaseVerdict(folder.name, "evidence_incomplete", (finding,))


def judge_case(attempt: Attempt) -> CaseVerdict:
    result, findings = attempt.result, findings_of(attempt)
    start, end = result.started_ns, result.finished_ns
    seconds = (end - start) / 1e9 if start and end else None
    return CaseVerdict(result.case, verdict_of(findings), tuple(map(str, findings)), seconds)


def _without_result(name: str, summary: _Summary) -> CaseVerdict:
    why = summary.not_run.get(name) or "it left no result"
    return CaseVerdict(name, "evidence_incomplete", (why,))


def _planned(summary: _Summary, listed: list[str]) -> list[str]:
    if summary.planned is not None:
        return summary.planned
    # The batch runner records no plan, and stops without a trace at a refused admission.
    return next((suite for suite in BATCH_SUITES if listed == suite[: len(listed)]), listed)


def _gaps(bundle: Path, begun: list[str]) -> Iterator[str]:
    if not (bundle / BEFORE_NAME).exists():
        yield f"there is no {BEFORE_NAME}: the slot was never looked at"
    elif read_json(bundle / BEFORE_NAME, dict[str, Any]).get("idle") is not True:
        yield "the slot was not idle before the first case"
    if not (bundle / SUMMARY_FILE).exists():
        yield f"there is no {SUMMARY_FILE}: the run did not reach its end"
    for name in begun:
        path = bundle / name / ADMISSION_FILE
        if not path.exists() or read_json(path, dict[str, Any]).get("admitted") is not True:
            yield f"{name}: the servers' identity was not confirmed"
