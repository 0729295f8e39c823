"""The process that owns a run. It has a session of its own, so the run outlives the terminal."""

import asyncio
import signal
from collections.abc import Callable, Coroutine, Mapping
from contextlib import AsyncExitStack, suppress
from itertools import cycle
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from console.base.errors import Interrupted, Refused
from console.base.hashing import own_code_sha256
from console.base.waiting import Tries, stopped
from console.evidence.bundle import CANDIDATE_FOLDER
from console.lab.candidates.candidate import SOURCE_ZIP, Candidate, check_candidate, load_candidate
from console.lab.context import Lab
from console.lab.leases.store import postpone_expiry
from console.lab.servers.resetting import Reset
from console.runs.case import CaseRun
from console.runs.run import Run
from console.runs.suite import Suite
from console.runs.summary import Order
from console.runs.supervision.closing import close, wind_down
from console.runs.supervision.crashes import note_crashes
from console.runs.supervision.last_words import last_words
from console.runs.supervision.loop import describe_failure, run_lane
from console.runs.supervision.opening import add_cases, check_new_bundle, open_run
from console.runs.supervision.slot_contents import read_at_start, reset_slots
from console.runs.supervision.slots import SlotTaker
from console.system.descendants import keeping_descendants
from console.watch.diagnosis.rules import TRENDS
from console.watch.recording.writer import RECORDING_NAME, Recorder
from console.watch.sampler import Sampler
from console.watch.snapshot import Snapshot

_KEEP_AHEAD_SECONDS = 30.0
_TICK_SECONDS = 0.25
_SAMPLE_WAIT_SECONDS = 2.0


async def supervise_run(
    lab: Lab, order: Order, suite: Suite[Any], sampler_of: Callable[[Run], Sampler]
) -> None:
    """Raises only while nothing has started. From then on, trouble goes into the bundle."""
    stop_asked = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop_asked.set)
    check_new_bundle(order.bundle)
    own_code_sha256()  # Now, while the files are still those that were loaded.
    plan = await suite.plan(lab)
    candidate = await _checked_candidate(plan.candidate) if plan.candidate else None
    async with keeping_descendants(), AsyncExitStack() as held:
        taker = SlotTaker(lab, order, plan, held)
        try:
            taking = taker.take(order.slots, order.token_file, order.wait_seconds)
            if await _is_stopped(taking, stop_asked):
                raise Interrupted("interrupted before the run began; it holds no slot")
            # Before the run begins, so that it does not take the restart for a crash.
            resets = await reset_slots(lab, taker.leases, order.run) if order.fresh else {}
            run = open_run(lab, order, plan, taker.leases, taker.checks)
        except BaseException:
            await taker.give_up()
            raise
        held.enter_context(last_words(run.private))
        lab.on_progress = lambda progress: run.phase(progress.text)
        cases = [CaseRun(run, outcome) for outcome in run.record.cases]
        over = asyncio.Event()
        recording = asyncio.create_task(_record(run, sampler_of, over))
        crashes = asyncio.create_task(note_crashes(run, over))
        housekeeping = asyncio.create_task(_keep_house(run))
        await _until_done_or_stopped(run, _work(run, suite, cases, candidate, resets), stop_asked)
        await wind_down(run, suite, cases)
        over.set()
        housekeeping.cancel()
        await asyncio.wait([recording, crashes, housekeeping])
        lab.on_progress = None
        await close(run, suite)


async def _is_stopped(work: Coroutine[Any, Any, None], stop_asked: asyncio.Event) -> bool:
    """Do the work, unless a stop comes first. Raises what the work raises."""
    task, stopper = asyncio.create_task(work), asyncio.create_task(stop_asked.wait())
    await asyncio.wait([task, stopper], return_when=asyncio.FIRST_COMPLETED)
    await stopped(task, stopper)
    if not task.cancelled():
        task.result()
    return task.cancelled()


async def _until_done_or_stopped(
    run: Run, work: Coroutine[Any, Any, None], stop_asked: asyncio.Event
) -> None:
    try:
        run.ending = "stopped" if await _is_stopped(work, stop_asked) else "finished"
        if run.ending == "stopped":
            run.gap("the run was stopped before its end")
    except Exception as error:
        run.ending = "error"
        cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
        run.gap(f"the run broke off: {describe_failure(run, cause)}")


async def _work(
    run: Run,
    suite: Suite[Any],
    cases: list[CaseRun],
    candidate: Candidate | None,
    resets: Mapping[str, Reset],
) -> None:
    await read_at_start(run, resets)
    if candidate is None and (built := await suite.build_candidate(run.lab)):
        candidate = await _checked_candidate(built)
    if candidate:
        run.candidate, run.record.candidate = candidate, candidate.path
        run.publish_copy(f"{CANDIDATE_FOLDER}/candidate.json", candidate.path)
        run.publish_copy(f"{CANDIDATE_FOLDER}/{SOURCE_ZIP}", candidate.folder / SOURCE_ZIP)
    await suite.begin(run)
    run.phase("running its cases")
    waiting = list(cases)
    while waiting:
        async with asyncio.TaskGroup() as lanes:
            for slot in dict.fromkeys(case.outcome.slot for case in waiting):
                lane = [it for it in waiting if it.outcome.slot == slot]
                lanes.create_task(run_lane(suite, lane))
        more = suite.more_cases(run)
        waiting = [CaseRun(run, outcome) for outcome in add_cases(run, more)] if more else []
        cases += waiting


async def _checked_candidate(path: Path) -> Candidate:
    candidate = load_candidate(path)
    await asyncio.to_thread(check_candidate, candidate)
    return candidate


async def _record(run: Run, sampler_of: Callable[[Run], Sampler], over: asyncio.Event) -> None:
    """The last snapshot is taken after `over` is set, so a recording shows how the run ended."""
    try:
        with Recorder(run.private / RECORDING_NAME) as recorder:
            async with sampler_of(run) as sampler:
                is_last = False
                while not is_last:  # Even once the recording is cut: consoles take these looks.
                    is_last = over.is_set()
                    snapshot = _about(run, await sampler.sample(_SAMPLE_WAIT_SECONDS))
                    recorder.add(snapshot)
                    run.sightings.add(snapshot)
                    run.update(trends=tuple(it for it in snapshot.diagnoses if it.kind in TRENDS))
                    with suppress(TimeoutError):
                        await asyncio.wait_for(over.wait(), sampler.interval_seconds)
        if recorder.cut:
            run.note(f"the recording was cut short: {recorder.cut}")
    except Exception as error:
        run.note(f"the recording was cut short: {describe_failure(run, error)}")


def _about(run: Run, snapshot: Snapshot) -> Snapshot:
    """A bundle gets passed around, so other people's work stays out of it."""
    workers = tuple(it for it in snapshot.workers if it.run == run.id or it.slot in run.leases)
    diagnoses = tuple(it for it in snapshot.diagnoses if it.run == run.id or it.slot in run.leases)
    return replace(snapshot, workers=workers, runs=(run.record.status,), diagnoses=diagnoses)


async def _keep_house(run: Run) -> None:
    leases_turn = cycle((True, False, False, False))
    async for _ in Tries(every=_TICK_SECONDS):
        with suppress(OSError):  # A full disk fails the run's own writes, which report it.
            run.live_log.catch_up()
            for lease in run.leases.values() if next(leases_turn) else ():
                with suppress(Refused):  # A borrowed lease must not expire under the run.
                    postpone_expiry(run.lab.pool, lease, _KEEP_AHEAD_SECONDS)
