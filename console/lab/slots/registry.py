"""The processes that labdeck started. While one lives, it shows as a worker and holds its slot."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, cast, get_args

from console.base.documents import read_state, write_state
from console.base.errors import BadInput
from console.lab.pool import Pool
from console.system.stopping import group_may_exist
from probes.host import processes
from probes.records import Process, ProcessId, Record

ProcessKind = Literal[
    "supervisor",
    "maintenance",
    "terminal",
    "sql",
    "exec",
    "worker",
    "jvm",
    "rule",
    "admin",
    "executor",
]
_NAME = re.compile(r"([1-9]\d{0,8})-(\d{1,18})-([a-z]+)-(\w*)\.json")


class Registration(Record):
    version: Literal[1]
    process: ProcessId
    kind: ProcessKind
    label: str = ""
    slot: str | None = None
    lease: str | None = None
    run: str | None = None
    case: str | None = None
    leads_group: bool = False
    """Its whole process group counts, even after it has gone."""
    memory_limit: int | None = None
    keepalive_seconds: float | None = None
    """A binlog client's keepalive, which decides how long its dump lingers."""

    def live_processes(self) -> list[Process]:
        leader = processes.read_process(self.process.pid)
        if leader and leader.id != self.process:
            return []  # A pid is not reused while its group exists, so that group is gone.
        if not (self.leads_group and group_may_exist(self.process.pid)):
            return [leader] if leader else []
        return [
            process
            for process in processes.all_processes()
            if process.group == self.process.pid
            and process.id.boot == self.process.boot
            and process.id.start >= self.process.start
        ]

    def is_live(self) -> bool:
        return processes.is_alive(self.process) or bool(self.live_processes())


def register(pool: Pool, entry: Registration) -> None:
    if entry.kind not in get_args(ProcessKind):  # A plugin's. No console could read the entry.
        raise BadInput(f"a worker's kind is one of {', '.join(get_args(ProcessKind))}")
    write_state(_path(pool, entry), entry, durable=False)  # No process outlasts a power cut.


def unregister(pool: Pool, entry: Registration) -> None:
    _path(pool, entry).unlink(missing_ok=True)


@contextmanager
def registered_as(pool: Pool, entry: Registration) -> Iterator[None]:
    register(pool, entry)
    try:
        yield
    finally:
        unregister(pool, entry)


class Registry:
    """Reads each entry once, however often it is asked."""

    def __init__(self, pool: Pool) -> None:
        self._folder = _folder(pool)
        self._entries: dict[str, Registration] = {}
        self.damaged: dict[str, str] = {}
        """Why each file that cannot be read, and that names no process either, was passed over."""

    def entries(self) -> list[Registration]:
        paths = list(self._folder.iterdir()) if self._folder.is_dir() else []
        self.damaged = {}
        self._entries = {
            path.name: entry
            for path in paths
            if path.suffix == ".json"
            and (entry := self._entries.get(path.name) or self._read(path))
        }
        return list(self._entries.values())

    def _read(self, path: Path) -> Registration | None:
        try:
            return read_state(path, Registration)
        except BadInput as error:
            # Its name still says which process holds which slot.
            if (named := _NAME.fullmatch(path.name)) and named[3] in get_args(ProcessKind):
                process = ProcessId(processes.own_id().boot, int(named[1]), int(named[2]))
                kind = cast(ProcessKind, named[3])
                is_group = kind not in ("supervisor", "maintenance", "terminal")
                return Registration(1, process, kind, slot=named[4] or None, leads_group=is_group)
            self.damaged[path.name] = str(error)
            return None

    def live(self, slot: str | None = None) -> list[Registration]:
        return [e for e in self.entries() if slot in (None, e.slot) and e.is_live()]


def forget_the_dead(pool: Pool) -> None:
    for entry in Registry(pool).entries():
        if not entry.is_live():
            unregister(pool, entry)


def forget_own(pool: Pool, lease: str) -> None:
    """This process has ended the lease, so it no longer stands in the next holder's way."""
    for entry in Registry(pool).entries():
        if entry.lease == lease and entry.process == processes.own_id():
            unregister(pool, entry)


def _folder(pool: Pool) -> Path:
    return pool.state_folder / "workers"


def _path(pool: Pool, entry: Registration) -> Path:
    process = entry.process
    return _folder(pool) / f"{process.pid}-{process.start}-{entry.kind}-{entry.slot or ''}.json"
