"""A dump's threads, grouped by stack and joined to their sessions and their source."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

from console.base.redaction import SECRETS
from console.base.text import counted
from console.evidence.causes.records import JvmThreads, ThreadGroup, ThreadSession
from console.evidence.causes.sources import FrozenSource
from probes.host.jvm.dumps import JavaThread
from probes.records import Session

MAX_GROUPS = 200
MAX_FRAMES = 64
_NAMED_THREADS = 3
_LIBRARY_FRAMES_SHOWN = 2


def grouped(
    threads: Sequence[JavaThread], sessions: Mapping[int, Session], source: FrozenSource
) -> tuple[ThreadGroup, ...]:
    """`sessions` are by the kernel's id of the thread that waits on each."""
    alike: dict[Hashable, list[JavaThread]] = defaultdict(list)
    for thread in threads:
        alike[thread.state, thread.deadlock, thread.frames].append(thread)
    groups = []
    for members in alike.values():
        first, named = members[0], [(SECRETS.text(it.name), it.task or 0) for it in members]
        groups.append(
            ThreadGroup(
                tuple(name for name, _ in named),
                first.state,
                first.frames[:MAX_FRAMES],
                *source.first_own(first.frames),
                first.deadlock,
                all(it.daemon for it in members),
                tuple(ThreadSession(name, sessions[it]) for name, it in named if it in sessions),
            )
        )
    groups.sort(key=lambda it: (not it.deadlock, not it.sessions, not it.in_driver, not it.place))
    return tuple(groups[:MAX_GROUPS])


def listed(names: Sequence[str]) -> str:
    """Like "left and main", or "a, b, c and 9 more"."""
    shown = list(names[:_NAMED_THREADS])
    if len(names) > _NAMED_THREADS:
        shown.append(f"{len(names) - _NAMED_THREADS} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def threads_as_lines(jvm: JvmThreads) -> Iterator[tuple[str, str]]:
    """For a terminal or a page. With each line, what it is: `heading`, `marked` and so on."""
    if jvm.no_dump:
        yield f"JVM {jvm.pid} has no thread dump: {jvm.no_dump}.", "problem"
        return
    count = sum(len(group.names) for group in jvm.groups)
    yield f"JVM {jvm.pid}: {counted(count, 'thread')}", "heading"
    if jvm.not_joined and (inside := [n for it in jvm.groups if it.in_driver for n in it.names]):
        yield f"Inside a driver: {', '.join(inside)}.", "problem"
        yield f"Their sessions are unknown, because {jvm.not_joined}.", "problem"
    rest = []
    for group in jvm.groups:
        if group.place or group.deadlock or group.in_driver or group.sessions:
            yield "", ""
            yield from _group_lines(group)
        else:
            rest.append(group)
    if rest:
        yield "", ""
        yield "With no frame of the application", "heading"
        for group in rest:
            top = f" in {group.frames[0]}" if group.frames else ""
            yield f"  {listed(group.names)}: {_state(group)}{top}", "library"


def _state(group: ThreadGroup) -> str:
    return group.state.lower().replace("_", " ")


def _group_lines(group: ThreadGroup) -> Iterator[tuple[str, str]]:
    where = f" at {group.place.place}" if group.place else ""
    if group.deadlock:
        yield f"{listed(group.names)}: DEADLOCKED{where}", "deadlock"
    else:
        doing = "waiting for the server" if group.sessions else _state(group)
        yield f"{listed(group.names)}: {doing}{where}", "heading"
    for each in group.sessions:
        session = each.session
        whose = f"{each.thread}: " if len(group.names) > 1 else ""
        facts = f"{session.server}, {session.state or session.command}, {session.seconds} s"
        yield f"  {whose}session {session.id} ({facts}) {session.info or ''}".rstrip(), "session"
    for number, text in group.source.numbered() if group.source else ():
        is_marked = group.source is not None and number == group.source.marked
        yield f"  {'>' if is_marked else ' '} {number:>4} {text}", "marked" if is_marked else "code"
    start = group.frames.index(group.place) if group.place in group.frames else len(group.frames)
    for frame in group.frames[start:]:
        yield f"  at {frame}", "frame" if frame.in_application else "library"
    called = group.frames[:start]
    if len(called) > _LIBRARY_FRAMES_SHOWN and group.place:
        outer, inner = (".".join(it.method.split(".")[-2:]) for it in (called[-1], called[0]))
        yield f"  in {outer}, down to {inner}", "library"
    else:
        yield from ((f"  in {frame}", "library") for frame in called)
