"""The files of a bundle that anyone may have written, reached without ever leaving it."""

import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from console.base.errors import BadInput
from console.base.files import is_sibling
from console.base.hashing import sha256_file

MAX_ENTRIES = 200_000
MAX_LEVELS = 64
MAX_BYTES = 64 << 30


class Contents(NamedTuple):
    folder: Path
    sizes: dict[str, int]
    """Each regular file, by its relative path."""
    special: tuple[str, ...]
    """Links, pipes and devices, which are never opened."""

    def finished_files(self) -> list[str]:
        """The regular files, without the drafts of a writer that was killed."""
        return [name for name in self.sizes if not any(map(_is_draft, name.split("/")))]

    def missing(self, digests: Mapping[str, str]) -> list[str]:
        return [name for name in digests if name not in self.sizes]

    def changed(self, digests: Mapping[str, str]) -> list[str]:
        return [
            name
            for name, digest in digests.items()
            if name in self.sizes and sha256_file(self.folder / name) != digest
        ]

    def departures_from(self, digests: Mapping[str, str], list_name: str) -> list[str]:
        """Every way in which the folder differs from a complete list of its files."""
        added = [name for name in self.sizes if name not in digests and name != list_name]
        return [
            *(f"{name} does not have its recorded digest" for name in self.changed(digests)),
            *(f"{name} is missing" for name in self.missing(digests)),
            *(f"{printable(name)} is not in {list_name}" for name in added),
            *(f"{printable(name)} is not a regular file" for name in self.special),
        ]


def contents_of(folder: Path) -> Contents:
    if not folder.is_dir():
        raise BadInput(f"{folder}: {'not a folder' if folder.exists() else 'no such folder'}")
    sizes, special, total = {}, [], 0
    for count, (name, status) in enumerate(_walk(folder), 1):
        if stat.S_ISREG(status.st_mode):
            sizes[name] = status.st_size
            total += status.st_size
        elif not stat.S_ISDIR(status.st_mode):
            special.append(name)
        if count > MAX_ENTRIES or total > MAX_BYTES or name.count("/") >= MAX_LEVELS:
            raise BadInput(
                f"{folder}: past a bundle's limits of {MAX_ENTRIES} entries, "
                f"{MAX_LEVELS} levels and {MAX_BYTES >> 30} GiB"
            )
    return Contents(folder, dict(sorted(sizes.items())), tuple(sorted(special)))


def inside(folder: Path, relative: str) -> Path:
    """The path that a bundle's own file names. It need not exist, but cannot lead outside."""
    path = folder
    for part in relative.split("/"):
        path /= part
        if part in ("", ".", "..") or "\0" in part or os.path.islink(path):  # noqa: PTH114
            raise BadInput(f"{relative!r} is not a plain path inside the bundle")
    return path


def subfolders(folder: Path) -> list[Path]:
    entries = sorted(folder.iterdir())
    return [it for it in entries if it.is_dir() and not it.is_symlink() and not is_sibling(it)]


def printable(name: str | Path) -> str:
    """A file name that JSON can hold, even if its bytes are not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def relative_message(error: Exception, folder: Path) -> str:
    """An error's text without the place where the bundle happens to be."""
    return printable(str(error).replace(f"{folder}{os.sep}", ""))


def _is_draft(name: str) -> bool:
    return name.startswith(".") and is_sibling(Path(name))


def _walk(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    pending = [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(folder / prefix) as entries:
            for entry in entries:
                try:
                    status = entry.stat(follow_symlinks=False)
                except FileNotFoundError:  # A draft of a run that is still going.
                    continue
                yield prefix + entry.name, status
                if stat.S_ISDIR(status.st_mode):
                    pending.append(f"{prefix}{entry.name}/")
