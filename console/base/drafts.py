"""Folders that appear whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from console.base.files import is_locked, is_sibling, locked, sibling_of

_NAME, _LOCK, _CONTENT = "draft", "lock", "content"


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A hidden, private place under `parent` to fill and then rename. Otherwise it is removed.

    What a killed writer left is removed by the next one there.
    """
    for other in filter(is_sibling, list(parent.glob(f".{_NAME}-*"))):
        with suppress(OSError):  # Another account's.
            # The content is made under the lock, so a writer that is just starting is spared.
            if (other / _CONTENT).is_dir() and not is_locked(other / _LOCK):
                shutil.rmtree(other)
    holder = sibling_of(parent / _NAME)
    holder.mkdir(mode=0o700)
    try:
        with locked(holder / _LOCK):
            (holder / _CONTENT).mkdir()
            yield holder / _CONTENT
    finally:
        shutil.rmtree(holder, ignore_errors=True)
