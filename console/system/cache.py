"""The user's cache: things that are slow to make, made once however many labdecks ask."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable
from pathlib import Path

from platformdirs import user_cache_path

from console.base.files import private_folder, publish
from console.base.locks import taking_turns

_READY = ".ready"


def cache_folder() -> Path:
    return user_cache_path("labdeck")


def is_ready(folder: Path) -> bool:
    return (folder / _READY).exists()


async def made_once(folder: Path, make: Callable[[], Awaitable[object]]) -> Path:
    """Have `make` fill a folder, unless that was done. What a killed try left is thrown away.

    It is made in place, because conda packages and candidates record their own paths.
    """
    if is_ready(folder):
        return folder
    async with taking_turns(private_folder(folder.parent) / f"{folder.name}.lock"):
        if not is_ready(folder):
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
            private_folder(folder)
            await make()
            publish(folder / _READY, b"")
    return folder
