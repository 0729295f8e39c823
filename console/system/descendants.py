"""Keeping every descendant of a worker, however it detaches or renames itself.

On Linux the keeper becomes the parent of orphans, so it need only look below itself. To tell whose
an orphan is, each worker gets a number as its soft limit on file locks. The kernel does not enforce
that limit, and passes it on through `fork`, `setsid` and `env -i`. It also outlives the keeper.
"""

import asyncio
import ctypes
import os
import resource
import types
import zlib
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterator
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import cache
from itertools import count
from typing import Any, TypeVar, cast

from console.base.waiting import Tries, stopped
from console.system.spawning import Argv
from console.system.stopping import end_processes
from probes.host import processes
from probes.records import Process, ProcessId

T = TypeVar("T")

_PR_SET_CHILD_SUBREAPER, _PR_GET_CHILD_SUBREAPER, _RLIMIT_LOCKS = 36, 37, 10
# Below the tag: 24 bits for the slot, 26 for the run, and 12 for the worker.
_TAG, _SLOT_BITS, _RUN_BITS, _WORKER_BITS = 1 << 62, 0xFFFFFF << 38, 0x3FFFFFF << 12, 0xFFF
_KEEPERS_OWN = _TAG
"""The mark of what the keeper starts for itself, such as a build or the rules' ledger."""
_REAP_SECONDS, _REMEMBER_SECONDS = 0.2, 1.0
_serials = count(1)
_at_work: "set[Lineage]" = set()
_older_children: set[int] = set()
"""Those from before this process became a keeper, which have no mark."""


def mark_of(pid: int) -> int | None:
    with suppress(OSError):
        if processes.HAS_PROC and (limit := resource.prlimit(pid, _RLIMIT_LOCKS)[0]) >= _TAG:
            return limit
    return None


def is_of_slot(mark: int | None, slot: str) -> bool:
    return mark is not None and mark & _SLOT_BITS == _bits(slot, _SLOT_BITS)


def of_run(run: str) -> list[Process]:
    """What is left of a run whose keeper has gone."""
    marks = ((pid, mark_of(pid)) for pid in processes.listed())
    wanted = (pid for pid, mark in marks if mark and mark & _RUN_BITS == _bits(run, _RUN_BITS))
    return [it for pid in wanted if pid != os.getpid() and (it := processes.read_process(pid))]


class Lineage:
    """One worker and all that it starts, less what `is_exempt` and whatever is below that.

    `variables` are in this worker's environment alone. `slot` names a slot among all on a machine.
    """

    def __init__(
        self, slot: str, run: str, variables: dict[str, str], is_exempt: Callable[[int], bool]
    ) -> None:
        serial = next(_serials) & _WORKER_BITS
        self.mark = _TAG | _bits(slot, _SLOT_BITS) | _bits(run, _RUN_BITS) | serial
        self.variables = variables
        self._is_exempt = is_exempt
        self._leader: ProcessId | None = None
        self.pid: int | None = None
        self._is_ending = False
        self._remembered: set[ProcessId] = set()

    async def spawn(
        self,
        start: Callable[..., Coroutine[Any, Any, asyncio.subprocess.Process]],
        argv: Argv,
        **options: Any,
    ) -> asyncio.subprocess.Process:
        _at_work.add(self)
        try:
            child = await _under_mark(self.mark, start(argv, **options))
        except BaseException:
            self.let_go()
            raise
        self._leader, self.pid = processes.identify(child.pid), child.pid
        return child

    async def end(self, grace_seconds: float) -> dict[str, Any]:
        """End them all. The record is that of `end_processes`."""
        self._is_ending = True
        return await end_processes(self.members, grace_seconds)

    def let_go(self) -> None:
        """Once the worker itself has been waited for."""
        _at_work.discard(self)

    def members(self) -> list[Process]:
        return self._below_keeper() if _is_keeper() else self._among_all()

    def _below_keeper(self) -> list[Process]:
        found: list[Process] = []
        tried: set[int] = set()
        # A process that forks and exits during the walk leaves the keeper a new child.
        while not found and (roots := set(processes.children_of(os.getpid())) - tried):
            tried |= roots
            found = [it for root in roots if self._claims(root) for it in self._tree(root)]
        return found

    def _claims(self, pid: int) -> bool:
        mark = mark_of(pid)
        if mark == _KEEPERS_OWN or pid in _older_children:
            return False
        if mark and mark & _RUN_BITS == self.mark & _RUN_BITS:
            return mark == self.mark
        # It has reset its limits, as `su` does. If nothing else tells, the last worker takes it.
        return self._shows_its_origin(pid) or all(it is self or it._is_ending for it in _at_work)

    def _shows_its_origin(self, pid: int) -> bool:
        with suppress(OSError):
            if self.pid and self.pid in (pid, os.getsid(pid)):
                # Once the leader's pid is another's, so is the session of that number.
                return processes.identify(self.pid) in (None, self._leader)
        inherited = processes.environment(pid) or {}
        return bool(self.variables) and self.variables.items() <= inherited.items()

    def _tree(self, root: int) -> Iterator[Process]:
        waiting = [root]
        while waiting:
            process = processes.read_process(pid := waiting.pop())
            if process and not self._is_exempt(pid):
                yield process
                waiting += processes.children_of(pid)

    def _among_all(self) -> list[Process]:
        """macOS hides the environment of its own programs, so past parents count too."""
        below: dict[int, list[Process]] = {}
        waiting = []
        for process in processes.all_processes():
            below.setdefault(process.parent, []).append(process)
            known = process.id == self._leader or process.id in self._remembered
            pid = process.id.pid
            if known or mark_of(pid) == self.mark or self._shows_its_origin(pid):
                waiting.append(process)
        found: dict[ProcessId, Process] = {}
        while waiting:
            if (process := waiting.pop()).id not in found and not self._is_exempt(process.id.pid):
                found[process.id] = process
                waiting += below.get(process.id.pid, ())
        self._remembered = set(found)
        return list(found.values())


