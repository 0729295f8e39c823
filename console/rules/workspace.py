"""Private folders for an attempt's files. They hold cell values, so none may be left behind."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from console.base import files

_LOCK = "in-use.lock"


@contextmanager
def workspace(root: Path) -> Iterator[Path]:
    folder = files.private_folder(root / secrets.token_hex(8))
    with files.locked(folder / _LOCK):
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def remove_abandoned(root: Path) -> int:
    """Remove the folders of runners that were killed, and count them."""
    abandoned = [
        folder
        for folder in root.glob("*/")
        # Files other than the lock appear only once it is held.
        if any(entry.name != _LOCK for entry in folder.glob("*"))
        and not files.is_locked(folder / _LOCK)
    ]
    for folder in abandoned:
        shutil.rmtree(folder, ignore_errors=True)
    return len(abandoned)
