"""Writing the published form of bundles, whole or not at all."""

import re
import shutil
import time
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from console.base.drafts import draft_folder, put_in_place
from console.base.errors import BadInput, LabError, Refused
from console.base.files import chunks_of, json_bytes
from console.base.hashing import sha256_chunks, sha256_file
from console.base.redaction import SECRETS
from console.base.text import counted
from console.base.zips import new_member
from console.batch.archive_index import Archive, Index
from console.batch.bundles import ARCHIVE_INDEX_NAME, CLEANUP_NAME, SCAN_NAME
from console.evidence.archive.summary import (
    FAILED_ZIP,
    PASSED_ZIP,
    Source,
    choose_candidate,
    final_cleanup,
    summary_of,
)
from console.evidence.contents import contents_of, printable
from console.evidence.forms.published import SUMMARY_NAME
from console.evidence.judges import Judges
from console.evidence.results import Archived
from console.evidence.run_facts import facts_of
from console.evidence.scan import SecretScan
from console.evidence.seal import sealed_bytes
from console.evidence.verdict import Verdict, worst
from console.evidence.verify import verify_bundle
from console.lab.candidates.candidate import CANDIDATE_FILE, SOURCE_ZIP
from console.lab.context import Lab
from console.lab.leases.store import read_lease
from console.lab.pool import Pool

# These hold account material whether or not today's passwords are in them.
_NEVER_PUBLISHED = re.compile(
    r"credentials\.json|client\.cnf|lease\.json|raw-[0-9a-f]{24}\.log|a0-b0-[0-9a-f]{32}\.log"
    r"|binlog\.\d{6,}|ibdata\d+|mysql\.ibd"
)
_COMPRESSED = (".zip", ".jar", ".gz", ".zst", ".xz", ".bz2", ".rec", ".parquet")
_NOT_SCANNED = "not scanned: no pool was given, so no password or lease token was known"
_PROGRESS_BYTES = 16 << 20


def archive_bundles(
    lab: Lab,
    bundles: Sequence[Path],
    output: Path | None,
    candidate: Path | None,
    judges: Judges,
    platform_status: Verdict | None = None,
) -> Archived:
    if not bundles:
        raise BadInput("name at least one bundle to archive")
    dated = time.strftime("%Y%m%d-%H%M%S-published")
    output = (output or (lab.output_root if lab.config_path else Path()) / dated).resolve()
    _check_output(output, bundles)
    pool = lab.pool if lab.has_pool else None
    scope = _learn_secrets(pool) if pool else None
    sources = _sources(lab, bundles, judges)
    # Private until the scan has passed, and in a folder that exists: a refusal leaves nothing.
    with draft_folder(next(filter(Path.is_dir, output.parents))) as draft:
        summary, notes = _fill(lab, draft, sources, candidate, pool, judges)
        summary["overall_platform_status"] = platform_status
        scan = _scan_and_seal(lab, draft, summary, scope)
        put_in_place(draft, output)
    verdict = worst(source.verification.verdict for source in sources)
    files = tuple(sorted(path.name for path in output.iterdir()))
    return Archived(printable(output), verdict, files, scan, tuple(notes))


def _check_output(output: Path, bundles: Sequence[Path]) -> None:
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise BadInput(f"{output}: already exists; evidence is never overwritten")
    for bundle in bundles:
        if output.is_relative_to(bundle.resolve()):
            raise BadInput(f"{output}: it is inside the bundle, which must not change")


def _learn_secrets(pool: Pool) -> str | None:
    """Teach the redactor the pool's secrets, and say which there were."""
    slots = [slot for slot in pool.slots if slot.credentials_ref.exists()]
    for slot in slots:
        slot.login("source")
    leases = (read_lease(pool, slot.id) for slot in pool.slots)
    tokens = sum(lease is not None and not lease.damage for lease in leases)
    if not slots and not tokens:
        return None
    passwords = f"slot {'/'.join(slot.id for slot in slots)}" if slots else "no"
    weak = ", but none as weak as a word" if SECRETS.knows_weak else ""
    known = f"{passwords} passwords and {counted(tokens, 'live lease token')}"
    return f"{known}{weak}; no values included"


