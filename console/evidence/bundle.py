"""Writing a bundle: `run.json` first, each case once, and the manifest last."""

import errno
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec

from console.base.drafts import draft_folder, put_in_place
from console.base.errors import BadInput
from console.base.files import (
    chunks_of,
    entries_under,
    is_regular,
    json_bytes,
    publish,
    publishing,
    remove_drafts,
)
from console.base.hashing import sha256_chunks, sha256_file
from console.base.redaction import SECRETS
from console.evidence.contents import contents_of, printable, relative_message
from console.evidence.room import Room
from console.evidence.scan import SecretScan, is_binary
from console.evidence.seal import sealed_bytes
from console.evidence.verdict import Judge, Judgement, Verdict
from console.watch.snapshot import CaseStatus
from probes.records import Record

MANIFEST_NAME = "manifest.json"
LOG_NAME = "run.log"
CANDIDATE_FOLDER = "candidate"
# Too long once redacted, or the same as another where case does not count.
_BAD_NAME = (errno.ENAMETOOLONG, errno.EEXIST, errno.ENOTDIR)
_MAX_NAMED_WITHHELD = 20

Ending = Literal["finished", "stopped", "error", "crashed"]


class Header(Record):
    """`run.json`: what was started."""

    version: Literal[1]
    run: str
    suite: str
    owner: str
    started_ns: int
    options: dict[str, Any]
    environment: dict[str, str]
    """Versions of labdeck, Python, the system and each server."""
    name: str = ""


class LeaseUse(Record):
    """A run's hold on one slot."""

    lease: str
    status: Literal["acquired", "borrowed", "released", "draining", "quarantined"]
    """`borrowed`: the operator's own lease, which the run leaves in place."""
    acquired_ns: int
    released_ns: int | None = None
    idle_ns: int | None = None
    """When both servers were seen idle after the run's last worker."""


class Outcome(Record):
    """How the run ended, as only its supervisor could see."""

    ending: Ending
    finished_ns: int
    cases: tuple[CaseStatus, ...]
    leases: dict[str, LeaseUse]
    gaps: tuple[str, ...]
    notes: tuple[str, ...]


class Manifest(Record):
    """`manifest.json`: the digest of every other file, and of itself."""

    version: Literal[1]
    outcome: Outcome
    verdict: Verdict
    findings: tuple[str, ...]
    files: dict[str, str]
    sha256: str = ""
    """Of this file as it would be without this key."""


def conclude(folder: Path, judge: Judge, outcome: Outcome | None) -> Judgement:
    """The suite's judgement joined with the run's ending. Closing and `verify` both use it."""
    try:
        judged = judge(folder)
    except BadInput as unreadable:
        judged = Judgement((), gaps=(relative_message(unreadable, folder),))
    except Exception as error:
        # A judge's bug must neither pass a run nor keep its bundle open for good.
        judged = Judgement((), gaps=(f"its files cannot be judged: {error!r}",))
    if outcome is None:
        return judged
    judged = _with_causes(judged, outcome)
    gaps = (*outcome.gaps, *judged.gaps)
    if outcome.ending != "crashed":
        return Judgement(judged.cases, judged.faults, gaps, (*judged.notes, *outcome.notes))
    # Nobody watched the end of a crashed run, so even its failures are only what was left behind.
    cases = tuple(
        msgspec.structs.replace(case, verdict="evidence_incomplete")
        if case.verdict == "fail"
        else case
        for case in judged.cases
    )
    return Judgement(cases, (), (*gaps, *judged.faults), (*judged.notes, *outcome.notes))


def _with_causes(judged: Judgement, outcome: Outcome) -> Judgement:
    causes = {line.name: line.cause for line in outcome.cases if line.cause}
    cases = tuple(
        msgspec.structs.replace(case, cause=causes[case.name])
        if case.name in causes and case.verdict != "pass"
        else case
        for case in judged.cases
    )
    return msgspec.structs.replace(judged, cases=cases)


def redacted_json(value: object) -> bytes:
    return json_bytes(SECRETS.value(msgspec.to_builtins(value, enc_hook=os.fspath)))


