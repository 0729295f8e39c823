"""Stopping a run from outside its supervisor."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from console.base.errors import BadInput, Refused, Unknown
from console.base.files import remove_drafts
from console.base.locks import locked
from console.evidence.bundle import CANDIDATE_FOLDER
from console.evidence.room import Room
from console.lab.candidates.candidate import load_candidate
from console.lab.context import Lab
from console.lab.leases.holding import using
from console.lab.leases.store import Lease, read_lease
from console.lab.slots.registry import Registry
from console.lab.slots.server_lookup import is_server
from console.runs.case import CaseRun
from console.runs.inquest.asking import keep_dumps
from console.runs.inquest.jvms import dump_of
from console.runs.inquest.last_look import LOOK_SECONDS
from console.runs.journal import read_record
from console.runs.records import RunRecord
from console.runs.suite import Suite
from console.runs.summary import (
    RunResult,
    find_run,
    open_marker,
    result_of,
    run_folder,
)
from console.runs.supervision.closing import close, finish_if_closed, wind_down
from console.runs.supervision.loop import quarantine
from console.runs.supervision.opening import reopen_run
from console.runs.supervision.stop_requests import ask_to_stop
from console.runs.worker import RUN_VARIABLE, marked_with
from console.system import descendants
from console.system.stopping import end_process, end_processes
from probes.host import processes
from probes.host.jvm.finding import is_jvm
from probes.records import Process, ProcessId

STOP_WAIT_SECONDS = 120.0
SuiteMaker = Callable[[str, dict[str, Any]], Suite[Any]]


async def stop(lab: Lab, typed: str, make_suite: SuiteMaker, reason: str = "") -> RunResult:
    """Ask the supervisor to end the run. If it is gone or hangs, do its closing here."""
    summary = find_run(lab.pool, typed)
    run = summary.status.id
    if summary.status.state != "ended":
        ask_to_stop(lab, summary.status, reason)
        lab.progress(f"stopping run {run}")
        supervisor = summary.supervisor
        if not await _ends_when_asked(lab, run, supervisor):
            await end_process(supervisor, crash=True, seconds=STOP_WAIT_SECONDS)
        jvms = {it.id for it in _orphans(lab, run) if is_jvm(it.id.pid)}
        dumps = await asyncio.gather(*(dump_of(it, LOOK_SECONDS) for it in jvms))
        # Before any write or any code of the suite's: a worker may be what is filling the disk.
        cleanup = await end_processes(lambda: _orphans(lab, run))
        if processes.is_alive(supervisor):
            raise Unknown(f"the supervisor of run {run}, process {supervisor.pid}, does not die")
        with suppress(OSError):
            keep_dumps(run_folder(lab.pool, run), dumps, ", before it was killed")
        with locked(run_folder(lab.pool, run) / "closing.lock"):
            record = read_record(run_folder(lab.pool, run))
            if record and record.status.state != "ended":
                suite = make_suite(record.status.suite, record.options)
                await _close_orphan(lab, record, suite, cleanup)
    open_marker(lab.pool, run).unlink(missing_ok=True)
    return result_of(find_run(lab.pool, run))


async def _ends_when_asked(lab: Lab, run: str, supervisor: ProcessId) -> bool:
    """One that is still publishing cases is slow, and not hung."""
    serial = find_run(lab.pool, run).serial
    while not await end_process(supervisor, crash=False, seconds=STOP_WAIT_SECONDS):
        if serial == (serial := find_run(lab.pool, run).serial):
            return False
    return True


async def _close_orphan(
    lab: Lab, record: RunRecord, suite: Suite[Any], cleanup: dict[str, Any]
) -> None:
    with ExitStack() as held:
        run = reopen_run(lab, record, _still_held(lab, record, held))
        if finish_if_closed(run, suite):
            return
        for folder in {(run.bundle / case.folder).parent for case in record.cases}:
            remove_drafts(folder)
        run.gap("the run's supervisor died, so nobody saw how its workers ended")
        if last_words := find_run(lab.pool, run.id).last_words:
            run.note(last_words)
        await run.output.wait_for_last_lines()
        with suppress(BadInput):  # The supervisor may have died before it had a candidate.
            run.candidate = load_candidate(run.bundle / CANDIDATE_FOLDER)
        with suppress(BadInput):  # Past the limits already, which closing will say.
            run.room = Room.left_in(run.bundle)
        cases = [CaseRun(run, outcome) for outcome in record.cases]
        for case in cases:
            for worker in case.outcome.workers:
                worker.cleanup = worker.cleanup or {"group": worker.pid, **cleanup}
            if case.outcome.workers and not (case.outcome.published or cleanup["confirmed_exited"]):
                quarantine(case)
        await wind_down(run, suite, cases)
        await close(run, suite)


def _still_held(lab: Lab, record: RunRecord, held: ExitStack) -> list[Lease]:
    """The run's leases that nobody has settled, taken over or begun another run on."""
    leases = []
    for slot, use in record.leases.items():
        lease = read_lease(lab.pool, slot)
        with suppress(Refused):
            if lease and lease.id == use.lease:
                held.enter_context(
                    using(lab, lease, "supervisor", run=record.status.id, alone=True)
                )
                leases.append(lease)
    return leases


def _orphans(lab: Lab, run: str) -> list[Process]:
    """A group counts only while its leader proves whose it is. Their marks find the rest."""
    entries = (entry for entry in Registry(lab.pool).entries() if entry.run == run)
    grouped = [
        process
        for entry in entries
        if entry.kind != "supervisor" and processes.is_alive(entry.process)
        for process in entry.live_processes()
    ]
    marked = [it for it in descendants.of_run(run) if not is_server(it.id.pid)]
    return grouped + marked + marked_with(RUN_VARIABLE, run)
