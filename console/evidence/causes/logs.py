"""What the end of a worker's log says of its death."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from console.base.files import is_regular
from console.base.redaction import SECRETS
from console.base.text import without_colours
from probes.host.jvm.dumps import Frame, parse_frame

TAIL_BYTES = 256 << 10
_LONGEST_LINE = 1000
_JAVA_EXCEPTION = re.compile(
    r"(?:^|\s)(?:[a-z_][\w$]*\.)+([A-Z][\w$]*?(?:Exception|Error|Failure)|Exception|Error|Throwable)"
    r"(?:: (.*)|$| thrown from the UncaughtExceptionHandler)"
)
_THREAD = re.compile(r'in thread "(.*?)"')
_PYTHON_START = "Traceback (most recent call last):"
_PYTHON_FRAME = re.compile(r'  File "(.+)", line (\d{1,9})(?:,? in (.+))?')
_PYTEST_FRAME = re.compile(r"(?!E  |>  )(\S.{0,300}?\.py):(\d{1,9}):(?: |$)")
_PYTHON_LIBRARY = re.compile(r"/lib/python3|/site-packages/")
_CRASH_START = re.compile(r"# (A fatal error has been detected|There is insufficient memory)")
_CRASH_LOG = re.compile(r"# (.*hs_err_pid\d+\.log)")
_BUILD_ERROR = re.compile(r"\[error\] (?!COMPILATION ERROR)\s*(\S.*)", re.IGNORECASE)


@dataclass
class Thrown:
    at: int
    """Which of the lines names it."""
    name: str
    message: str
    is_uncaught: bool
    thread: str | None = None
    frames: list[Frame] = field(default_factory=list)
    """Innermost first."""
    root: "Thrown | None" = None

    @property
    def is_out_of_memory(self) -> bool:
        return "OutOfMemoryError" in (self.name, self.root and self.root.name)

    def __str__(self) -> str:
        return f"{self.name}: {self.message}" if self.message else self.name


@dataclass
class Crash:
    at: int
    what: str
    frame: str
    log: Path | None


def last_lines(path: Path) -> list[str]:
    """Redacted, with no colours."""
    if not is_regular(path):
        return []
    with path.open("rb") as stream:
        start = stream.seek(max(0, stream.seek(0, os.SEEK_END) - TAIL_BYTES))
        lines = SECRETS.data(stream.read(TAIL_BYTES)).splitlines()
    texts = (it.decode(errors="replace") for it in lines[bool(start) :])  # It may halve a secret.
    return [SECRETS.text(without_colours(text))[:_LONGEST_LINE] for text in texts]


def exceptions_in(lines: Sequence[str]) -> list[Thrown]:
    """Java's and Python's, in order."""
    found: list[Thrown] = []
    python: list[Frame] | None = None
    for at, line in enumerate(lines):
        if line == _PYTHON_START:
            python = []
        elif python is not None:
            if place := _PYTHON_FRAME.match(line):
                python.insert(0, Frame(place[3] or "", place[1], int(place[2])))
            elif not line.startswith(" "):
                name, _, message = line.partition(": ")
                found.append(Thrown(at, name.rpartition(".")[2], message, True, frames=python))
                python = None
        elif frame := parse_frame(line):
            if found:
                (found[-1].root or found[-1]).frames.append(frame)
        elif not line.startswith("\t") and (named := _JAVA_EXCEPTION.search(line)):
            thread = _THREAD.search(line)
            is_fatal = bool(thread) or line.startswith("Terminating due to")
            thrown = Thrown(at, named[1], named[2] or "", is_fatal, thread[1] if thread else None)
            if found and line.startswith("Caused by: "):
                found[-1].root = thrown
            else:
                found.append(thrown)
    return found


def frames_of_test(trace: str) -> list[Frame]:
    """From its report, innermost first."""
    return own_python_frames(trace) or list(filter(None, map(parse_frame, trace.splitlines())))


def own_python_frames(trace: str) -> list[Frame]:
    """Innermost first, and none in a library."""
    lines = (it for it in reversed(trace.splitlines()) if not _PYTHON_LIBRARY.search(it))
    places = (_PYTEST_FRAME.match(it) or _PYTHON_FRAME.match(it) for it in lines)
    return [Frame("", it[1], int(it[2])) for it in places if it]


def python_threads(stacks: str) -> list[list[Frame]]:
    """From faulthandler's dump: the main thread first, and in each the innermost own frame."""
    threads = (map(_PYTHON_FRAME.match, it.splitlines()) for it in reversed(stacks.split("\n\n")))
    return [
        [
            Frame(it[3] or "", it[1], int(it[2]))
            for it in found
            if it and not _PYTHON_LIBRARY.search(it[1])
        ]
        for found in threads
    ]


def crash_in(lines: Sequence[str]) -> Crash | None:
    """From the summary that HotSpot prints as it dies."""
    start = next((at for at in reversed(range(len(lines))) if _CRASH_START.match(lines[at])), None)
    if start is None:
        return None
    summary = [line.lstrip("# ") for line in lines[start:] if line.startswith("#")]
    summary = [*filter(None, summary), ""]
    detail = next((it for it in summary if it.startswith("fatal error: ")), summary[1])
    after = summary.index("Problematic frame:") + 1 if "Problematic frame:" in summary else -1
    log = next(
        (Path(found[1]) for line in lines[start:] if (found := _CRASH_LOG.match(line))), None
    )
    return Crash(start, detail.partition(" at pc=")[0], " ".join(summary[after].split()[1:]), log)


def telling_line(lines: Sequence[str]) -> tuple[int, str] | None:
    """A build tool's first error, since its last lines are advice; else the last line."""
    errors = ((at, found[1]) for at, it in enumerate(lines) if (found := _BUILD_ERROR.match(it)))
    written = ((at, lines[at].strip()) for at in reversed(range(len(lines))) if lines[at].strip())
    return next(errors, None) or next(written, None)
