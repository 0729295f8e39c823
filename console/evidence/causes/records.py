"""What is saved of a case's cause, and of a JVM's threads."""

from typing import Literal

from probes.host.jvm.dumps import Frame
from probes.records import Record, Session

CAUSE_NAME = "labdeck-cause.json"
"""In a case's folder."""
LOG_NAMES = ("runner.log", "worker.log")
"""Where a case's log is, if nothing names it."""


class Caller(Record):
    place: str
    text: str


class SourceLines(Record):
    """A few lines of the frozen source."""

    path: str
    first: int
    marked: int
    lines: tuple[str, ...]
    callers: tuple[Caller, ...] = ()
    """The source's own lines that led here, innermost first."""

    def numbered(self) -> list[tuple[int, str]]:
        return list(enumerate(self.lines, self.first))


class ThreadSession(Record):
    thread: str
    session: Session


class ThreadGroup(Record):
    """Threads that have the same stack."""

    names: tuple[str, ...]
    state: str
    frames: tuple[Frame, ...]
    place: Frame | None = None
    """The application's first frame."""
    source: SourceLines | None = None
    deadlock: int | None = None
    daemon: bool = False
    sessions: tuple[ThreadSession, ...] = ()
    """Those on whose sockets its threads are blocked."""

    @property
    def in_driver(self) -> bool:
        """A driver's own threads rest in it for ever, and do not count."""
        is_at_work = self.place is not None or self.state == "RUNNABLE"
        return is_at_work and any(frame.in_driver for frame in self.frames)


class JvmThreads(Record):
    pid: int
    groups: tuple[ThreadGroup, ...]
    """What needs a look comes first."""
    no_dump: str | None = None
    """Why there are none."""
    not_joined: str | None = None
    """Why threads could not be joined to their sessions."""


class Cause(Record):
    """It explains a verdict, and never changes one."""

    version: Literal[1]
    case: str
    kind: str
    sentence: str
    at_ns: int
    pid: int | None = None
    server: str | None = None
    session: int | None = None
    source: SourceLines | None = None
    log: str | None = None
    """The file in the case's folder that the excerpt is from."""
    excerpt: tuple[str, ...] = ()
    threads: tuple[JvmThreads, ...] = ()
    is_bare_test: bool = False
    """It tells only what the test's own report does."""


class ThreadsSeen(Record):
    taken_ns: int
    jvms: tuple[JvmThreads, ...]
