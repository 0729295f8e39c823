"""Processes on this machine: from /proc on Linux, where that is far cheaper, else from psutil."""

import os
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from probes.records import Process, ProcessId

HAS_PROC = sys.platform == "linux"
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


def command_line(pid: int) -> list[str]:
    """Empty for a process that is gone or hidden."""
    with suppress(psutil.Error, OSError):
        return psutil.Process(pid).cmdline()
    return []


def started_at(pid: int) -> float | None:
    """By the wall clock, which can move: never use it to tell processes apart."""
    with suppress(psutil.Error, OSError):
        return psutil.Process(pid).create_time()
    return None


def own_account_processes() -> Iterator[psutil.Process]:
    """This account's other processes, for a look at their arguments or environment."""
    account, own_pid = os.geteuid(), os.getpid()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if pid != own_pid and process.uids().real == account:
                yield process


def started_with(variables: dict[str, str]) -> list[Process]:
    """Processes whose environment began with these values. Descendants inherit them."""
    found = []
    for process in own_account_processes():
        with suppress(psutil.Error, OSError):
            if variables.items() <= process.environ().items():
                found.append(read_process(process.pid))
    return [process for process in found if process]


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
