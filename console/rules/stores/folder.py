"""Artifacts as private, write-once files."""

import asyncio
import os
import shutil
import socket
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from console.base import files
from console.base.errors import as_lab_error
from console.base.hashing import sha256_file
from console.rules.stores.base import PREFIX, ObjectStore, StoreTrouble

T = TypeVar("T")
OWNER_READS = 0o400


class FolderStore(ObjectStore):
    def __init__(self, root: Path) -> None:
        self.root = root
        self.location = f"{socket.gethostname()}:{root}"

    async def check_health(self) -> None:
        nearest = next(path for path in (self.root, *self.root.parents) if os.path.lexists(path))
        if not (nearest.is_dir() and os.access(nearest, os.R_OK | os.W_OK | os.X_OK)):
            raise StoreTrouble(f"{nearest} is not a folder that this account can write to")

    async def put(self, key: str, path: Path, sha256: str) -> bool:
        def copy() -> bool:
            target = self.root / key
            files.private_folder(target.parent)
            try:
                with files.publishing(target, OWNER_READS) as stream:
                    stream.writelines(files.chunks_of(path))
            except FileExistsError:
                return False
            return True

        return await _on_disk(copy)

    async def get(self, key: str, path: Path, size: int) -> bool:
        def copy() -> bool:
            if not self._holds(key) or (self.root / key).stat().st_size != size:
                return False
            shutil.copyfile(self.root / key, path)
            return True

        return await _on_disk(copy)

    async def holds(self, key: str) -> bool:
        return await _on_disk(lambda: self._holds(key))

    async def digest_of(self, key: str) -> str | None:
        def digest() -> str | None:
            with suppress(FileNotFoundError):
                return sha256_file(self.root / key)
            return None

        return await _on_disk(digest)

    async def remove(self, key: str) -> None:
        def unlink() -> None:
            target = self.root / key
            unfinished = files.sibling_of(target).name.rpartition("-")[0]
            for path in (target, *target.parent.glob(f"{unfinished}-*")):
                path.unlink(missing_ok=True)
            with suppress(OSError):
                target.parent.rmdir()

        await _on_disk(unlink)

    async def keys(self, older_than: float, batch: int) -> AsyncIterator[list[str]]:
        paths = (self.root / PREFIX).glob("*/*.parquet")

        def take() -> list[str]:
            found = []
            for path in paths:
                with suppress(FileNotFoundError):
                    if path.stat().st_mtime < time.time() - older_than:
                        found.append(path.relative_to(self.root).as_posix())
                if len(found) == batch:
                    break
            return found

        while found := await _on_disk(take):
            yield found

    def _holds(self, key: str) -> bool:
        try:
            (self.root / key).stat()
        except FileNotFoundError:
            (self.root / PREFIX).stat()  # A disk that is not mounted has lost nothing.
            return False
        return True


async def _on_disk(work: Callable[[], T]) -> T:
    try:
        return await asyncio.to_thread(work)
    except OSError as error:
        raise StoreTrouble(f"the artifact folder: {as_lab_error(error)}") from error
