"""Copies of folders that outlast a power cut, and share blocks where the file system can."""

import ctypes
import fcntl
import os
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from console.base.files import sync_folder

_FICLONE = 0x40049409
_SYNCS_AT_ONCE = 16


def clone_folder(source: Path, target: Path) -> None:
    """Modes and times are kept. It stops at the first error, which names the file."""
    made = list(_clones(source, target))
    # Side by side, hundreds of small files share a few commits of the file system's journal.
    with ThreadPoolExecutor(_SYNCS_AT_ONCE) as threads:
        list(threads.map(_sync, made))


def _clones(source: Path, target: Path) -> Iterator[Path]:
    target.mkdir()
    for entry in source.iterdir():
        copy = target / entry.name
        if entry.is_dir():
            yield from _clones(entry, copy)
        elif entry.is_file():
            if not _reflinked(entry, copy):
                shutil.copyfile(entry, copy)
            shutil.copystat(entry, copy)
            yield copy
    shutil.copystat(source, target)
    yield target


def _sync(path: Path) -> None:
    if path.is_dir():
        sync_folder(path)
    else:
        with path.open("rb") as copy:
            os.fsync(copy.fileno())


def _reflinked(source: Path, target: Path) -> bool:
    if sys.platform == "darwin":
        return bool(ctypes.CDLL(None).clonefile(bytes(source), bytes(target), 0) == 0)
    with source.open("rb") as original, target.open("xb") as copy, suppress(OSError):
        fcntl.ioctl(copy, _FICLONE, original.fileno())
        return True
    return False
