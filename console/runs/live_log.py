"""A run's live log: the supervisor's own lines and its workers' output, already redacted."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from console.base.files import append
from console.base.redaction import CONTEXT_BYTES, SECRETS
from console.runs.summary import case_log

MAX_ECHO_BYTES = 8 << 20
"""Of one worker's output. Its case's folder always gets all of it."""
_READ_BYTES = 1 << 20
# A line that ends in this much of a secret waits for the next. Any line may end in less.
_TELLING_BYTES = 6


class _Followed:
    def __init__(self, label: str, path: Path, case: str | None, step: str) -> None:
        self.label, self.path, self.offset = label, path, 0
        self.case, self.step = case, step
        self.tail = b""


class LiveLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lost: str | None = None
        """Why some lines could not be written. Logging never fails its caller."""
        self._followed: list[_Followed] = []

    def say(self, text: str) -> None:
        self.catch_up()
        self._write("labdeck", SECRETS.text(text))

    def follow(self, label: str, raw_log: Path, case: str | None = None, step: str = "") -> None:
        """A case's page shows its own lines, so those are kept apart too, until `forget`."""
        self._followed.append(_Followed(label, raw_log, case, step))

    def forget(self, case: str) -> None:
        with suppress(OSError):
            case_log(self.path.parent, case).unlink()

    def catch_up(self) -> None:
        for followed in self._followed:
            self._copy(followed, ended=False)

    def finish(self, raw_log: Path) -> None:
        for followed in [it for it in self._followed if it.path == raw_log]:
            while self._copy(followed, ended=True):
                pass
            self._followed.remove(followed)

    def _copy(self, followed: _Followed, *, ended: bool) -> bool:
        if followed.offset >= MAX_ECHO_BYTES:
            return False
        data = b""
        with self._noting_loss(), followed.path.open("rb") as stream:
            stream.seek(followed.offset)
            data = stream.read(_READ_BYTES)
        if len(data) == _READ_BYTES:
            data = data[: SECRETS.safe_cut(data[: data.rfind(b"\n") + 1] or data, _TELLING_BYTES)]
        elif data and not ended:
            data = data[: SECRETS.safe_cut(data[: data.rfind(b"\n") + 1], _TELLING_BYTES)]
        if not data:
            return False
        followed.offset += len(data)
        redacted = SECRETS.data(data, after=followed.tail)
        followed.tail = (followed.tail + data)[-CONTEXT_BYTES:]
        self._echo(followed, redacted.decode(errors="backslashreplace"))
        if followed.offset >= MAX_ECHO_BYTES:
            self._echo(followed, "(the rest of its output is only in the bundle)")
        return True

    def _echo(self, followed: _Followed, text: str) -> None:
        self._write(followed.label, text)
        if followed.case:
            step = f"{followed.step}: " * bool(followed.step)
            lines = "".join(f"{step}{line}\n" for line in text.splitlines())
            with suppress(OSError):  # It is no evidence.
                append(case_log(self.path.parent, followed.case), lines.encode())

    def _write(self, label: str, text: str) -> None:
        if text:
            stamp = time.strftime("%H:%M:%S")
            lines = "".join(f"{stamp} {label}: {line}\n" for line in text.splitlines())
            with self._noting_loss():
                append(self.path, lines.encode(errors="backslashreplace"))

    @contextmanager
    def _noting_loss(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.lost = error.strerror