@asynccontextmanager
async def keeping_descendants() -> AsyncIterator[None]:
    """Make this process the keeper of each Lineage that begins in the block."""
    with ExitStack() as undo:
        if processes.lists_children() and not _is_keeper():
            undo.callback(resource.setrlimit, _RLIMIT_LOCKS, resource.getrlimit(_RLIMIT_LOCKS))
            _set_own_mark(_KEEPERS_OWN)
            if mark_of(os.getpid()) and _adopt_orphans(True):
                undo.callback(_adopt_orphans, False)
                _older_children.update(processes.children_of(os.getpid()))
                undo.callback(_older_children.clear)
        tending = asyncio.create_task(_tend())
        try:
            yield
        finally:
            _at_work.clear()
            await stopped(tending)


async def _tend() -> None:
    if _is_keeper():
        async for _ in Tries(every=_REAP_SECONDS):
            _reap_orphans()
    async for _ in Tries(every=_REMEMBER_SECONDS):
        for lineage in tuple(_at_work):
            lineage.members()


def _reap_orphans() -> None:
    """As init would: a script may be waiting for its daemon's pid to go."""
    awaited = {it.pid for it in _at_work} | _older_children
    with suppress(ChildProcessError):
        # None stands for a worker that is just starting, whose exit code must not be taken.
        if None in awaited or not os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            return
        for pid in set(processes.children_of(os.getpid())) - awaited:
            if mark_of(pid) != _KEEPERS_OWN:
                os.waitpid(pid, os.WNOHANG)


def _is_keeper() -> bool:
    adopts = ctypes.c_int()
    if mark_of(os.getpid()) == _KEEPERS_OWN:
        _prctl()(_PR_GET_CHILD_SUBREAPER, ctypes.byref(adopts), 0, 0, 0)
    return bool(adopts.value)


@cache
def _prctl() -> Any:
    return ctypes.CDLL(None).prctl


def _adopt_orphans(wanted: bool) -> bool:
    return bool(_prctl()(_PR_SET_CHILD_SUBREAPER, int(wanted), 0, 0, 0) == 0)


@types.coroutine
def _under_mark(mark: int, starting: Coroutine[Any, Any, T]) -> Generator[Any, None, T]:
    """Bear the mark during each step of `starting`, and no other task's, so its child inherits it.

    Setting it in the child would take a whole `fork`, which costs more than the rest of a job.
    """
    if not processes.HAS_PROC:
        return (yield from starting.__await__())
    thrown: BaseException | None = None
    while True:
        own = resource.getrlimit(_RLIMIT_LOCKS)
        _set_own_mark(mark)
        try:
            awaited = starting.throw(thrown) if thrown else starting.send(None)
        except StopIteration as end:
            return cast(T, end.value)
        finally:
            resource.setrlimit(_RLIMIT_LOCKS, own)
        try:
            thrown = yield awaited
        except BaseException as error:
            thrown = error


def _set_own_mark(mark: int) -> None:
    with suppress(ValueError, OSError):  # Under a lower hard limit, workers are sought among all.
        resource.setrlimit(_RLIMIT_LOCKS, (mark, resource.getrlimit(_RLIMIT_LOCKS)[1]))


def _bits(name: str, field: int) -> int:
    """Never zero, which the keeper's own mark has."""
    lowest = field & -field
    return (1 + zlib.crc32(name.encode()) % (field // lowest)) * lowest
