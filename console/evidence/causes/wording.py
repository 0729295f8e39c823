"""From the clues that a case left to one sentence. The most particular clue wins."""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from console.base.redaction import SECRETS
from console.base.text import counted, format_bytes, shortened
from console.evidence.causes.logs import (
    Thrown,
    crash_in,
    exceptions_in,
    frames_of_test,
    python_threads,
    telling_line,
)
from console.evidence.causes.records import Cause, JvmThreads, SourceLines, ThreadGroup
from console.evidence.causes.sources import FrozenSource
from console.evidence.causes.threads import listed
from console.evidence.verdict import Test
from console.watch.snapshot import Diagnosis, Jvm
from probes.host.jvm.dumps import Frame
from probes.records import ServerReading, Session

EXCERPT_LINES = 16
_LONGEST_QUOTE = 160
_LASTING_SECONDS = 2
"""A busy job always has a brief wait somewhere, and a server may count that as one second."""


class Clues(NamedTuple):
    case: str
    at_ns: int
    exit_code: int | None
    killed: str = ""
    """Why labdeck ended it, as in "Timed out after 60 s"."""
    log: str | None = None
    lines: Sequence[str] = ()
    tests: Sequence[Test] = ()
    """Those that failed."""
    jvms: Sequence[JvmThreads] = ()
    servers: Sequence[ServerReading] = ()
    """As they were just before the kill."""
    diagnoses: Sequence[Diagnosis] = ()
    """Those that held at its end."""
    heaps: Sequence[Jvm] = ()
    most_sessions: int = 0
    last_lock: Diagnosis | None = None
    pythons: Sequence[str] = ()
    """Their stacks, just before the kill."""


class _Found(NamedTuple):
    kind: str
    words: str
    source: SourceLines | None = None
    line: int | None = None
    """Of the log."""
    pid: int | None = None
    server: str | None = None
    session: int | None = None
    is_bare_test: bool = False


def cause_of(clues: Clues, source: FrozenSource) -> Cause:
    found = _Inquest(clues, source).finding()
    if not found.source:
        found = _with_pythons_place(found, clues.pythons, source)
    start = len(clues.lines) - EXCERPT_LINES
    start = max(0, start if found.line is None else min(start, found.line - 2))
    ending = clues.killed or _ending(clues.exit_code)
    is_whole = found.kind == "test_failed" and not clues.killed  # Its exit code adds nothing.
    return Cause(
        1,
        clues.case,
        found.kind,
        found.words if is_whole else ": ".join(filter(None, [ending, found.words])),
        clues.at_ns,
        found.pid,
        found.server,
        found.session,
        found.source,
        clues.log,
        tuple(clues.lines[start : start + EXCERPT_LINES]),
        tuple(clues.jvms),
        is_whole and found.is_bare_test,
    )


def _with_pythons_place(found: _Found, pythons: Sequence[str], source: FrozenSource) -> _Found:
    """A thread in a test comes before any other."""
    threads = [
        (next((it.method for it in reversed(frames) if it.method.startswith("test")), ""), frames)
        for stacks in pythons
        for frames in python_threads(stacks)
    ]
    for test, frames in sorted(threads, key=lambda it: not it[0]):
        frame, lines = source.first_own(frames)
        if lines:
            place = f"{_short(test) or 'it'} was{_at(frame, lines)}"
            return found._replace(words="; ".join(filter(None, (place, found.words))), source=lines)
    return found


def _ending(code: int | None) -> str:
    if not code:
        return "Failed"
    if code > 0:
        return f"Exited with code {code}"
    with suppress(ValueError):
        return f"Killed by {signal.Signals(-code).name}"
    return f"Killed by signal {-code}"


def _short(text: str) -> str:
    return shortened(" ".join(SECRETS.text(text).split()), _LONGEST_QUOTE)


def _at(frame: Frame | None, lines: SourceLines | None = None) -> str:
    """A helper's line is the same for every statement, so its caller in another file is named."""
    if not frame:
        return ""
    place = frame.place.rpartition("/")[2]
    file = place.rpartition(":")[0]
    callers = (it.place for it in (lines.callers if lines else ()))
    caller = next((it for it in callers if it.rpartition(":")[0] != file), None)
    return f" at {place} from {caller}" if caller else f" at {place}"


def _where(group: ThreadGroup | None) -> str:
    return _at(group.place, group.source) if group else ""


