"""Completing a path that is being typed, on the lab's host."""

import os
from contextlib import suppress
from itertools import islice

from console.base.files import expanded
from console.lab.actions.registry import query
from console.lab.context import Lab

_MOST_ENTRIES = 20_000


@query
async def complete_path(lab: Lab, *, typed: str) -> str:
    return completed(typed)


def completed(typed: str) -> str:
    """The first name that begins as typed, a folder's with its slash. Else what was typed."""
    start = typed.rpartition("/")[2]
    folder = typed.removesuffix(start)
    with suppress(OSError, ValueError), os.scandir(expanded(folder)) as all_:
        names = [
            it.name + "/" * it.is_dir()
            for it in islice(all_, _MOST_ENTRIES)
            if it.name.startswith(start) and (start or not it.name.startswith("."))
        ]
        return folder + min(filter(str.isprintable, names), default=start)
    return typed
