"""A thread dump, as HotSpot prints it, made into records."""

import re
from collections import defaultdict

from msgspec.structs import replace

from probes.records import Record

MAX_NAME = 2000
# A name may hold anything, so each pattern is of what follows one.
_HEADER = re.compile(
    r'" #\d+ (?:\[\d+\] )?(daemon )?prio=\d+ os_prio=(?=[^\n"]*+$)'
    r"(?:.*? nid=(0x[0-9a-f]{1,16}|\d{1,18})\b)?.*",
    re.MULTILINE,
)
_FRAME = re.compile(r"\tat ([^(]+)\((?:[^/)]*+/)*+([^:]*)(?::(\d{1,9}))?\)")
_AWAITED = re.compile(
    r"\t- (?:waiting to lock|parking to wait for|waiting to re-lock in wait\(\)) +<(0x[0-9a-f]+)>"
)
_STATE = re.compile(r" java\.lang\.Thread\.State: (\w+)")
_DEADLOCK = "\nFound one Java-level deadlock:\n"
_DEADLOCK_STEP = re.compile(r'":\n  waiting (.*)\n *(?:in JNI, )?which is held by "')
_LOCK = re.compile(r"(?:object|synchronizer) (0x[0-9a-f]+)")
_DRIVERS = ("com.mysql.", "org.mariadb.", "org.postgresql.", "com.github.shyiko.mysql.")
_NOT_THE_APPLICATION = (
    *_DRIVERS,
    *("java.", "javax.", "jdk.", "sun.", "com.sun.", "scala.", "kotlin.", "kotlinx."),
    *("com.zaxxer.hikari.", "org.apache.commons.dbcp", "org.apache.commons.pool", "io.netty."),
    *("org.springframework.", "org.hibernate.", "org.apache.ibatis.", "org.jooq.", "slick."),
    *("org.junit.", "junit.", "org.opentest4j.", "org.testng.", "org.scalatest.", "org.assertj."),
    *("org.apache.maven.", "org.codehaus.plexus.", "org.gradle.", "worker.org.gradle.", "sbt."),
)


class Frame(Record):
    method: str
    """With its package and class."""
    file: str
    line: int | None = None

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.method

    @property
    def in_driver(self) -> bool:
        return self.method.startswith(_DRIVERS)

    @property
    def in_application(self) -> bool:
        return not self.method.startswith(_NOT_THE_APPLICATION) and "$$Lambda" not in self.method

    def __str__(self) -> str:
        return f"{self.method}({self.file}{f':{self.line}' if self.line else ''})"


class JavaThread(Record):
    name: str
    task: int | None
    """The kernel's id for it."""
    state: str
    frames: tuple[Frame, ...]
    daemon: bool = False
    awaits: str | None = None
    """The address of the lock that it waits for."""
    deadlock: int | None = None
    """Threads with the same number wait for each other in a circle."""

    @property
    def in_driver(self) -> bool:
        return any(frame.in_driver for frame in self.frames)


def parse_frame(line: str) -> Frame | None:
    """A line of a dump or of an exception's trace, which names its module before the class."""
    if not (found := _FRAME.match(line)):
        return None
    is_hidden = "$$Lambda" in found[1] or "/0x" in found[1]  # Its class's name ends in an address.
    method = found[1] if is_hidden else found[1].rpartition("/")[2]
    return Frame(method, found[2], int(found[3]) if found[3] else None)


def parse_dump(text: str) -> tuple[JavaThread, ...]:
    """Its Java threads, without the JVM's own. What cannot be understood is passed over."""
    listing, *deadlocks = text.split(_DEADLOCK)
    circles = [_circle(part.partition("\nJava stack information")[0]) for part in deadlocks]
    texts = _HEADER.split(f"\n\n{listing}")
    threads = [
        _thread(before.rpartition('\n\n"')[2], bool(daemon), task, after.partition("\n\n")[0])
        for before, daemon, task, after in zip(*(texts[at::3] for at in range(4)), strict=False)
    ]
    waiting: defaultdict[tuple[str, str | None], list[int]] = defaultdict(list)
    for at, it in enumerate(threads):
        if it.awaits:
            waiting[it.name, it.awaits].append(at)
            waiting[it.name, None].append(at)
    # A collection between the two parts of a dump moves the locks, and then a name must do.
    caught = {
        (name, lock if (name, lock) in waiting else None): number
        for number, circle in enumerate(circles, 1)
        for name, lock in circle
    }
    numbers = {at: number for key, number in caught.items() for at in waiting[key]}
    return tuple(replace(it, deadlock=numbers.get(at)) for at, it in enumerate(threads))


def _thread(name: str, daemon: bool, task: str | None, body: str) -> JavaThread:
    state, awaited = _STATE.search(body), _AWAITED.search(body)
    return JavaThread(
        name=name[:MAX_NAME],
        task=int(task, 16 if task.startswith("0x") else 10) if task else None,
        state=state[1] if state else "RUNNABLE",
        frames=tuple(filter(None, map(parse_frame, body.split("\n")))),
        daemon=daemon,
        awaits=awaited[1] if awaited else None,
    )


def _circle(report: str) -> list[tuple[str, str | None]]:
    """The JVM also lists the threads through which it came upon the circle; they only wait."""
    texts = _DEADLOCK_STEP.split(report)
    *named, last = texts[::2]
    # Between two steps stand the holder of one lock, and the thread that waits for the next.
    names = [re.split(r'^=*\n"|"\n+"', it, maxsplit=1)[-1] for it in named]
    locks = [found[1] if (found := _LOCK.search(it)) else None for it in texts[1::2]]
    holder = last.rpartition('"')[0]
    first = names.index(holder) if holder in names else 0
    return [(name[:MAX_NAME], lock) for name, lock in zip(names, locks, strict=True)][first:]
