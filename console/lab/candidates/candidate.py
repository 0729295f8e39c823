"""A candidate: a read-only, hashed copy of built code and its source, as the batch tools write."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from msgspec import Meta

from console.base.documents import read_json
from console.base.errors import BadInput
from console.base.hashing import sha256_bytes, sha256_file
from console.base.text import format_bytes
from console.base.zips import UNREADABLE_ZIP, member_digests, open_zip, unpacked_bytes
from console.lab.candidates.git import GitState
from console.lab.candidates.kinds import is_python_environment
from probes.records import Record

CANDIDATE_FILE = "candidate.json"
SOURCE_ZIP = "source.zip"
MAX_SOURCE_BYTES = 4 << 30
# Hashing releases the interpreter's lock, so threads use several cores.
HASHING_THREADS = 4

Digest = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$")]


class CandidateFile(Record):
    """candidate.json. The keys with a default are labdeck's own; the batch tools ignore them."""

    artifacts: dict[str, Digest]
    classpath: tuple[str, ...]
    source_manifest: dict[str, Digest]
    source_sha256: Digest
    test_sha256: Digest
    production_sha256: Digest
    tool_sha256: str = ""
    version: Literal[1] | None = None
    test_sources: tuple[str, ...] | None = None
    repo: str | None = None
    created_ns: int | None = None
    git: GitState | None = None
    left_out: dict[str, str] | None = None
    """Why each file or folder of the repo is not in the source."""
    automatic: bool = False
    """A run froze it, and nobody chose its place."""
    frozen_on: str | None = None
    """The machine that `repo` is on, if the candidate was uploaded from there."""


class Candidate(Record):
    path: Path
    """Of candidate.json."""
    sha256: str
    """Of candidate.json's bytes when it was loaded: evidence calls it `candidate_sha256`."""
    classpath: tuple[Path, ...]
    """The jars beside candidate.json, which are the ones checked, wherever it was frozen."""
    recorded: CandidateFile

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def checkout(self) -> Path | None:
        """The live folder that it was frozen from, if that is on this machine."""
        repo = self.recorded.repo
        return Path(repo) if repo and not self.recorded.frozen_on else None

    def environments(self) -> dict[str, Path]:
        """The checkout's Python environments, by their names in it."""
        left_out = self.recorded.left_out or {}
        names = (name.rstrip("/") for name, why in left_out.items() if why == "environment")
        places = {name: checkout / name for name in names if (checkout := self.checkout)}
        return {name: it for name, it in places.items() if is_python_environment(it)}


def load_candidate(path: Path) -> Candidate:
    """Read candidate.json, given it or its folder. `check_candidate` reads the other files."""
    path = (path / CANDIDATE_FILE if path.is_dir() else path).resolve()
    recorded = read_json(path, CandidateFile)
    for name in recorded.artifacts:
        if name in ("", ".", "..") or "/" in name or "\0" in name:
            raise BadInput(f"{path}: {name!r} is not a plain file name - at `$.artifacts`")
    jars = [PurePosixPath(entry).name for entry in recorded.classpath]
    for name in (*jars, SOURCE_ZIP):
        if name not in recorded.artifacts:
            raise BadInput(f"{path}: {name!r} has no digest - at `$.artifacts`")
    return Candidate(path, sha256_file(path), tuple(path.parent / it for it in jars), recorded)


def check_candidate(candidate: Candidate) -> None:
    """Raise BadInput unless every file is as it was frozen. It reads them all: use a thread."""
    if fault := next(_faults(candidate), None):
        raise BadInput(f"the candidate at {candidate.folder} changed: {fault}")
    check_runnable_folder(candidate.folder)


def check_runnable_folder(folder: Path) -> None:
    if ":" in str(folder):
        raise BadInput(f"{folder}: Java cannot load jars from a path with a colon in it")


def manifest_digest(manifest: Mapping[str, str]) -> str:
    return sha256_bytes(json.dumps(manifest, sort_keys=True).encode())


def source_digests(manifest: Mapping[str, str], test_sources: Sequence[str]) -> dict[str, str]:
    """The three digests of a source manifest, under their keys in candidate.json."""
    tests = {name: digest for name, digest in manifest.items() if _is_under(name, test_sources)}
    rest = {name: digest for name, digest in manifest.items() if name not in tests}
    return {
        "source_sha256": manifest_digest(manifest),
        "test_sha256": manifest_digest(tests),
        "production_sha256": manifest_digest(rest),
    }


def _is_under(name: str, roots: Iterable[str]) -> bool:
    return any(name == root or name.startswith(f"{root}/") for root in roots)


def _faults(candidate: Candidate) -> Iterator[str]:
    recorded = candidate.recorded
    expected = {candidate.path.name: candidate.sha256, **recorded.artifacts}
    with ThreadPoolExecutor(HASHING_THREADS) as threads:
        found = list(threads.map(_digest_if_file, (candidate.folder / name for name in expected)))
    for (name, digest), actual in zip(expected.items(), found, strict=True):
        if actual != digest:
            yield f"{name} {'does not have its recorded digest' if actual else 'is missing'}"
    yield from source_faults(recorded, candidate.folder / SOURCE_ZIP)


def _digest_if_file(path: Path) -> str | None:
    return sha256_file(path) if path.is_file() else None


def source_faults(recorded: CandidateFile, source_zip: Path) -> Iterator[str]:
    """Recompute the source manifest and its three digests from source.zip."""
    try:
        manifest = _manifest_in(source_zip)
    except UNREADABLE_ZIP as error:
        yield f"{SOURCE_ZIP} cannot be read: {error}"
        return
    for name, _ in sorted(manifest.items() ^ recorded.source_manifest.items()):
        yield f"{SOURCE_ZIP} and source_manifest disagree about {name}"
    recomputed = [source_digests(manifest, roots) for roots in _possible_test_sources(recorded)]
    wrong = [[key for key in each if each[key] != getattr(recorded, key)] for each in recomputed]
    if all(wrong):
        yield f"{wrong[0][0]} is not the digest of the files in {SOURCE_ZIP}"


def _possible_test_sources(recorded: CandidateFile) -> list[Sequence[str]]:
    if recorded.test_sources is not None:
        return [recorded.test_sources]
    # The batch tools do not record it, and their later revision has more than one module.
    modules = {name.partition("/")[0] for name in recorded.source_manifest}
    return [["server/src/test"], [f"{module}/src/test" for module in modules]]


def _manifest_in(source_zip: Path) -> dict[str, str]:
    with open_zip(source_zip) as archive:
        if unpacked_bytes(archive) > MAX_SOURCE_BYTES:
            raise ValueError(f"it unpacks to more than {format_bytes(MAX_SOURCE_BYTES)}")
        return member_digests(archive)