def _sources(lab: Lab, bundles: Sequence[Path], judges: Judges) -> list[Source]:
    sources: dict[str, Source] = {}
    for folder in dict.fromkeys(bundle.resolve() for bundle in bundles):
        lab.progress(f"verifying {printable(folder.name)}")
        found, contents = verify_bundle(folder, judges), contents_of(folder)
        facts = facts_of(contents)
        if found.kind == "published":
            raise BadInput(f"{folder}: already in the published form")
        if not found.intact:
            raise LabError(f"{folder} has changed, so nothing was published: {found.findings[0]}")
        if found.kind == "labdeck" and facts.manifest is None:
            raise Refused(f"{folder} has no manifest: wait for its run to end, or stop the run")
        for name in contents.sizes:
            if _NEVER_PUBLISHED.fullmatch(name.rpartition("/")[2]):
                raise LabError(f"{folder / name} is private to a lab, so nothing was published")
        group = printable(folder.name)
        while group in sources:
            group += "+"
        sources[group] = Source(group, contents, found, facts)
    return list(sources.values())


def _fill(
    lab: Lab,
    draft: Path,
    sources: Sequence[Source],
    given: Path | None,
    pool: Pool | None,
    judges: Judges,
) -> tuple[dict[str, Any], list[str]]:
    """Write all but the scan and the summary. Give the summary, and what was left out."""
    notes = [
        f"{source.group}/{printable(name)} is left out: it is not a regular file"
        for source in sources
        for name in source.contents.special
    ]
    candidate = choose_candidate(sources, given, lab.config.folders)
    if candidate:
        shutil.copyfile(candidate.path, draft / CANDIDATE_FILE)
        shutil.copyfile(candidate.folder / SOURCE_ZIP, draft / SOURCE_ZIP)
    elif any(source.facts.digests for source in sources):
        notes.append("the candidate was not found, so it is left out; name it with --candidate")
    archives = tuple(
        _write_zip(lab, draft / name, chosen)
        for name in (PASSED_ZIP, FAILED_ZIP)
        if (chosen := [source for source in sources if source.archive == name])
    )
    cleanup = final_cleanup(sources, pool)
    (draft / ARCHIVE_INDEX_NAME).write_bytes(json_bytes(Index(archives), sort_keys=False))
    (draft / CLEANUP_NAME).write_bytes(json_bytes(cleanup, sort_keys=False))
    zips = {archive.file: archive.sha256 for archive in archives}
    return summary_of(sources, candidate, cleanup, judges) | {"notes": notes, "files": zips}, notes


def _write_zip(lab: Lab, path: Path, sources: Sequence[Source]) -> Archive:
    members, done, reported = {}, 0, 0
    total = sum(sum(source.contents.sizes.values()) for source in sources)

    def with_progress(file: Path) -> Iterator[bytes]:
        nonlocal done, reported
        for chunk in chunks_of(file):
            yield chunk
            done += len(chunk)
            if done - reported >= _PROGRESS_BYTES:
                lab.progress(f"writing {path.name}", reported := done, total)

    with zipfile.ZipFile(path, "x") as archive:
        for source in sources:
            for name in source.contents.finished_files():
                file, member = source.contents.folder / name, f"{source.group}/{printable(name)}"
                with new_member(archive, file, member, name.endswith(_COMPRESSED)) as stream:
                    members[member] = sha256_chunks(with_progress(file), stream)
    return Archive(path.name, sha256_file(path), members)


def _scan_and_seal(lab: Lab, draft: Path, summary: dict[str, Any], scope: str | None) -> str:
    """Scan exactly the bytes that will be published. The summary then hashes every other file."""
    scan = SecretScan()
    (draft / SUMMARY_NAME).write_bytes(json_bytes(summary))
    for path in sorted(draft.iterdir()) if scope else ():
        lab.progress(f"scanning {path.name} for credentials")
        if objection := scan.objection_to(path):
            raise LabError(f"nothing was published: {path.name} {objection}")
    report = {
        "files_and_nested_members_checked": scan.checked,
        "actual_secret_matches": 0 if scope else None,
        "scope": scope or _NOT_SCANNED,
    }
    (draft / SCAN_NAME).write_bytes(json_bytes(report, sort_keys=False))
    for path in sorted(draft.iterdir()):
        if path.name not in (SUMMARY_NAME, *summary["files"]):
            summary["files"][path.name] = sha256_file(path)
    (draft / SUMMARY_NAME).write_bytes(sealed_bytes(summary, sort_keys=False))
    return f"no secret in {counted(scan.checked, 'file')}: {scope}" if scope else _NOT_SCANNED
