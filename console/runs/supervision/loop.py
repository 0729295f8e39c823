"""The one loop that every case of every suite goes through."""

import asyncio
import shutil
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from console.base.errors import LabError, Refused, Unknown, as_lab_error
from console.base.files import private_folder
from console.base.log import logged_fault
from console.base.redaction import SECRETS
from console.base.waiting import Tries, uninterrupted
from console.evidence.bundle import publish_case
from console.lab import history
from console.lab.leases import store
from console.lab.leases.settling import POLL_SECONDS
from console.lab.leases.store import same_lease
from console.lab.slots.vacancy import check_slot
from console.runs.case import CaseRun
from console.runs.inquest.explaining import explain
from console.runs.inquest.last_look import take_last_look
from console.runs.run import Run
from console.runs.suite import Suite
from console.runs.supervision.admission import admission_record
from probes.records import ProbeError

_ADMISSION_WAIT_SECONDS = 10.0
QUARANTINED = "slot quarantined: cleanup unconfirmed"


async def run_lane(suite: Suite[Any], cases: Sequence[CaseRun]) -> None:
    """Run one slot's cases in order, until the slot or the suite says that it cannot go on."""
    halted: str | None = None
    for case in cases:
        if halted:
            case.outcome.error = halted
        else:
            halted = await _run_case(suite, case)
        await uninterrupted(publish(suite, case))
        if not halted and not suite.goes_on_after(case):
            halted = f"not run, because {case.name} did not pass"


async def _run_case(suite: Suite[Any], case: CaseRun) -> str | None:
    """Gives the reason why the slot can take no further case, if there is one."""
    run, outcome = case.run, case.outcome
    outcome.started_ns = time.time_ns()
    run.journal.follow(outcome)
    run.log(f"{case.name} starts" + (f" on slot {outcome.slot}" if outcome.slot else ""))
    if case.lines == (case.name,):
        case.show("running")
    with _as_error_of(case):
        await _check_candidate(run)
        if outcome.slot:
            await _admit(case)
        private_folder(case.staging, durable=False)
        outcome.driven = True
        case.on_kill = take_last_look
        await suite.drive(case)
    if not await case.stop_workers():
        quarantine(case)
        return QUARANTINED
    if not outcome.driven:
        return outcome.error
    with _as_error_of(case):
        if outcome.slot and outcome.idle_after is None:
            await case.wait_idle()
        if outcome.slot and case.observer.wrong_identity:
            raise Unknown(f"while it ran, {case.observer.wrong_identity}")
        await _check_candidate(run)
    case.forget_workers()
    if outcome.idle_after is False:
        return f"slot {outcome.slot} was not seen idle after {case.name}"
    return None


@contextmanager
def _as_error_of(case: CaseRun) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        case.outcome.error = case.outcome.error or describe_failure(case.run, error)


def describe_failure(run: Run, error: Exception) -> str:
    """A suite's own bug must not cost the bundle, so it is worded too, and its trace is logged."""
    if isinstance(error, ProbeError):
        return SECRETS.text(str(error))
    if isinstance(error, LabError | OSError):
        return SECRETS.text(str(as_lab_error(error)))
    run.log("".join(traceback.format_exception(error)))
    return logged_fault(error, "labdeck or the suite")


async def _check_candidate(run: Run) -> None:
    if run.candidate:
        await run.candidate_guard.check(run.candidate)


async def _admit(case: CaseRun) -> None:
    run, slot = case.run, case.slot
    same_lease(run.lab.pool, run.leases[slot.id])
    async for _ in Tries(_ADMISSION_WAIT_SECONDS, every=POLL_SECONDS):
        checked = await check_slot(run.lab, slot, case.observer)
        case.outcome.admission = admission_record(run.lab.pool, checked.pair)
        if checked.idle:
            case.first_check = checked.pair
            case.observer.wrong_identity = None
            return
        if any(it.is_impostor for it in checked.pair.servers):
            break
    if not all(it.identified for it in checked.pair.servers):
        run.log(checked.summary)
        raise Unknown("live source/state identity admission rejected")
    raise Refused(f"slot {slot.id} is not idle: {checked.summary}")


def quarantine(case: CaseRun) -> None:
    run = case.run
    reason = f"the processes of {case.name} in run {run.id} were not confirmed gone"
    run.gap(reason)
    if lease := run.leases.get(case.outcome.slot or ""):
        with suppress(Refused), run.lab.pool.lock():
            store.quarantine(run.lab.pool, lease, reason)
            history.record(run.lab, "quarantined", reason, lease=lease, run=run.id)


async def publish(suite: Suite[Any], case: CaseRun) -> None:
    run, outcome = case.run, case.outcome
    outcome.finished_ns = outcome.finished_ns or time.time_ns()
    run.journal.follow(outcome)
    _explain(case)
    # So that whoever closes the run after a crash publishes the same.
    run.journal.save(durable=outcome.driven)
    target = run.bundle / outcome.folder
    started = (it for it in outcome.workers if it.pid or outcome.interrupted)
    withheld = await asyncio.to_thread(
        publish_case,
        target,
        case.staging,
        {it.log_name: it.raw_log for it in started if it.pid or it.raw_log.exists()},
        lambda digests: suite.case_files(case, digests),
        # A supervisor died just after publishing it, before it could say what it had withheld.
        rehearse=target.exists(),
        room=run.room,
    )
    for finding in withheld:
        run.note(finding)
    outcome.published = True
    _show_end(case)
    run.journal.save(durable=False)
    run.live_log.forget(case.name)
    if withheld:
        run.log(f"the withheld files stay private in {case.staging}")
    else:
        shutil.rmtree(case.staging, ignore_errors=True)


def _explain(case: CaseRun) -> None:
    try:
        explain(case)
    except Exception as error:  # A cause never changes a verdict, nor does a fault in finding it.
        case.run.note(f"{case.name}: its cause is unknown: {describe_failure(case.run, error)}")


def _show_end(case: CaseRun) -> None:
    outcome = case.outcome
    trouble = outcome.error or ("interrupted" if outcome.interrupted else None)
    failed = bool(trouble) or case.passed is False
    if outcome.started_ns:
        case.run.log(f"{case.name} ended" + (f": {trouble}" if trouble else ""))
    for line in map(case.run.line, case.lines):
        if line.state in ("waiting", "running", "draining"):
            state = "skipped" if line.state == "waiting" else "failed" if failed else "done"
            case.run.update_case(line.name, state=state, detail=trouble or line.detail)
