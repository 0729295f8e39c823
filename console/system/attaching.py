"""Asking a JVM for its threads, by the protocol that jcmd speaks. It pauses the JVM briefly."""

import asyncio
import os
import signal
import stat
from contextlib import suppress
from pathlib import Path

from console.base.waiting import Tries
from console.system.stopping import send_signal
from probes.host.jvm.finding import AttachPoint, attach_point
from probes.records import ProbeError, ProcessId

MAX_DUMP_BYTES = 32 << 20
_REQUEST = b"1\0threaddump\0\0\0\0"  # No -l, which walks the whole heap during the pause.


async def thread_dump(process: ProcessId, seconds: float) -> str:
    """Raises ProbeError, with why there is none. Anything but a JVM is never signalled."""
    point = attach_point(process)
    try:
        async with asyncio.timeout(seconds):
            if not _is_own_socket(point.socket):
                await _open_socket(process, point)
            answer = await _ask(point.socket)
    except TimeoutError as error:
        raise ProbeError(f"it gave no thread dump within {seconds:g} s") from error
    except OSError as error:
        raise ProbeError(f"it cannot be attached to: {error.strerror}") from error
    code, _, text = answer.decode(errors="replace").partition("\n")
    if code != "0":
        raise ProbeError(f"it refused a thread dump: {text.strip() or 'no reason given'}")
    return text


def _is_own_socket(path: Path) -> bool:
    with suppress(FileNotFoundError):
        found = path.lstat()
        return stat.S_ISSOCK(found.st_mode) and found.st_uid == os.geteuid()
    return False


async def _open_socket(process: ProcessId, point: AttachPoint) -> None:
    if not point.answers_signal:
        raise ProbeError("it does not handle the signal that attaching sends, or not yet")
    os.close(os.open(point.trigger, os.O_CREAT | os.O_WRONLY | os.O_NOFOLLOW, 0o600))
    try:
        send_signal(process, signal.SIGQUIT)
        async for _ in Tries(every=0.01):
            if _is_own_socket(point.socket):
                return
    finally:
        point.trigger.unlink(missing_ok=True)


async def _ask(socket: Path) -> bytes:
    reader, writer = await asyncio.open_unix_connection(socket)
    try:
        writer.write(_REQUEST)
        answer = bytearray()
        while len(answer) < MAX_DUMP_BYTES and (chunk := await reader.read(1 << 16)):
            answer += chunk
        return bytes(answer)
    finally:
        writer.close()
