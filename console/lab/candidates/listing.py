"""The candidates that a lab knows of, newest first."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from console.base.errors import LabError, as_lab_error
from console.base.files import private_folder
from console.base.hashing import sha256_bytes
from console.batch.bundles import bundle_mark
from console.lab.actions.registry import query
from console.lab.candidates.candidate import CANDIDATE_FILE, load_candidate
from console.lab.candidates.git import GitState
from console.lab.context import Lab
from probes.records import Record

_SEARCH_DEPTH = 3


class CandidateRow(Record):
    path: Path
    """Of candidate.json."""
    created_ns: int
    sha256: str = ""
    source_sha256: str = ""
    jars: int = 0
    size: int = 0
    repo: Path | None = None
    jobs: Path | None = None
    """A jobs.json in its repo or beside its folder, to offer for a run."""
    fault: str | None = None
    """Why it cannot be run. Digests are checked only when it is."""
    files: int = 0
    git: GitState | None = None
    left_out: dict[str, str] | None = None
    automatic: bool = False
    by_others: bool = False
    """Other owners froze it in this lab, and the caller did not."""


class CandidatePage(Record):
    candidates: tuple[CandidateRow, ...]
    total: int


@query
async def list_candidates(lab: Lab, *, offset: int = 0, limit: int = 200) -> CandidatePage:
    """From the output folder, the config's `folders`, and wherever this lab froze one."""
    known = known_candidates(lab)
    others = _frozen_by_others(lab)
    rows = (
        replace(describe_candidate(it), by_others=it in others)
        for it in known[offset : offset + limit]
    )
    return CandidatePage(tuple(rows), len(known))


def known_candidates(lab: Lab, *more_folders: Path) -> list[Path]:
    """Each one's candidate.json, newest first."""
    roots = (lab.output_root, *lab.config.folders) if lab.config_path else ()
    found = {path for root in (*roots, *more_folders) for path in _search(root)}
    with suppress(LabError, OSError):  # A config need not have a pool.
        found.update(link.readlink() for link in _links_folder(lab).iterdir())
    dated = {path.resolve(): moment for path in found if (moment := _written_ns(path))}
    return sorted(dated, key=lambda path: (dated[path], path), reverse=True)


def describe_candidate(path: Path) -> CandidateRow:
    try:
        candidate = load_candidate(path)
        size = sum((candidate.folder / it).stat().st_size for it in candidate.recorded.artifacts)
    except (LabError, OSError) as error:
        return CandidateRow(path, _written_ns(path), fault=str(as_lab_error(error)))
    repo = Path(candidate.recorded.repo) if candidate.recorded.repo else None
    places = (folder / "jobs.json" for folder in (repo, candidate.folder.parent) if folder)
    return CandidateRow(
        candidate.path,
        candidate.recorded.created_ns or _written_ns(path),
        candidate.sha256,
        candidate.recorded.source_sha256,
        len(candidate.classpath),
        size,
        repo,
        next(filter(os.path.isfile, places), None),
        files=len(candidate.recorded.source_manifest),
        git=candidate.recorded.git,
        left_out=candidate.recorded.left_out,
        automatic=candidate.recorded.automatic,
    )


def remember_candidate(lab: Lab, path: Path) -> None:
    """Have the lab, if there is one, list a candidate wherever it lies."""
    with suppress(LabError, FileExistsError):
        name = sha256_bytes(bytes(path)) + _owners_suffix(lab)
        (private_folder(_links_folder(lab)) / name).symlink_to(path)


def _owners_suffix(lab: Lab) -> str:
    return f".{sha256_bytes(os.fsencode(lab.owner))[:16]}"


def _frozen_by_others(lab: Lab) -> set[Path]:
    with suppress(LabError, OSError):
        links, own = list(_links_folder(lab).iterdir()), _owners_suffix(lab)
        owned = {it.resolve() for it in links if it.suffix}
        return owned - {it.resolve() for it in links if it.suffix == own}
    return set()


def _links_folder(lab: Lab) -> Path:
    return lab.pool.state_folder / "candidates"


def _written_ns(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_mtime_ns
    return 0


def _search(folder: Path, depth: int = _SEARCH_DEPTH) -> Iterator[Path]:
    try:
        entries = {entry.name: entry for entry in os.scandir(folder)}
    except OSError:
        return
    # Bundles and archives are many and large, and hold no runnable candidate.
    if depth < _SEARCH_DEPTH and bundle_mark(entries):
        return
    if CANDIDATE_FILE in entries:
        yield folder / CANDIDATE_FILE
    elif depth:
        for name, entry in entries.items():
            if not name.startswith(".") and entry.is_dir():
                yield from _search(folder / name, depth - 1)
