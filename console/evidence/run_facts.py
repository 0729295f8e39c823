"""What a bundle says about its run, in one form for labdeck's bundles and the batch tools'.

Nothing here judges: a file that cannot be read adds nothing, and `verify` says why.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from console.base.documents import read_json
from console.base.errors import BadInput
from console.batch.bundles import HEADER_NAME, PLAN_NAME
from console.evidence.bundle import CANDIDATE_FOLDER, MANIFEST_NAME, Header, Manifest
from console.evidence.contents import Contents, inside, printable
from console.evidence.seal import MAX_LIST_BYTES
from console.lab.candidates.candidate import CANDIDATE_FILE, CandidateFile
from console.watch.recording.tape import is_moment
from console.watch.snapshot import CaseState, CaseStatus
from probes.records import Record

T = TypeVar("T")

_DIGEST_KEYS = ("candidate_sha256", "source_sha256", "production_sha256", "test_sha256")
_TOOL_KEYS = ("runner_tool_sha256", "runner_sha256")


class _BatchResult(Record):
    """The keys that the job runner's and the capture runner's `result.json` have in common."""

    started_ns: int
    finished_ns: int
    case_id: str | None = None
    slot: str | None = None
    exit_code: int | None = None
    evidence_files: dict[str, str] = msgspec.field(default_factory=dict)
    environment: dict[str, Any] = msgspec.field(default_factory=dict)


class RunFacts(Record):
    header: Header | None
    manifest: Manifest | None
    candidate: CandidateFile | None
    cases: tuple[CaseStatus, ...]
    digests: dict[str, str]
    """Of the candidate, its sources, their commit, and the runner."""
    environment: dict[str, str]
    started_ns: int | None
    finished_ns: int | None

    def seconds_by_case(self) -> dict[str, float]:
        return {
            case.name: (case.finished_ns - case.started_ns) / 1e9
            for case in self.cases
            if case.started_ns and case.finished_ns
        }


def read_if_sound(folder: Path, name: str, kind: type[T]) -> T | None:
    try:
        return read_json(inside(folder, name), kind, MAX_LIST_BYTES)
    except BadInput:
        return None


def job_digests(contents: Contents) -> dict[str, str]:
    """The only digests that the batch tools record: each job's list of its own files."""
    return {
        f"{printable(job)}/{name}": digest
        for job, result, _ in _batch_results(contents)
        for name, digest in result.evidence_files.items()
    }


def facts_of(contents: Contents) -> RunFacts:
    folder = contents.folder
    header = read_if_sound(folder, HEADER_NAME, Header)
    manifest = read_if_sound(folder, MANIFEST_NAME, Manifest)
    candidate_name = f"{CANDIDATE_FOLDER}/{CANDIDATE_FILE}"
    candidate = read_if_sound(folder, candidate_name, CandidateFile)
    digests = _digests_in(read_if_sound(folder, PLAN_NAME, dict[str, Any]) or {})
    environment: dict[str, str] = {}
    cases = []
    for job, result, document in _batch_results(contents):
        digests |= _digests_in(document)
        state: CaseState = "done" if result.exit_code == 0 else "failed"
        name = result.case_id or printable(job)
        cases.append(CaseStatus(name, state, result.slot, result.started_ns, result.finished_ns))
        environment |= _servers_in(result)
    if candidate:
        digests |= _digests_in(msgspec.structs.asdict(candidate))
        if candidate.git and candidate.git.commit:
            digests["git_commit"] = printable(candidate.git.commit)
            digests["git_tree"] = "dirty" if candidate.git.dirty else "clean"
    if manifest:
        cases = list(manifest.outcome.cases)
        digests |= _digests_in({"candidate_sha256": manifest.files.get(candidate_name)})
    cases = [case for case in cases if is_moment(case.started_ns or 0, case.finished_ns or 0)]
    starts = [case.started_ns for case in cases if case.started_ns]
    ends = [case.finished_ns for case in cases if case.finished_ns]
    started_ns = header.started_ns if header else min(starts, default=0)
    finished_ns = manifest.outcome.finished_ns if manifest else max(ends, default=0)
    return RunFacts(
        header,
        manifest,
        candidate,
        tuple(cases),
        digests,
        environment | (header.environment if header else {}),
        started_ns if started_ns and is_moment(started_ns) else None,
        finished_ns if finished_ns and is_moment(finished_ns) else None,
    )


def _batch_results(contents: Contents) -> Iterator[tuple[str, _BatchResult, dict[str, Any]]]:
    for name in contents.finished_files():
        job, _, rest = name.partition("/")
        if rest == "result.json" and (document := read_if_sound(contents.folder, name, dict)):
            try:
                yield job, msgspec.convert(document, _BatchResult), document
            except msgspec.ValidationError:
                continue


def _digests_in(document: dict[str, Any]) -> dict[str, str]:
    keys = (*_DIGEST_KEYS, *_TOOL_KEYS)
    return {key: document[key] for key in keys if isinstance(document.get(key), str)}


def _servers_in(result: _BatchResult) -> dict[str, str]:
    return {
        f"{result.slot}/{role} {key}": str(server[key])
        for role, server in result.environment.items()
        if isinstance(server, dict)
        for key in ("port", "uuid")
        if key in server
    }
