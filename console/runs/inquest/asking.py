"""A thread dump that someone asks for, and how an open run's bundle comes to record it."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from console.base import files
from console.base.errors import BadInput, Refused, Unknown
from console.base.text import format_moment, safe_text
from console.evidence.bundle import CANDIDATE_FOLDER
from console.evidence.causes.records import ThreadsSeen
from console.evidence.causes.sources import FrozenSource
from console.lab import history
from console.lab.candidates.candidate import SOURCE_ZIP
from console.lab.context import Lab
from console.lab.leases.store import read_lease
from console.runs.inquest.jvms import Dump, dump_of
from console.runs.run import Run
from console.runs.summary import run_folder
from console.watch.attribution.batch_jvms import slot_named_by
from console.watch.snapshot import RunStatus, Snapshot, Worker
from probes.host import processes
from probes.host.jvm.finding import is_jvm
from probes.records import Process

_FOLDER = "threads"
_DUMP_SECONDS = 20.0


async def threads_of(lab: Lab, snapshot: Snapshot | None, pid: int) -> ThreadsSeen:
    """Of a JVM, or of each JVM of a worker. `snapshot` is None where there is no lab."""
    worker, members = _find(snapshot.workers if snapshot else (), pid)
    run = _holders_run(lab, snapshot, worker, pid) if snapshot else None
    if not (jvms := [it.id for it in members if is_jvm(it.id.pid)]):
        raise BadInput(
            f"process {pid} is not a JVM of this account, and has none; it was left alone"
        )
    taken_ns = time.time_ns()
    dumps = await asyncio.gather(*(dump_of(it, _DUMP_SECONDS) for it in jvms))
    of_case = f" of case {worker.case}" if worker and worker.case else ""
    if run:
        keep_dumps(run_folder(lab.pool, run.id), dumps, f"{of_case}, as {lab.owner} asked")
    if all(dump.no_dump for dump in dumps):
        raise Unknown(f"JVM {dumps[0].pid} has no thread dump: {dumps[0].no_dump}")
    if worker:
        detail = f"process {pid}{of_case}"
        history.record(lab, "threads dumped", detail, slot=worker.slot, run=worker.run)
    source = FrozenSource(Path(run.bundle, CANDIDATE_FOLDER, SOURCE_ZIP) if run else None)
    sessions = snapshot.sessions if snapshot else ()
    return ThreadsSeen(taken_ns, tuple(dump.threads(sessions, source) for dump in dumps))


def _find(workers: Iterable[Worker], pid: int) -> tuple[Worker | None, list[Process]]:
    """The worker that the process belongs to, and the processes that are meant, newest first."""
    by_pid = {worker.pid: worker for worker in workers}
    for root, tree in processes.ProcessTrees().read(by_pid, or_else=[pid]).items():
        if named := [it for it in tree if it.id.pid == pid]:
            meant = tree if root == pid else named
            return by_pid.get(root), sorted(meant, key=lambda it: -it.id.start)
    raise BadInput(f"there is no process {pid}")


def _holders_run(lab: Lab, snapshot: Snapshot, worker: Worker | None, pid: int) -> RunStatus | None:
    """Raises Refused for another's JVM, whose timing a pause could upset."""
    slot = worker.slot if worker and worker.slot else slot_named_by(pid, lab.pool.slots)
    lease = read_lease(lab.pool, slot) if slot else None
    run_id = (worker.run if worker else None) or (lease.note.run if lease else None)
    run = next((it for it in snapshot.runs if it.id == run_id), None)
    holder = run.owner if run else lease.owner if lease else lab.owner
    if holder != lab.owner:
        whose = f"in {holder}'s run {run.id}" if run else f"on {holder}'s slot {slot}"
        raise Refused(f"process {pid} is {whose}; a dump pauses it, so only its holder may ask")
    return run


def keep_dumps(private: Path, dumps: Iterable[Dump], why: str) -> None:
    """In a run's private folder. Each file's first line is the finding that it becomes."""
    now_ns = time.time_ns()
    for dump in dumps:
        name = f"{_FOLDER}/{now_ns}-{dump.pid}.txt"
        finding = f"at {format_moment(now_ns)}, JVM {dump.pid}{why}, "
        finding += f"gave no thread dump: {dump.no_dump}" if dump.no_dump else f"paused for {name}"
        with suppress(FileNotFoundError):  # The run has ended, and was pruned.
            (private / _FOLDER).mkdir(exist_ok=True)
            files.replace(private / name, f"{safe_text(finding)}\n\n{dump.text}".encode())


def publish_dumps(run: Run) -> None:
    for path in sorted((run.private / _FOLDER).glob("[0-9]*.txt")):
        with path.open(encoding="utf-8") as stream:
            run.note(stream.readline().strip())
        run.publish_copy(f"{_FOLDER}/{path.name}", path)
