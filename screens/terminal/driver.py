"""A Textual driver for terminals that stall or go away, as they do over SSH."""

import asyncio
import os
import sys
import termios
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any, cast

from textual.drivers.linux_driver import LinuxDriver

from console.base.errors import as_lab_error
from console.system.spawning import spawn_child

STALL_SECONDS = 1


class _Output:
    """Textual's writer thread dies on an error, and its full queue then blocks the event loop."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._pending: list[str] = []
        self.writing_since: float | None = None

    def write(self, text: str) -> None:
        self._pending.append(text)

    def flush(self) -> None:
        data, self._pending = "".join(self._pending).encode(errors="replace"), []
        self.writing_since = time.monotonic()
        with suppress(OSError):  # The terminal is gone, which `Terminal.lost` reports.
            while data:
                data = data[os.write(self._descriptor, data) :]
        self.writing_since = None


class Terminal(LinuxDriver):
    shows_the_app = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._output = _Output(2)
        self._file = cast(IO[str], self._output)  # type: ignore[assignment]

    @property
    def lost(self) -> bool:
        """True after a hangup, whether or not a signal said so."""
        return not os.isatty(self.fileno)

    @property
    def stalled(self) -> bool:
        """Nothing reads the terminal. Drawing on would stop the sampler, with connections open."""
        since = self._output.writing_since
        return since is not None and time.monotonic() - since > STALL_SECONDS

    def start_application_mode(self) -> None:
        super().start_application_mode()  # type: ignore[no-untyped-call]
        self.shows_the_app = self._writer_thread is not None  # Not so for a background job.

    def stop_application_mode(self) -> None:
        self.shows_the_app = False
        super().stop_application_mode()

    def _sigcont_application(self, *details: object) -> None:
        """A hangup comes with a SIGCONT too, and Textual would start a second set of threads."""
        if self._must_signal_resume and not self.lost:
            super()._sigcont_application(*details)
        if not self.lost:
            self._loop.call_soon_threadsafe(self._app.refresh)

    def close(self) -> None:
        if not self.stalled:  # Closing waits for the writer.
            super().close()

    def run_input_thread(self) -> None:
        while not self.exit_event.is_set() and not self.lost:
            with suppress(OSError, UnicodeDecodeError):
                super().run_input_thread()


async def run_program(argv: Sequence[str]) -> int:
    """After a failure, leave its last words on screen until they have been read."""
    try:
        code = await (await spawn_child(argv)).wait()
    except OSError as error:
        code = 127
        print(as_lab_error(error), file=sys.stderr)
    if code and os.isatty(0):
        print("Press enter to go back to the console.", file=sys.stderr)
        loop, typed = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(0, typed.set)
        try:
            await typed.wait()
        finally:
            loop.remove_reader(0)
        with suppress(termios.error):
            termios.tcflush(0, termios.TCIFLUSH)
    return code


def forget_terminal() -> None:
    """After a hangup, let whatever still prints while cleaning up do so without an error."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        os.dup2(nowhere, stream.fileno())
    os.close(nowhere)
