"""The published form of bundles: its names, and checking a folder that has it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from console.base.documents import convert, read_json
from console.base.errors import BadInput
from console.base.zips import UNREADABLE_ZIP, member_digests, open_zip, unpacked_bytes
from console.batch.bundles import ARCHIVE_INDEX_NAME, SCAN_NAME, bundle_mark
from console.evidence.contents import MAX_BYTES, Contents, relative_message
from console.evidence.run_facts import read_if_sound
from console.evidence.seal import MAX_LIST_BYTES, read_sealed
from console.evidence.verdict import CaseVerdict, Judgement, Verdict
from probes.records import Record

SUMMARY_NAME = "summary.json"
_OWN_KEYS = {"version", "attempts", "files", "sha256"}


class Archive(Record):
    file: str
    sha256: str
    members: dict[str, str]


class Index(Record):
    archives: tuple[Archive, ...]


class Attempt(Record):
    """One archived bundle, and what `verify` said of it then."""

    group: str
    archive: str
    suite: str | None
    verdict: Verdict
    findings: tuple[str, ...]


class _OwnSummary(Record):
    version: Literal[1]
    attempts: tuple[Attempt, ...]
    files: dict[str, str]


def is_published(contents: Contents) -> bool:
    mark = bundle_mark([name for name in contents.sizes if "/" not in name])
    return mark is not None and mark[0] == "published"


def check_published(contents: Contents) -> tuple[Judgement, list[str], dict[str, str]]:
    """The recorded judgement, what contradicts a digest, and the files that digests cover."""
    folder = contents.folder
    faults, notes = _scan_findings(contents)
    summary = read_if_sound(folder, SUMMARY_NAME, dict[str, Any])
    if SUMMARY_NAME in contents.sizes and (summary is None or _OWN_KEYS & summary.keys()):
        try:
            document = read_sealed(folder / SUMMARY_NAME, sort_keys=False)
        except BadInput as error:
            return Judgement(()), [relative_message(error, folder)], {}
        own = convert(document, _OwnSummary, str(folder / SUMMARY_NAME))
        damage = contents.departures_from(own.files, SUMMARY_NAME) or _check_index(contents)[0]
        cases = tuple(CaseVerdict(it.group, it.verdict, it.findings) for it in own.attempts)
        return Judgement(cases, faults, (), notes), damage, {SUMMARY_NAME: "", **own.files}
    damage, gaps, covered = _check_index(contents)
    if summary is None:
        gaps.append(f"{SUMMARY_NAME} is missing")
    else:
        status = summary.get("status")
        gaps.append(f"{SUMMARY_NAME} says {status!r}, but no digest covers it")
    return Judgement((), faults, tuple(gaps), notes), damage, covered


def _named(contents: Contents, pattern: str) -> list[str]:
    return [name for name in contents.sizes if "/" not in name and fnmatchcase(name, pattern)]


def _scan_findings(contents: Contents) -> tuple[tuple[str, ...], tuple[str, ...]]:
    faults, notes = [], []
    for name in _named(contents, f"*{SCAN_NAME}"):
        scan = read_if_sound(contents.folder, name, dict[str, Any]) or {}
        if scan.get("actual_secret_matches") or scan.get("leak_paths"):
            faults.append("its credential scan found a secret")
        elif scan.get("actual_secret_matches") != 0 and scan.get("status") != "passed":
            notes.append("it was not scanned for credentials")
    return tuple(faults), tuple(notes)


def _check_index(contents: Contents) -> tuple[list[str], list[str], dict[str, str]]:
    folder = contents.folder
    if ARCHIVE_INDEX_NAME not in contents.sizes:
        return [], [f"{ARCHIVE_INDEX_NAME} is missing, so no zip can be checked"], {}
    try:
        archives = read_json(folder / ARCHIVE_INDEX_NAME, Index, MAX_LIST_BYTES).archives
    except BadInput as error:
        return [relative_message(error, folder)], [], {}
    listed = {archive.file: archive for archive in archives}
    digests = {name: archive.sha256 for name, archive in listed.items()}
    damage = [f"{name} does not have its recorded digest" for name in contents.changed(digests)]
    if not damage:
        present = {name: listed[name].members for name in sorted(listed) if name in contents.sizes}
        _check_expansion(folder, list(present))
        for name, members in present.items():
            damage += _member_faults(folder, name, members)
    return damage, [f"{name} is missing" for name in contents.missing(digests)], digests


def _check_expansion(folder: Path, zips: list[str]) -> None:
    total = 0
    for name in zips:
        with suppress(*UNREADABLE_ZIP), open_zip(folder / name) as archive:
            total += unpacked_bytes(archive)
        if total > MAX_BYTES:
            raise BadInput(f"{folder}: its zips unpack past the limit of {MAX_BYTES >> 30} GiB")


def _member_faults(folder: Path, name: str, recorded: Mapping[str, str]) -> Iterator[str]:
    try:
        with open_zip(folder / name) as archive:
            found = member_digests(archive)
    except UNREADABLE_ZIP as error:
        yield f"{name} cannot be read: {error}"
        return
    for member in sorted(recorded.keys() - found.keys()):
        yield f"{name} lacks {member}"
    for member, digest in found.items():
        if digest != recorded.get(member):
            yield f"{member} in {name} does not have its recorded digest"
