"""Process trees as workers: their kind, use of CPU and memory, and heap limit."""

import re
import time
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from console.lab.slots.registry import Registration
from console.watch.attribution.heaps import HeapMeter
from console.watch.snapshot import Jvm, Worker
from probes.host.processes import ProcessTrees, command_line
from probes.records import Process, ProcessId, Record

_HEAP_OPTION = re.compile(r"(?:-Xmx|-XX:MaxHeapSize=)(\d{1,18})([kmgt]?)", re.IGNORECASE)
_JAVA_CLASS = re.compile(r"(?:[a-z_]\w*\.)*([A-Z]\w*)|(?:.*/)?([^/:]+\.(?:jar|java))")


class Program(Record):
    kind: str
    label: str
    heap_limit: int | None


def program_of(words: Sequence[str]) -> Program:
    """Names only: the rest of a command line may hold a password."""
    name = Path(words[0].partition(" ")[0]).name if words else "process"
    if name != "java":
        return Program("python" if name.startswith("python") else name, name, None)
    heaps = [found for word in words if (found := _HEAP_OPTION.fullmatch(word))]
    heap = int(heaps[-1][1]) << 10 * " kmgt".index(heaps[-1][2].lower() or " ") if heaps else None
    mains = (
        _JAVA_CLASS.fullmatch(word)
        for before, word in pairwise(words)
        if before not in ("-cp", "-classpath", "--class-path") and not word.startswith("-")
    )
    return Program("jvm", next((main[1] or main[2] for main in mains if main), name), heap)


class WorkerMeter:
    """Measures registered processes, and any other that holds a session."""

    def __init__(self) -> None:
        self._trees = ProcessTrees()
        self._heaps = HeapMeter()
        self._cpu_seconds: dict[ProcessId, float] = {}
        self._programs: dict[ProcessId, Program] = {}
        self._measured_at = 0.0

    def measure(
        self, registered: Iterable[Registration], clients: Collection[int]
    ) -> dict[int, Worker]:
        """The worker that each pid belongs to."""
        entries = {entry.process.pid: entry for entry in registered}
        trees = self._trees.read(entries, or_else=clients)
        now = time.monotonic()
        workers: dict[int, Worker] = {}
        for root, tree in trees.items():
            if tree:
                worker = self._worker(root, tree, entries.get(root), now - self._measured_at)
                workers |= {process.id.pid: worker for process in tree}
        self._cpu_seconds = {it.id: it.cpu_seconds for tree in trees.values() for it in tree}
        self._programs = {key: it for key, it in self._programs.items() if key in self._cpu_seconds}
        self._heaps.keep_only(self._cpu_seconds)
        self._measured_at = now
        return workers

    def _worker(
        self, root: int, tree: list[Process], entry: Registration | None, elapsed: float
    ) -> Worker:
        tree.sort(key=lambda process: process.id.pid != root)
        programs = [self._program(process) for process in tree]
        # A JVM behind a wrapper script or a build tool is still what the worker is.
        jvms = [pair for pair in zip(tree, programs, strict=True) if pair[1].kind == "jvm"]
        if entry and entry.kind == "supervisor":  # Its JVM is a worker that has yet to register.
            jvms.clear()
        jvms.sort(key=lambda pair: -pair[0].id.start)
        program = jvms[0][1] if jvms else programs[0]
        heaps = [self._heaps.read(process.id) for process, _ in jvms]
        newest, older = heaps[0] if heaps else None, heaps[1:]
        earlier = self._cpu_seconds
        used = [it.cpu_seconds - earlier[it.id] for it in tree if it.id in earlier]
        entry = entry or Registration(1, tree[0].id, "worker")
        is_plain = entry.kind in ("worker", "exec")
        return Worker(
            pid=root,
            kind=program.kind if is_plain else entry.kind,
            rss=sum(process.rss for process in tree),
            start=entry.process.start,
            label=entry.label or program.label,
            cpu=round(sum(used) / elapsed, 2) if used else None,
            threads=sum(process.threads for process in tree),
            memory_limit=entry.memory_limit or program.heap_limit,
            slot=entry.slot,
            lease=entry.lease,
            run=entry.run,
            case=entry.case,
            jvm=newest if isinstance(newest, Jvm) else None,
            older_jvms=tuple(it for it in older if isinstance(it, Jvm)),
            jvm_unknown=newest if isinstance(newest, str) else None,
        )

    def _program(self, process: Process) -> Program:
        # Settled only once it has run a while: until then a wrapper may yet exec something else.
        if process.id in self._programs:
            return self._programs[process.id]
        program = program_of(command_line(process.id.pid))
        if process.cpu_seconds >= 0.1:
            self._programs[process.id] = program
        return program