def publish_file(
    source: Path, target: Path, *, in_draft: bool = False, is_log: bool = False
) -> str:
    """Copy a file with its secrets redacted, and give its digest. Raises Withheld."""
    if not source.is_symlink() and not os.access(source, os.R_OK):
        raise Withheld("cannot be read")
    if not is_regular(source):
        raise Withheld("is not a regular file")
    binary = is_binary(source, is_log=is_log)
    if binary and (objection := SecretScan().objection_to(source)):
        raise Withheld(objection)
    target.parent.mkdir(parents=True, exist_ok=True)
    with publishing(target, in_draft=in_draft) as stream:
        chunks = chunks_of(source)
        return sha256_chunks(chunks if binary else SECRETS.stream(chunks), stream)


class Withheld(Exception):
    """A file stays out of the bundle. The message completes "the file ..."."""


def publish_case(
    target: Path,
    staging: Path,
    logs: Mapping[str, Path],
    own_files: Callable[[Mapping[str, str]], Mapping[str, object]],
    *,
    rehearse: bool = False,
    room: Room | None = None,
) -> list[str]:
    """Publish a case's folder whole or not at all, and say what was withheld.

    `own_files` gives the suite's JSON files, from the digests of all the others. A rehearsal
    gives the same answer and publishes nothing.
    """
    sources = dict(logs)
    reserved = {name.casefold() for name in (*logs, *own_files({}))}
    for path in entries_under(staging) if staging.is_dir() else ():
        sources[_free_name(path.relative_to(staging), reserved, sources)] = path
    if not sources and not reserved:
        return []
    digests, findings, room = {}, [], room or Room()
    target.parent.mkdir(parents=True, exist_ok=True)
    with draft_folder(target.parent) as draft:
        for name, source in sources.items():
            try:
                size = source.lstat().st_size if os.path.lexists(source) else 0
                if not rehearse or not (target / name).exists():
                    _take_room(room, target.name, name, size)
                digests[name] = publish_file(
                    source, draft / name, in_draft="/" not in name, is_log=name in logs
                )
            except Withheld as reason:
                findings.append(f"{target.name}/{name} was withheld: it {reason}")
            except OSError as error:
                if error.errno not in _BAD_NAME:
                    raise
                findings.append(f"{target.name}/{name} was withheld: {error.strerror}")
        for name, value in own_files(digests).items():
            with publishing(draft / name, in_draft=True) as stream:
                stream.write(redacted_json(value))
        if not rehearse:
            put_in_place(draft, target)
    if (more := len(findings) - _MAX_NAMED_WITHHELD) > 0:
        findings[_MAX_NAMED_WITHHELD:] = [f"{more} more of {target.name}'s files were withheld"]
    return findings


def _take_room(room: Room, case: str, name: str, size: int) -> None:
    if reason := room.take(case, f"{case}/{name}", size):
        raise Withheld(reason)


def _free_name(relative: Path, reserved: set[str], taken: Mapping[str, Path]) -> str:
    """A worker's file keeps its name unless the suite needs it, as with `result.json`."""
    raw = SECRETS.file_name(os.fsencode(relative.as_posix()))
    name = raw.decode(errors="backslashreplace")
    while name in taken or name.partition("/")[0].casefold() in reserved:
        name = f"worker-{name}"
    return name


def close_bundle(folder: Path, judge: Judge, outcome: Outcome) -> tuple[Manifest, Judgement]:
    """Judge the bundle and publish its manifest. Drafts that a kill left behind go first."""
    remove_drafts(folder)
    remove_drafts(folder / CANDIDATE_FOLDER)
    outcome = msgspec.structs.replace(outcome, gaps=(*outcome.gaps, *_unverifiable(folder)))
    outcome = msgspec.json.decode(redacted_json(outcome), type=Outcome)
    judgement = conclude(folder, judge, outcome)
    files = {
        path.relative_to(folder).as_posix(): sha256_file(path)
        for path in entries_under(folder)
        if is_regular(path)
    }
    findings = tuple(map(SECRETS.text, judgement.findings))
    manifest = Manifest(1, outcome, judgement.verdict, findings, files)
    publish(folder / MANIFEST_NAME, sealed_bytes(msgspec.to_builtins(manifest), sort_keys=True))
    return manifest, judgement


def _unverifiable(folder: Path) -> list[str]:
    """What a worker that wrote straight into the bundle may have done to it."""
    try:
        special = contents_of(folder).special[:_MAX_NAMED_WITHHELD]
    except BadInput as error:
        return [f"it cannot be verified: {printable(str(error))}"]
    return [f"{printable(name)} is not a regular file" for name in special]
