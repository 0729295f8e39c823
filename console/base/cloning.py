"""Copies of folders that outlast a power cut, and share blocks where the file system can."""

import ctypes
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
    if not _reflinked(source, target):
        shutil.copyfile(source, target)
    shutil.copystat(source, target)
    with target.open("rb") as copy:
        os.fsync(copy.fileno())


def _reflinked(source: Path, target: Path) -> bool:
    if sys.platform == "darwin":
        return bool(ctypes.CDLL(None).clonefile(bytes(source), bytes(target), 0) == 0)
    with source.open("rb") as original, target.open("xb") as copy, suppress(OSError):
        fcntl.ioctl(copy, _FICLONE, original.fileno())
        return True
    return False
