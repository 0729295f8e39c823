"""Workers' output on its way to their raw logs.

A worker is given a pipe, never the file: opening `/dev/stderr` would empty a file, and what a
full disk refused would be lost unseen.
"""

import asyncio
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from subprocess import DEVNULL

from console.base.files import open_private
from console.base.locks import is_locked, locked
from console.base.text import format_bytes
from console.base.waiting import came_true, uninterrupted
from console.system import output_copier
from console.system.output_copier import REPLY, REQUEST
from console.system.spawning import spawn_detached

_ANSWER_SECONDS = 60.0
_LAST_LINES_SECONDS = 10.0
_COPIER_GONE = "the process that copied its output was killed, or hangs"


class Output:
    """A run's copier, started with its first worker."""

    def __init__(self, private: Path) -> None:
        self.pid: int | None = None
        self._lock_path = private / "copier.lock"
        self._copier: socket.socket | None = None
        self._numbers: dict[Path, int] = {}
        self._next_number = count()
        self._turn = asyncio.Lock()

    @contextmanager
    def pipe_to(self, raw_log: Path) -> Iterator[int]:
        """The descriptor to give a worker that starts within the block."""
        with open_private(raw_log) as file:
            reading, writing = os.pipe()
            try:
                try:
                    self._hand_over(raw_log, reading, file.fileno())
                except ConnectionError:
                    self.close()
                    self._hand_over(raw_log, reading, file.fileno())
                yield writing
            finally:
                os.close(reading)
                os.close(writing)

    async def catch_up(self, raw_log: Path) -> str | None:
        """Wait until the log has all that was written so far. Says why, if it lacks some."""
        return await uninterrupted(self._ask(raw_log))

    def close(self) -> None:
        """The copier ends once no worker is left to write."""
        if self._copier:
            self._copier.close()
        self._copier, self._numbers = None, {}

    async def wait_for_last_lines(self) -> None:
        """Of a dead supervisor's workers, once those are gone."""
        await came_true(lambda: not is_locked(self._lock_path), _LAST_LINES_SECONDS)

    def _hand_over(self, raw_log: Path, pipe: int, file: int) -> None:
        self._copier = self._copier or self._start()
        number = self._numbers[raw_log] = next(self._next_number)
        socket.send_fds(self._copier, [REQUEST.pack(number)], [pipe, file])

    def _start(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        self._lock_path.unlink(missing_ok=True)  # One that hangs still holds it.
        with theirs, locked(self._lock_path) as lock:
            self.pid = spawn_detached(
                [sys.executable, "-I", "-S", output_copier.__file__],
                stdin=theirs,
                stdout=DEVNULL,
                stderr=DEVNULL,
                pass_fds=[lock],
                cwd="/",
                # With a slot's variables it would count as that slot's user.
                env={k: v for k, v in os.environ.items() if k.endswith("LD_LIBRARY_PATH")},
            ).pid
        ours.setblocking(False)
        return ours

    async def _ask(self, raw_log: Path) -> str | None:
        async with self._turn:
            if (copier := self._copier) is None or raw_log not in self._numbers:
                return _COPIER_GONE
            reply = b""
            with suppress(OSError):
                copier.send(REQUEST.pack(self._numbers[raw_log]))
                async with asyncio.timeout(_ANSWER_SECONDS):
                    reply = await asyncio.get_running_loop().sock_recv(copier, REPLY.size)
            if not reply:
                if copier is self._copier:
                    self.close()
                return _COPIER_GONE
        lost, cause = REPLY.unpack(reply)
        if lost:
            return f"{format_bytes(lost)} could not be written to {raw_log}: {os.strerror(cause)}"
        return None
