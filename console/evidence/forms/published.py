"""The published form of bundles: its names, and checking a folder that has it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from console.base.documents import convert, parse_json, read_text
from console.base.errors import BadInput
from console.base.zips import UNREADABLE_ZIP, member_digests, open_zip, unpacked_bytes
from console.batch.archive_index import listed_in
from console.batch.bundles import ARCHIVE_INDEX_NAME, SCAN_NAME, bundle_mark
from console.evidence.contents import MAX_BYTES, Contents, relative_message
from console.evidence.run_facts import read_if_sound
from console.evidence.seal import MAX_LIST_BYTES, read_sealed
from console.evidence.verdict import CaseVerdict, Judgement, Verdict
from probes.records import Record

SUMMARY_NAME = "summary.json"
_OWN_KEYS = {"version", "attempts", "files", "sha256"}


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
    """What is damaged, what is unknown, and the zips that were checked."""
    folder, path = contents.folder, contents.folder / ARCHIVE_INDEX_NAME
    if ARCHIVE_INDEX_NAME not in contents.sizes:
        return [], [f"{ARCHIVE_INDEX_NAME} is missing, so no zip can be checked"], {}
    try:
        listed = listed_in(parse_json(read_text(path, MAX_LIST_BYTES), str(path)))
    except BadInput as error:
        return [relative_message(error, folder)], [], {}
    if listed is None:
        return [], [f"{ARCHIVE_INDEX_NAME} has an unknown shape, so no zip can be checked"], {}
    damage = [f"{it} does not have its recorded digest" for it in contents.changed(listed.zips)]
    gaps = [f"{name} is missing" for name in contents.missing(listed.zips)]
    covered = dict(listed.zips)
    if not damage:
        groups = [(_zips_for(contents, name, it), it) for name, it in listed.members.items()]
        _check_expansion(folder, [name for zips, _ in groups for name in zips])
        for zips, members in groups:
            damage += _member_faults(folder, zips, members) if zips else []
            covered = dict.fromkeys(zips, "") | covered
        if None in listed.members and not covered:
            gaps.append(f"no zip holds the files that {ARCHIVE_INDEX_NAME} lists")
    return damage, gaps, covered


def _zips_for(contents: Contents, name: str | None, members: Mapping[str, str]) -> list[str]:
    """An index that names no zip is about those that hold any of its members."""
    if name is not None:
        return [name] if name in contents.sizes else []

    def holds_any(name: str) -> bool:
        with suppress(*UNREADABLE_ZIP), open_zip(contents.folder / name) as archive:
            return not members.keys().isdisjoint(archive.namelist())
        return True

    return list(filter(holds_any, _named(contents, "*.zip")))


def _check_expansion(folder: Path, zips: list[str]) -> None:
    total = 0
    for name in zips:
        with suppress(*UNREADABLE_ZIP), open_zip(folder / name) as archive:
            total += unpacked_bytes(archive)
        if total > MAX_BYTES:
            raise BadInput(f"{folder}: its zips unpack past the limit of {MAX_BYTES >> 30} GiB")


def _member_faults(folder: Path, zips: list[str], recorded: Mapping[str, str]) -> Iterator[str]:
    lacking, changed = set(recorded), []
    for name in zips:
        try:
            with open_zip(folder / name) as archive:
                found = member_digests(archive)
        except UNREADABLE_ZIP as error:
            yield f"{name} cannot be read: {error}"
            return
        lacking -= found.keys()
        for member, digest in found.items():
            if digest != recorded.get(member):
                changed.append(f"{member} in {name} does not have its recorded digest")
    for member in sorted(lacking):
        yield f"{' or '.join(zips)} lacks {member}"
    yield from changed
