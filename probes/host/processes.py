"""Processes on this machine: from /proc on Linux, where that is far cheaper, else from psutil."""

import os
import sys
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

import psutil

from probes.records import Process, ProcessId

T = TypeVar("T")

HAS_PROC = sys.platform == "linux"
PSUTIL_FAULTS = (psutil.Error, OSError, SystemError, RuntimeError)
"""On macOS, psutil raises the last two for a process that changes while it is read."""
_SETTLING_SECONDS, _CLOCK_BOOTTIME = 2.0, 7
_TICKS = os.sysconf("SC_CLK_TCK")
_PAGE = os.sysconf("SC_PAGE_SIZE")
_PS_STATES = {"running": "R", "stopped": "T", "disk-sleep": "D", "idle": "I"}


def read_process(pid: int) -> Process | None:
    """None once it has ended, even while it waits to be reaped."""
    return _from_proc(pid) if HAS_PROC else _from_psutil(pid)


def identify(pid: int) -> ProcessId | None:
    process = read_process(pid)
    return process.id if process else None


def own_id() -> ProcessId:
    identity = identify(os.getpid())
    assert identity is not None
    return identity


def is_alive(identity: ProcessId) -> bool:
    return identify(identity.pid) == identity


def all_processes() -> list[Process]:
    return [process for pid in psutil.pids() if (process := read_process(pid))]


def listed() -> list[int]:
    return psutil.pids()


def lists_children() -> bool:
    return HAS_PROC and Path(f"/proc/self/task/{os.getpid()}/children").exists()


def children_of(pid: int) -> list[int]:
    """Only where `lists_children`. Those that wait to be reaped are among them."""
    children: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):  # noqa: PTH208 (a JVM has hundreds)
            children += map(int, (_proc_file(f"{pid}/task/{thread}/children") or b"").split())
    return children


def command_line(pid: int) -> list[str]:
    """Empty for a process that is gone or hidden."""
    for _ in range(2):  # A failure on macOS is often that of a process in the midst of an exec.
        with suppress(*PSUTIL_FAULTS):
            return psutil.Process(pid).cmdline()
    return []


def may_have_argument(pid: int, part: str, programs: Collection[str] = ()) -> bool:
    """A cheap first sieve, for a scan of every process. One of `programs` may hide its own."""
    if not HAS_PROC:
        return True
    if (words := _proc_file(f"{pid}/cmdline")) or not programs:
        return os.fsencode(part) in (words or b"")
    return os.fsdecode(_proc_file(f"{pid}/comm") or b"").strip() in programs


def environment(pid: int, if_it_has: Iterable[str] = ()) -> dict[str, str] | None:
    """As it was at the start, unless the process wrote over it. None if it cannot be read.

    One that lacks a name of `if_it_has` may be given as empty, to spare a scan its parsing.
    """
    if HAS_PROC:
        if (block := _proc_file(f"{pid}/environ")) is None:
            return None
        if not all(os.fsencode(name) in block for name in if_it_has):
            return {}
        return dict(it.partition("=")[::2] for it in os.fsdecode(block).split("\0"))
    for _ in range(2):
        with suppress(*PSUTIL_FAULTS):
            return psutil.Process(pid).environ()
    return None


def program_name(pid: int) -> str:
    with suppress(*PSUTIL_FAULTS):
        return psutil.Process(pid).name()
    return ""


def has_open(pid: int, path: Path) -> bool:
    with suppress(*PSUTIL_FAULTS):
        return any(it.path == str(path.resolve()) for it in psutil.Process(pid).open_files())
    return False


def working_folder(pid: int) -> Path | None:
    with suppress(*PSUTIL_FAULTS):
        return Path(psutil.Process(pid).cwd())
    return None


def started_at(pid: int) -> float | None:
    """By the wall clock, which can move: never use it to tell processes apart."""
    with suppress(*PSUTIL_FAULTS):
        return psutil.Process(pid).create_time()
    return None


def is_own_account(pid: int) -> bool:
    with suppress(*PSUTIL_FAULTS):
        return bool(psutil.Process(pid).uids().real == os.geteuid())
    return False


def started_with(variables: dict[str, str]) -> list[Process]:
    """Processes whose environment began with these values. Descendants inherit them."""
    wanted = variables.items()
    pids = (pid for pid in listed() if wanted <= (environment(pid, variables) or {}).items())
    own = (pid for pid in pids if pid != os.getpid() and is_own_account(pid))
    return [process for pid in own if (process := read_process(pid))]


