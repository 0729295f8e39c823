"""Copying sources and built code into a candidate's folder, hashing on the way."""

import os
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from console.base.errors import BadInput
from console.base.files import READ_ONLY, chunks_of
from console.base.hashing import sha256_chunks, sha256_file
from console.base.zips import new_member
from console.lab.candidates.builds import Project

_NOT_SOURCES = frozenset({"target", ".git"})


def source_files(project: Project) -> dict[str, Path]:
    """By relative name, in the order of their path components."""
    found = {
        path
        for root in project.sources
        for path in _files_under(project.repo / root, left_out=_NOT_SOURCES)
    }
    if not found:
        raise BadInput(
            f"{project.repo} has no source files where a Maven or sbt project keeps them; "
            "list them as freeze.sources in the config"
        )
    return _by_name(project.repo, sorted(found))


def source_manifest(project: Project) -> dict[str, str]:
    return {name: sha256_file(path) for name, path in source_files(project).items()}


def _files_under(
    path: Path, left_out: frozenset[str] = frozenset(), above: tuple[Path, ...] = ()
) -> Iterator[Path]:
    """Links are followed, as a compiler follows them."""
    if path.is_file():
        yield path
    elif path.is_dir():
        if (real := path.resolve()) in above:
            raise BadInput(f"{path}: a link to a folder that holds it")
        for entry in sorted(path.iterdir()):
            if entry.name not in left_out:
                yield from _files_under(entry, left_out, (*above, real))


def _by_name(folder: Path, paths: Iterable[Path]) -> dict[str, Path]:
    named = {path.relative_to(folder).as_posix(): path for path in paths}
    for name, path in named.items():
        if name.encode(errors="replace").decode() != name:
            raise BadInput(f"{os.fsencode(path)!r}: a zip cannot hold a name that is not UTF-8")
    return named


def write_zip(target: Path, files: dict[str, Path]) -> dict[str, str]:
    """Returns the digest of each member, as it was written."""
    digests = {}
    with zipfile.ZipFile(target, "x") as archive:
        for name, path in files.items():
            with new_member(archive, path, name) as stream:
                digests[name] = sha256_chunks(chunks_of(path), stream)
    return digests


def write_jar(entry: Path, target: Path) -> str:
    """Copy a jar, or zip a folder of classes. Returns the result's digest."""
    if entry.is_dir():
        write_zip(target, _by_name(entry, _files_under(entry)))
        digest = sha256_file(target)
    else:
        with target.open("xb") as stream:
            digest = sha256_chunks(chunks_of(entry), stream)
        original = entry.stat()
        os.utime(target, ns=(original.st_atime_ns, original.st_mtime_ns))
    target.chmod(READ_ONLY)
    return digest
