"""A program on a pseudo-terminal, with an emulated screen, measured from outside."""

import fcntl
import math
import os
import queue
import random
import selectors
import signal
import subprocess
import termios
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil
import pyte

KEYS = {
    "up": "\x1b[A",
    "down": "\x1b[B",
    "right": "\x1b[C",
    "left": "\x1b[D",
    "pageup": "\x1b[5~",
    "pagedown": "\x1b[6~",
    "home": "\x1b[H",
    "end": "\x1b[F",
    "enter": "\r",
    "tab": "\t",
    "escape": "\x1b",
    "backspace": "\x7f",
}
now = time.monotonic


class TerminalError(AssertionError):
    """The program ended, or never showed what was waited for."""


@dataclass(frozen=True)
class SteadyState:
    cores: float
    rss: int
    peak_rss: int
    bytes_per_second: float


class Terminal:
    """Use it in a `with` block. `env` is added to this process's environment."""

    def __init__(self, command, columns=160, rows=48, *, env=None, cwd=None, ignore_hangup=False):
        self.screen = pyte.Screen(columns, rows)
        self.output = bytearray()
        """Every byte that the program has written."""
        self._stream = pyte.ByteStream(self.screen)
        self._chunks = queue.SimpleQueue()
        self._hung_up = threading.Event()
        self._fd, child_end = os.openpty()
        termios.tcsetwinsize(self._fd, (rows, columns))

        def take_terminal():
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
            if ignore_hangup:
                signal.signal(signal.SIGHUP, signal.SIG_IGN)

        kept = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES", "NO_COLOR")}
        self.started = now()
        self.process = subprocess.Popen(
            command,
            stdin=child_end,
            stdout=child_end,
            stderr=child_end,
            env={**kept, "TERM": "xterm-256color", "COLORTERM": "truecolor", **(env or {})},
            cwd=cwd,
            start_new_session=True,
            preexec_fn=take_terminal,
        )
        os.close(child_end)
        self.pid = self.process.pid
        # Output is stamped on arrival, so slow emulation is not charged to the program.
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _read(self):
        with suppress(OSError), selectors.DefaultSelector() as readable:
            readable.register(self._fd, selectors.EVENT_READ)
            while not self._hung_up.is_set():
                if readable.select(0.2):
                    if not (data := os.read(self._fd, 65536)):
                        break
                    self.output += data
                    self._chunks.put((now(), data))
        self._chunks.put((now(), b""))

    def send(self, *keys):
        """Type keys by their names in KEYS, or literal text."""
        for key in keys:
            os.write(self._fd, KEYS.get(key, key).encode())

    def resize(self, columns, rows):
        self.screen.resize(rows, columns)
        termios.tcsetwinsize(self._fd, (rows, columns))

    def text(self):
        columns, buffer = range(self.screen.columns), self.screen.buffer
        lines = ("".join(buffer[y][x].data for x in columns) for y in range(self.screen.lines))
        return "\n".join(line.rstrip() for line in lines)

    def pump(self, seconds, until=None):
        """Emulate output for a while; return when the output that met `until` arrived."""
        deadline = now() + seconds
        while True:
            try:
                arrived, data = self._chunks.get(timeout=max(0.0, deadline - now()))
            except queue.Empty:
                return None
            if not data:
                self._chunks.put((arrived, data))
                raise TerminalError(f"the program ended, showing:\n{self.text()}")
            self._stream.feed(data)
            if until is not None and until():
                return arrived
            if arrived > deadline:
                return None

    def catch_up(self):
        """Emulate all pending output, so that none of it passes for an answer to a key."""
        deadline = now() + 30
        while not self._chunks.empty():
            if now() > deadline:
                raise TerminalError("output arrives faster than it can be emulated")
            self.pump(0)

    def wait_for(self, wanted, timeout=60):
        """Wait for text on screen, or a function of the screen's text. Gives the moment it came."""

        def shown():
            return wanted(self.text()) if callable(wanted) else wanted in self.text()

        with suppress(TerminalError):
            self.catch_up()
        arrived = now() if shown() else self.pump(timeout, shown)
        if arrived is None:
            raise TerminalError(f"{wanted!r} is not on screen after {timeout:g} s:\n{self.text()}")
        return arrived

    def wait_for_exit(self, timeout=60):
        """The exit code. The screen then holds the program's last output."""
        code = self.process.wait(timeout)
        with suppress(TerminalError):
            self.pump(1)
        return code

    def usage(self):
        """CPU seconds (with reaped children) and summed RSS bytes of the process tree."""
        root = psutil.Process(self.pid)
        cpu, rss = 0.0, 0
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                cpu += sum(process.cpu_times()[:4])
                rss += process.memory_info().rss
        return cpu, rss

    def steady_state(self, seconds):
        """What the program costs while nobody types."""
        start, written, (cpu_before, peak) = now(), len(self.output), self.usage()
        while True:
            self.pump(min(1.0, start + seconds - now()))
            cpu, rss = self.usage()
            peak, elapsed = max(peak, rss), now() - start
            if elapsed >= seconds:
                rate = (len(self.output) - written) / elapsed
                return SteadyState((cpu - cpu_before) / elapsed, rss, peak, rate)

    def press(self, key, watch, attribute="data", timeout=10):
        """Milliseconds until a key changes the cells in `watch`: (left, top, right, bottom).

        Choose cells that no timer repaints. `attribute` is "data" for text, "bg" for a cursor.
        """
        left, top, right, bottom = watch
        cells = [(x, y) for y in range(top, bottom) for x in range(left, right)]

        def watched():
            return [getattr(self.screen.buffer[y][x], attribute) for x, y in cells]

        self.catch_up()
        before, sent = watched(), now()
        self.send(key)
        arrived = self.pump(timeout, lambda: watched() != before)
        return math.inf if arrived is None else max(0.0, arrived - sent) * 1000

    def key_latencies(self, keys, watch, attribute="data", presses=60, timeout=10):
        """`press` each of `keys` in turn, at every phase of the refresh cycle."""
        gaps, samples = random.Random(0), []
        for number in range(presses):
            self.pump(gaps.uniform(0.1, 0.5))
            samples.append(self.press(keys[number % len(keys)], watch, attribute, timeout))
        return samples

    def hang_up(self):
        """Close the terminal's other end, as a dying SSH session does."""
        if not self._hung_up.is_set():
            self._hung_up.set()
            self._reader.join()
            os.close(self._fd)

    def close(self):
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self.process.poll() is None:  # Not reaped, so the group's id is still ours.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self.pid, number)
                with suppress(subprocess.TimeoutExpired):
                    self.process.wait(3)
        self.hang_up()


def percentile(values, share):
    """Nearest rank."""
    return sorted(values)[math.ceil(share * len(values)) - 1]