class _Inquest:
    def __init__(self, clues: Clues, source: FrozenSource) -> None:
        self._clues, self._source = clues, source

    def finding(self) -> _Found:
        steps: list[Callable[[], _Found | None]]
        if self._clues.killed:
            steps = [self._deadlock, self._out_of_memory, self._lock_wait, self._leak]
            steps += [self._sick_heap, self._statement, self._tests, self._thread]
        else:
            steps = [self._crash, self._out_of_memory, self._tests, self._leak]
        steps += [self._exception, self._sick_heap, self._last_line]
        return next(filter(None, (step() for step in steps)), _Found(self._plain_kind, ""))

    @property
    def _plain_kind(self) -> str:
        if self._clues.killed:
            return "killed"
        return "signal" if (self._clues.exit_code or 0) < 0 else "exit_code"

    @cached_property
    def _thrown(self) -> list[Thrown]:
        return exceptions_in(self._clues.lines)

    def _groups(self) -> Iterator[tuple[int, ThreadGroup]]:
        return ((jvm.pid, group) for jvm in self._clues.jvms for group in jvm.groups)

    def _diagnosed(self, *kinds: str) -> Diagnosis | None:
        return next((it for kind in kinds for it in self._clues.diagnoses if it.kind == kind), None)

    def _deadlock(self) -> _Found | None:
        for pid, first in self._groups():
            if first.deadlock:
                circle = [
                    it for of, it in self._groups() if (of, it.deadlock) == (pid, first.deadlock)
                ]
                names = listed(sorted(name for group in circle for name in group.names))
                places = listed(list(dict.fromkeys(it.place.place for it in circle if it.place)))
                words = f"threads {names} are deadlocked" + f" at {places}" * bool(places)
                return _Found("jvm_deadlock", words, first.source, pid=pid)
        return None

    def _crash(self) -> _Found | None:
        if not (crash := crash_in(self._clues.lines)):
            return None
        words = f"the JVM crashed with {_short(crash.what)}"
        words += f" in {_short(crash.frame)}" * bool(crash.frame)
        kind = "heap_full" if "OutOfMemory" in crash.what else "crash"
        return _Found(kind, words + (f"; see {crash.log.name}" if crash.log else ""), line=crash.at)

    def _out_of_memory(self) -> _Found | None:
        """One that the program caught and outlived is no cause."""
        fatal = (it for it in self._thrown if it.is_uncaught or it is self._thrown[-1])
        if not (thrown := next((it for it in fatal if it.is_out_of_memory), None)):
            return None
        error = thrown.root if thrown.root and thrown.root.is_out_of_memory else thrown
        frame, lines = self._source.first_own([*error.frames, *thrown.frames])
        words = (
            f"{error.name}{f' ({_short(error.message)})' * bool(error.message)}{_at(frame, lines)}"
        )
        heap = max(self._clues.heaps, key=lambda it: it.heap_used / it.heap_max, default=None)
        if heap and "heap" in (error.message or "heap"):
            words += f", with a heap limit of {format_bytes(heap.heap_max)}"
        return _Found("heap_full", words, lines, thrown.at, heap.pid if heap else None)

    def _tests(self) -> _Found | None:
        if not (tests := self._clues.tests):
            return None
        locked_out = [it for it in tests if self._holder_if_locked_out(it.headline)]
        first = locked_out[-1] if locked_out else tests[0]
        frame, lines = self._source.first_own(frames_of_test(first.trace))
        more = ""
        if held := self._holder_if_locked_out(first.headline):
            more += f"; session {held.session} held the lock"
            more += f", after {_short(held.last_statement)}" if held.last_statement else ""
        if others := [it.name for it in tests if it is not first]:
            more += (
                f"; {others[0] if len(others) == 1 else f'{len(others)} other tests'} failed too"
            )
        message = f" ({_short(first.headline)})" * bool(first.headline)
        words = f"{first.name} failed{_at(frame, lines)}{message}{more}"
        return _Found("test_failed", words, lines, is_bare_test=not (frame or more))

    def _holder_if_locked_out(self, error: str) -> Diagnosis | None:
        held = self._clues.last_lock
        return held if held and held.session and "lock wait timeout" in error.lower() else None

    def _lock_wait(self) -> _Found | None:
        waits = [it for reading in self._clues.servers for it in _waits_in(reading)]
        lasts = any(waiter.seconds >= _LASTING_SECONDS for waiter, _, _ in waits)
        if not (lasts or (waits and self._diagnosed("lock_wait"))):
            return None
        waiter, holder, what = max(
            waits, key=lambda it: (bool(self._waiting(it[0])), it[0].seconds)
        )
        pid, who, group = self._waiting(waiter) or (None, f"session {waiter.id}", None)
        words = f"{who} waits{_where(group)} for {what}"
        if holder:
            idle = f", which has been idle for {holder.seconds} s" * holder.is_idle
            words += f", held by session {holder.id}{idle}"
        elif waiter.info:
            words += f", in {_short(waiter.info)}"
        behind = (it for it, root, _ in waits if it.server == waiter.server and root == holder)
        if others := len({it.id for it in behind}) - 1:
            words += f"; {others} more {'waits' if others == 1 else 'wait'} too"
        lines, root = group.source if group else None, holder.id if holder else None
        return _Found("lock_wait", words, lines, None, pid, waiter.server, root)

    def _waiting(self, session: Session) -> tuple[int, str, ThreadGroup] | None:
        """Its thread. Where the system hides that, a lone stack inside a driver must be it."""
        for pid, group in self._groups():
            for each in group.sessions:
                if (each.session.server, each.session.id) == (session.server, session.id):
                    return pid, f"thread {each.thread}", group
        hidden = {jvm.pid for jvm in self._clues.jvms if jvm.not_joined}
        inside = [(pid, it) for pid, it in self._groups() if pid in hidden and it.in_driver]
        inside = [(pid, it) for pid, it in inside if it.place]
        if len({group.place for _, group in inside}) == 1:
            return inside[0][0], "a thread", inside[0][1]
        return None

    def _leak(self) -> _Found | None:
        if not (found := self._diagnosed("connection_leak", "connections_full")):
            return None
        held = f"{counted(self._clues.most_sessions, 'session')} at once"
        words = f"it leaked connections, and held {held}"
        if found.kind == "connections_full":
            words = f"it held {held}"
        if self._diagnosed("connections_full"):
            words += f", until {found.server} was full"
        if not (last := self._exception()):
            return _Found(found.kind, words, pid=found.pid, server=found.server)
        thrown = self._last_thrown
        if "connection" in f"{thrown} {thrown.root}".lower():
            words += f"; {thrown.name}{_at(*self._place_of(thrown))}" * bool(last.source)
            return _Found(found.kind, words, last.source, last.line, found.pid, found.server)
        if last.kind == "exception":  # It died of something else.
            return last._replace(words=f"{last.words}; {words}")
        return _Found(found.kind, words, pid=found.pid, server=found.server)

    def _sick_heap(self) -> _Found | None:
        found = self._diagnosed("heap_full", "gc_thrash")
        heap = next((it for it in self._clues.heaps if found and it.pid == found.pid), None)
        if not (found and heap):
            return None
        doing = "its heap was filling" if found.kind == "heap_full" else "it did little but collect"
        used = f"{format_bytes(heap.heap_used)} of {format_bytes(heap.heap_max)}"
        return _Found(found.kind, f"{doing}, with {used} in use", pid=heap.pid)

    def _statement(self) -> _Found | None:
        running = [it for each in self._clues.servers for it in each.sessions if it.info]
        longest = max(running, key=lambda it: it.seconds, default=None)
        if longest is None or longest.seconds < _LASTING_SECONDS:
            return None
        pid, who, group = self._waiting(longest) or (None, f"session {longest.id}", None)
        words = f"{who} has waited {longest.seconds} s{_where(group)}"
        words += f" for {_short(longest.info or '')}"
        lines = group.source if group else None
        return _Found("killed", words, lines, None, pid, longest.server, longest.id)

    def _thread(self) -> _Found | None:
        own = [(pid, group) for pid, group in self._groups() if group.place]
        if not own:
            return None
        pid, group = min(own, key=lambda it: (not it[1].source, it[1].daemon))
        doing = {"RUNNABLE": "running", "BLOCKED": "waiting for a lock"}.get(group.state, "waiting")
        if group.frames[0].method.startswith("java.lang.Thread.sleep"):
            doing = "asleep"
        words = f"thread {group.names[0]} was {doing}{_where(group)}"
        if self._thrown:
            words += f", after {_short(str(self._thrown[-1]))}"
        return _Found("killed", words, group.source, pid=pid)

    @property
    def _last_thrown(self) -> Thrown:
        return next((it for it in reversed(self._thrown) if it.is_uncaught), self._thrown[-1])

    def _place_of(self, thrown: Thrown) -> tuple[Frame | None, SourceLines | None]:
        return self._source.first_own(
            [*(thrown.root.frames if thrown.root else ()), *thrown.frames]
        )

    def _exception(self) -> _Found | None:
        if not self._thrown:
            return None
        thrown = self._last_thrown
        root, (frame, lines) = thrown.root, self._place_of(thrown)
        words = f"{_short(thrown.name)}{_at(frame, lines)}"
        words += f" ({_short(thrown.message)})" * bool(thrown.message)
        if root and str(root) not in thrown.message:
            words += f", caused by {_short(str(root))}"
        is_the_end = thrown.is_uncaught and self._plain_kind == "exit_code"
        if is_the_end and (held := self._holder_if_locked_out(words)):
            words += f"; session {held.session} held the lock"
            return _Found("lock_wait", words, lines, thrown.at, None, held.server, held.session)
        if is_the_end:
            return _Found("exception", words, lines, thrown.at)
        return _Found(self._plain_kind, f"its last exception was {words}", lines, thrown.at)

    def _last_line(self) -> _Found | None:
        if not (found := telling_line(self._clues.lines)):
            return None
        return _Found(self._plain_kind, f"its log says “{_short(found[1])}”", line=found[0])


def _waits_in(reading: ServerReading) -> Iterator[tuple[Session, Session | None, str]]:
    """Each waiter, the holder at the root of its chain where that is seen, and the lock."""
    sessions = {it.id: it for it in reading.sessions}
    waits = {it.waiting: it for it in reading.lock_waits or ()}
    stuck = {it.session for it in reading.transactions or () if it.state == "LOCK WAIT"}
    for session in reading.sessions:
        if wait := waits.get(session.id):
            root, seen = wait.blocking, {session.id}
            while root is not None and root in waits and root not in seen:
                seen.add(root)
                root = waits[root].blocking
            what = f"a {wait.what or 'lock'}" + f" on {wait.on}" * bool(wait.on)
            yield session, sessions.get(root or 0), what
        elif session.id in stuck or (session.state or "").lower().endswith(" lock"):
            yield session, None, "a lock"