class ProcessIndex(Generic[T]):
    """What `classify` says of this account's processes. One that has settled is read only once."""

    def __init__(self, classify: Callable[[int], T | None]) -> None:
        self._classify = classify
        self._known: dict[tuple[int, int], tuple[float, bool, T | None]] = {}

    def read(self) -> dict[int, T]:
        now, earlier, known = time.monotonic(), self._known, {}
        for key in _incarnations():
            since, is_settled, value = earlier.get(key, (now, False, None))
            if value is not None or not is_settled:  # A young one may yet exec something else.
                value = self._classify(key[0])
                value = value if value is None or is_own_account(key[0]) else None
                is_settled = now - since >= _SETTLING_SECONDS or _is_old(key[0])
            known[key] = (since, is_settled, value)
        self._known = known
        return {pid: value for (pid, _), (_, _, value) in known.items() if value is not None}


def _is_old(pid: int) -> bool:
    process = read_process(pid) if HAS_PROC else None
    if process is None:
        return False
    return time.clock_gettime(_CLOCK_BOOTTIME) - process.id.start / _TICKS >= _SETTLING_SECONDS


def _incarnations() -> list[tuple[int, int]]:
    """Each pid, with a number that changes when the pid is reused."""
    if not HAS_PROC:
        return [(it.id.pid, it.id.start) for it in all_processes()]
    with os.scandir("/proc") as entries:
        return [(int(it.name), it.inode()) for it in entries if it.name.isdecimal()]


def _proc_file(name: str) -> bytes | None:
    with suppress(OSError), open(f"/proc/{name}", "rb", buffering=0) as stream:  # noqa: PTH123
        return stream.readall()
    return None


def _from_proc(pid: int) -> Process | None:
    try:
        descriptor = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
        try:
            line = os.read(descriptor, 2048)
        finally:
            os.close(descriptor)
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return None
    # The name comes in brackets and may hold anything, brackets too.
    fields = line.rpartition(b")")[2].split()
    if not fields:
        return None
    state, threads = fields[0].decode(), int(fields[17])
    if state in "ZX" and threads <= 1:  # A zombie with threads is only its main thread's end.
        return None
    return Process(
        id=ProcessId(_boot_id(), pid, start=int(fields[19])),
        parent=int(fields[1]),
        group=int(fields[2]),
        state=state,
        cpu_seconds=(int(fields[11]) + int(fields[12])) / _TICKS,
        rss=int(fields[21]) * _PAGE,
        threads=threads,
    )


@cache
def _boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def _from_psutil(pid: int) -> Process | None:
    if pid == 0:  # macOS lists its kernel, and to getpgid and kill that number means the caller.
        return None
    try:
        process = psutil.Process(pid)
        with process.oneshot():
            status = process.status()
            if status == psutil.STATUS_ZOMBIE:
                return None
            usage = process.as_dict(["cpu_times", "memory_info", "num_threads"])
            times, memory = usage["cpu_times"], usage["memory_info"]
            # The public create_time() shifts when the clock is set, so a live process would seem
            # gone. This is the kernel's own record; macOS's is absolute, so it tells boots apart.
            started = process._proc.create_time(monotonic=True)  # type: ignore[attr-defined]
            return Process(
                id=ProcessId("", pid, start=round(started * 1e6)),
                parent=process.ppid(),
                group=os.getpgid(pid),
                state=_PS_STATES.get(status, "S"),
                cpu_seconds=times.user + times.system if times else 0.0,
                rss=memory.rss if memory else 0,
                threads=usage["num_threads"] or 0,
            )
    except (psutil.Error, ProcessLookupError, PermissionError, ValueError):
        return None


class ProcessTrees:
    """Finds descendants sample after sample, reading each other process only once."""

    def __init__(self) -> None:
        self._links: dict[int, tuple[int, int]] = {}

    def read(self, roots: Iterable[int], or_else: Collection[int] = ()) -> dict[int, list[Process]]:
        """Each root with its descendants and group members. One root stays out of another's.

        A pid of `or_else` that is in no tree is given alone: it may be the parent of anything.
        """
        trees: dict[int, list[Process]] = {root: [] for root in roots}
        pids = psutil.pids() if trees else ()
        self._links = {pid: links for pid in pids if (links := self._links.get(pid) or _links(pid))}
        for pid in self._links:
            root = self._root_of(pid, trees)
            if root is not None and (process := read_process(pid)):
                self._links[pid] = (process.parent, process.group)
                trees[root].append(process)
        placed = {process.id.pid for tree in trees.values() for process in tree}
        for pid in or_else:
            if pid not in placed and (process := read_process(pid)):
                trees[pid] = [process]
        return trees

    def _root_of(self, pid: int, roots: dict[int, list[Process]]) -> int | None:
        for _ in range(len(self._links)):  # Bounded, since reused pids can make a loop.
            if pid in roots:
                return pid
            if pid not in self._links:
                return None
            pid, group = self._links[pid]
            if group in roots and pid not in roots:
                return group
        return None


def _links(pid: int) -> tuple[int, int] | None:
    process = read_process(pid)
    return (process.parent, process.group) if process else None
