"""Folders that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from console.base.files import is_sibling, remove_tree, sibling_of, sync_folder
from console.base.locks import is_locked, locked

_NAME, _LOCK, _CONTENT = "draft", "lock", "content"


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """A hidden, private place under `parent` to fill, and perhaps `put_in_place`.

    What a killed writer left is removed by the next one there.
    """
    remove_abandoned(parent)
    holder = sibling_of(parent / _NAME)
    holder.mkdir(mode=0o700)
    try:
        with locked(holder / _LOCK):
            (holder / _CONTENT).mkdir()
            yield holder / _CONTENT
    finally:
        shutil.rmtree(holder, ignore_errors=True)


def put_in_place(draft: Path, target: Path) -> None:
    """Give a finished file or folder its name in one step, which outlasts a power cut."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if draft.is_dir():
        sync_folder(draft)
    draft.replace(target)
    sync_folder(target.parent)


def discard(folder: Path, by_way_of: Path | None = None) -> None:
    """Remove a folder so that no kill leaves a part of it under its name.

    What a kill does leave is a draft in `by_way_of`, or else beside the folder.
    """
    with draft_folder(by_way_of or folder.parent) as draft:
        put_in_place(folder, draft / folder.name)
        remove_tree(draft / folder.name)


def remove_abandoned(parent: Path) -> int:
    """Remove the draft folders of writers that were killed, and count them."""
    if not parent.is_dir():
        return 0
    count = 0
    names = os.listdir(parent)  # noqa: PTH208 (a bundle has thousands, and each case looks)
    for other in filter(is_sibling, [parent / it for it in names if it.startswith(f".{_NAME}-")]):
        with suppress(OSError):  # Another account's.
            # The content is made under the lock, so a writer that is just starting is spared.
            if (other / _CONTENT).is_dir() and not is_locked(other / _LOCK):
                shutil.rmtree(other)
                count += 1
    return count
