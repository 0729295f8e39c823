"""Copies of folders that outlast a power cut, and share blocks where the file system can."""

import fcntl
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from console.base.files import sync_folder

_FICLONE = 0x40049409


def clone_folder(source: Path, target: Path) -> None:
    """Modes and times are kept. It stops at the first error, which names the file."""
    target.mkdir()
    for entry in source.iterdir():
        if entry.is_dir():
            clone_folder(entry, target / entry.name)
        elif entry.is_file():
            _clone_file(entry, target / entry.name)
    shutil.copystat(source, target)
    sync_folder(target)


def _clone_file(source: Path, target: Path) -> None:
    with target.open("xb") as copy:
        if not _reflinked(source, copy.fileno()):
            shutil.copyfile(source, target)
        shutil.copystat(source, target)
        os.fsync(copy.fileno())


def _reflinked(source: Path, target: int) -> bool:
    if sys.platform == "linux":
        with source.open("rb") as original, suppress(OSError):
            fcntl.ioctl(target, _FICLONE, original.fileno())
            return True
    return False
