"""Starting processes."""

import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # A supervisor is started before a command has loaded asyncio.
    from asyncio.subprocess import Process

Argv = Sequence[str | Path]


def python_module(name: str) -> list[str]:
    """-P keeps a folder named `console` in the working directory from shadowing ours."""
    return [sys.executable, "-P", "-m", name]


def spawn_detached(argv: Argv, **options: Any) -> subprocess.Popen[bytes]:
    """A process that outlives this one and its terminal. asyncio would kill it with the loop."""
    options.setdefault("stdin", subprocess.DEVNULL)
    child = subprocess.Popen(argv, start_new_session=True, **options)
    threading.Thread(target=child.wait, name="reap a child", daemon=True).start()
    return child


async def spawn_group(argv: Argv, **options: Any) -> "Process":
    """A child that leads its own process group. It has no terminal, so cannot wait for one."""
    return await spawn_child(argv, stdin=subprocess.DEVNULL, start_new_session=True, **options)


async def spawn_child(argv: Argv, **options: Any) -> "Process":
    """A child in this process's group and terminal."""
    import asyncio

    return await asyncio.create_subprocess_exec(*argv, **options)
