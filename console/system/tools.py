"""Running other people's programs: briefly for an answer, or at length with a log."""

import asyncio
import re
import signal
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from subprocess import PIPE, STDOUT

from console.base.errors import LabError
from console.base.files import CHUNK_BYTES
from console.base.redaction import SECRETS
from console.base.text import format_duration
from console.system.spawning import Argv, spawn_group
from console.system.stopping import signal_group

_TAIL_LINES = 12
_TAIL_BYTES = 16 << 10


async def run_tool(
    argv: Argv,
    on_line: Callable[[str], object],
    *,
    seconds: float,
    cwd: Path | None = None,
    environment: Mapping[str, str] | None = None,
) -> int:
    """Run to the end and return the exit code. A cancelled or late tool's group is killed."""
    process = await spawn_group(argv, cwd=cwd, env=environment, stdout=PIPE, stderr=STDOUT)
    assert process.stdout
    try:
        async with asyncio.timeout(seconds):
            unfinished = b""
            while chunk := await process.stdout.read(CHUNK_BYTES):
                *lines, unfinished = (unfinished[-CHUNK_BYTES:] + chunk).split(b"\n")
                for line in lines:
                    on_line(line.decode(errors="replace"))
            if unfinished:
                on_line(unfinished.decode(errors="replace"))
            return await process.wait()
    except BaseException as error:
        signal_group(process.pid, signal.SIGKILL)
        await process.wait()
        if isinstance(error, TimeoutError):
            raise LabError(f"{argv[0]} did not end within {format_duration(seconds)}") from error
        raise


async def output_of(argv: Argv, *, seconds: float = 120) -> str:
    """All that a tool prints. If it fails, the error quotes its last lines."""
    lines: list[str] = []
    if code := await run_tool(argv, lines.append, seconds=seconds):
        raise LabError(f"{argv[0]} exited with {code}:\n{last_lines(lines)}")
    return "\n".join(lines)


def last_lines(lines: Sequence[str]) -> str:
    kept = deque((line.rstrip() for line in lines if line.strip()), _TAIL_LINES)
    return "\n".join(f"  {line[:400]}" for line in SECRETS.text("\n".join(kept)).splitlines())


def end_of_log(path: Path, start: int = 0, *, only: str = "") -> str:
    """A log's last lines after the offset `start`; or, if some match `only`, the first of those."""
    with path.open("rb") as log:
        if log.seek(max(start, path.stat().st_size - _TAIL_BYTES)) > start:
            log.readline()  # It may begin inside a secret.
        lines = log.read().decode(errors="replace").splitlines()
    telling = [line for line in lines if only and re.search(only, line)]
    return last_lines(telling[:_TAIL_LINES] or lines)
