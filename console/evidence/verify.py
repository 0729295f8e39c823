"""Rechecking a bundle offline: first its digests, then its suite's judgement."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from console.base.documents import convert, read_json
from console.base.errors import BadInput
from console.batch.bundles import HEADER_NAME, batch_suite_of
from console.evidence.bundle import MANIFEST_NAME, Header, Manifest, conclude
from console.evidence.contents import (
    Contents,
    contents_of,
    inside,
    printable,
    relative_message,
    subfolders,
)
from console.evidence.forms.published import check_published, is_published
from console.evidence.forms.receipts import judge_receipt
from console.evidence.judges import Judges, Verification
from console.evidence.run_facts import job_digests
from console.evidence.seal import read_sealed
from console.evidence.verdict import CaseVerdict, Judgement, Verdict, worst

MAX_FINDINGS = 200


def verify_bundle(folder: Path, judges: Judges) -> Verification:
    """Raise BadInput only for a folder that is no bundle, or is past the limits."""
    contents = contents_of(folder.absolute())
    if found := _verify_attempt(contents, judges):
        return found
    if is_published(contents):
        return _verify_published(contents, judges)
    raise BadInput(
        f"{folder}: not a bundle: it has no {HEADER_NAME}, no batch tool's results, "
        "and no archive-index.json"
    )


def _verify_attempt(contents: Contents, judges: Judges) -> Verification | None:
    if {HEADER_NAME, MANIFEST_NAME} & {*contents.sizes, *contents.special}:
        return _verify_own(contents, judges)
    if not is_published(contents) and (suite := _batch_suite(contents)):
        return _verify_batch(contents, suite, judges)
    return None


def _verify_own(contents: Contents, judges: Judges) -> Verification | None:
    folder, manifest, suite = contents.folder, None, None
    faults = [f"{printable(name)} is not a regular file" for name in contents.special]
    if MANIFEST_NAME in contents.sizes:
        try:
            document = read_sealed(folder / MANIFEST_NAME, sort_keys=True)
        except BadInput as error:
            if HEADER_NAME not in contents.sizes:
                return None
            faults.append(relative_message(error, folder))
        else:
            manifest = convert(document, Manifest, str(folder / MANIFEST_NAME))
            faults = contents.departures_from(manifest.files, MANIFEST_NAME)
    try:
        suite = read_json(inside(folder, HEADER_NAME), Header).suite
        judged = Judgement(())
        if not contents.special:
            outcome = manifest.outcome if manifest else None
            judged = conclude(folder, judges(suite).judge, outcome)
    except BadInput as error:
        judged = Judgement((), gaps=(relative_message(error, folder),))
    if manifest is None and not faults:
        gap = f"{MANIFEST_NAME} is missing: the run has not ended, was killed, or lost the file"
        unclosed = msgspec.structs.replace(judged, faults=(gap, *judged.faults))
        return _result(contents, "labdeck", suite, unclosed, [], {}, "evidence_incomplete")
    verdict = judged.verdict
    if manifest and not faults and manifest.verdict != verdict:
        note = f"the run recorded {manifest.verdict}, and its files now give {verdict}"
        judged = msgspec.structs.replace(judged, notes=(*judged.notes, note))
        verdict = worst([manifest.verdict, verdict])
    covered = {MANIFEST_NAME: "", **manifest.files} if manifest else {}
    return _result(contents, "labdeck", suite, judged, faults, covered, verdict)


def _batch_suite(contents: Contents) -> str | None:
    """A job may leave links among its files, but not where a judge would read through one."""
    for name in map(printable, contents.special):
        if "/" not in name or (name.count("/") == 1 and name.endswith((".json", ".jsonl"))):
            raise BadInput(f"{contents.folder}: {name} is a link or a pipe, so nothing was read")
    return batch_suite_of(contents.folder)


def _verify_batch(contents: Contents, suite: str, judges: Judges) -> Verification:
    judge = judge_receipt if suite == "tests" else judges(suite).judge
    judged = conclude(contents.folder, judge, None)
    digests = job_digests(contents)
    faults = [f"{name} does not have its recorded digest" for name in contents.changed(digests)]
    # The lab publishes folders with files left out, so an absent one is a gap.
    gaps = [f"{name} is missing" for name in contents.missing(digests)]
    notes = [f"{printable(name)} is not a regular file" for name in contents.special]
    judged = Judgement(judged.cases, judged.faults, (*judged.gaps, *gaps), (*judged.notes, *notes))
    return _result(contents, "batch", suite, judged, faults, digests, judged.verdict)


def _verify_published(contents: Contents, judges: Judges) -> Verification:
    judged, faults, covered = check_published(contents)
    cases = list(judged.cases)
    # The lab also publishes attempts as plain folders.
    for folder in subfolders(contents.folder):
        with suppress(BadInput):
            if inner := _verify_attempt(nested := contents_of(folder), judges):
                name = printable(folder.name)
                cases.append(CaseVerdict(name, inner.verdict, inner.findings))
                faults += [] if inner.intact else [f"{name} has changed"]
                for path in nested.sizes.keys() - set(inner.uncovered):
                    covered[f"{folder.name}/{path}"] = ""
    judged = msgspec.structs.replace(judged, cases=tuple(cases))
    return _result(contents, "published", None, judged, faults, covered, judged.verdict)


def _result(
    contents: Contents,
    kind: Literal["labdeck", "batch", "published"],
    suite: str | None,
    judged: Judgement,
    damage: list[str],
    covered: dict[str, str],
    verdict: Verdict,
) -> Verification:
    findings = [*damage, *judged.findings]
    if verdict != "pass" and not findings:
        findings.append("it holds no case")
    if len(findings) > MAX_FINDINGS:
        findings[MAX_FINDINGS:] = [f"and {len(findings) - MAX_FINDINGS} more findings"]
    return Verification(
        "fail" if damage else verdict,
        printable(contents.folder),
        tuple(map(printable, findings)),
        kind,
        suite,
        not damage,
        tuple(map(_printable_case, judged.cases)),
        tuple(printable(name) for name in contents.sizes if name not in covered),
    )


def _printable_case(case: CaseVerdict) -> CaseVerdict:
    findings = tuple(map(printable, case.findings))
    return msgspec.structs.replace(
        case, name=printable(case.name), findings=findings, cause=printable(case.cause)
    )
