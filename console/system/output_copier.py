"""Copies workers' output from their pipes to their logs, for as long as any of them writes.

It is a process of its own, so a killed supervisor costs a worker no line and sends it no SIGPIPE.
Python runs this file alone, with no site-packages: it imports only the standard library.
"""

import os
import selectors
import signal
import socket
import struct
from contextlib import suppress

REQUEST = struct.Struct("<I")
"""A log's number. With a pipe and a file it begins that log; alone, it asks for a REPLY."""
REPLY = struct.Struct("<QI")
"""How many of the bytes sent so far the log lacks, and the errno that kept them out."""
MAX_HELD_BYTES = 16 << 20
_PIPE_BYTES = 1 << 20  # As much as a pipe can hold, so one read empties it.
_RETRY_SECONDS = 0.25


class _Log:
    """What a full disk refuses is held, and written once there is room."""

    def __init__(self, pipe: int, file: int) -> None:
        self.pipe, self.file = pipe, file
        self.held = bytearray()
        self.lost = self.errno = 0
        self.at_end = False
        self._unmarked = 0
        os.set_blocking(pipe, False)

    def read(self) -> None:
        with suppress(BlockingIOError):
            data = os.read(self.pipe, _PIPE_BYTES)
            self.at_end = not data
            if self._unmarked or len(self.held) + len(data) > MAX_HELD_BYTES:
                self.lost += len(data)
                self._unmarked += len(data)
            else:
                self.held += data

    def write(self) -> None:
        try:
            while self.held:
                del self.held[: os.write(self.file, self.held)]
                if self._unmarked and not self.held:
                    self.held += b"\n[labdeck: %d bytes were lost here]\n" % self._unmarked
                    self._unmarked = 0
        except OSError as error:
            self.errno = error.errno or 0


class _Copier:
    def __init__(self, supervisor: socket.socket) -> None:
        self._supervisor = supervisor
        self._selector = selectors.DefaultSelector()
        self._selector.register(supervisor, selectors.EVENT_READ)
        self._open: dict[int, _Log] = {}
        self._losses: dict[int, tuple[int, int]] = {}

    def run(self) -> None:
        while self._selector.get_map():
            is_held_up = any(log.held for log in self._open.values())
            for key, _ in self._selector.select(_RETRY_SECONDS if is_held_up else None):
                if key.data is None:
                    self._answer()
                else:
                    self._read(key.data)
            for number, log in list(self._open.items()):
                log.write()
                if log.at_end and not log.held:
                    os.close(self._open.pop(number).file)
                    if log.lost:
                        self._losses[number] = (log.lost, log.errno)

    def _read(self, log: _Log) -> None:
        if not log.at_end:
            log.read()
            if log.at_end:
                self._selector.unregister(log.pipe)
                os.close(log.pipe)

    def _answer(self) -> None:
        request = b""
        with suppress(ConnectionError):
            request, descriptors, _, _ = socket.recv_fds(self._supervisor, REQUEST.size, 2)
        if not request:
            self._selector.unregister(self._supervisor)
            return
        (number,) = REQUEST.unpack(request)
        if descriptors:
            log = self._open[number] = _Log(*descriptors)
            self._selector.register(log.pipe, selectors.EVENT_READ, log)
            return
        loss = self._losses.get(number, (0, 0))
        if number in self._open:
            self._read(log := self._open[number])
            log.write()
            loss = (log.lost + len(log.held), log.errno)
        with suppress(ConnectionError):
            self._supervisor.sendall(REPLY.pack(*loss))


if __name__ == "__main__":
    # At a shutdown everything gets these at once. It ends by itself, after the workers.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    _Copier(socket.socket(fileno=0)).run()
