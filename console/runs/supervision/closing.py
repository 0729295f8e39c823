"""How a run ends, whoever ends it: workers gone, cases published, slots released, bundle closed."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from console.base.documents import read_json
from console.base.errors import Refused, is_disk_full
from console.base.files import remove_drafts
from console.evidence import bundle, fingerprints
from console.evidence.verdict import Judgement
from console.lab import history
from console.lab.leases import store
from console.lab.leases.settling import drain
from console.lab.leases.store import Lease, same_lease
from console.lab.slots.registry import forget_the_dead
from console.lab.slots.vacancy import check_slot
from console.lab.slots.visits import VISITS_NAME
from console.runs.case import CaseRun
from console.runs.inquest.asking import publish_dumps
from console.runs.run import Run
from console.runs.suite import Suite
from console.runs.summary import open_marker
from console.runs.supervision.loop import describe_failure, publish, quarantine
from console.runs.supervision.slot_contents import read_at_end, record_requests
from console.runs.supervision.stop_requests import stop_requests
from console.watch.recording.writer import RECORDING_NAME

# Each case has had its own wait. A slot that is busy after this one is left draining.
_RELEASE_WAIT_SECONDS = 8.0


async def wind_down(run: Run, suite: Suite[Any], cases: Sequence[CaseRun]) -> None:
    """The part that still needs the slots. It writes nothing until the workers are gone."""
    unfinished = [case for case in cases if not case.outcome.published]
    for case in unfinished:
        if case.outcome.finished_ns is None:
            case.outcome.interrupted = case.outcome.started_ns is not None
            if not case.outcome.interrupted:
                case.outcome.error = "not run, because the run ended first"
    await asyncio.gather(*(_look_at(case) for case in unfinished if case.outcome.interrupted))
    all_gone = await asyncio.gather(*(case.stop_workers() for case in unfinished))
    for case, gone in zip(unfinished, all_gone, strict=True):
        if not gone:
            quarantine(case)
    run.output.close()
    with _as_gap(run, "cleaning up"):
        await suite.clean_up(run)
    for case in unfinished:
        with _as_gap(run, f"publishing {case.name} from {case.staging}"):
            await publish(suite, case)


async def _look_at(case: CaseRun) -> None:
    seconds = (time.time_ns() - (case.outcome.started_ns or 0)) / 1e9
    await case.look_before_kill(f"Stopped after {seconds:.0f} s")


async def close(run: Run, suite: Suite[Any]) -> None:
    """Release the slots and close the bundle. Safe to repeat after a kill at any point."""
    assert run.ending is not None
    record = run.record
    run.phase("releasing its slots" if run.leases else "closing its bundle")
    await asyncio.gather(*(observer.close() for observer in run.observers.values()))
    with _as_gap(run, "reading the slots at the end"):
        await read_at_end(run)
        await record_requests(run)
    await asyncio.gather(*(_let_go(run, slot) for slot in record.leases))
    forget_the_dead(run.lab.pool)
    run.save()
    with _as_gap(run, "saving its thread dumps"):
        publish_dumps(run)
    with _as_gap(run, "writing the suite's summary"):
        await suite.end(run)
    if run.live_log.lost:
        run.note(f"{bundle.LOG_NAME} lacks some lines: {run.live_log.lost}")
    for request in stop_requests(run.private):
        run.note(request)
    for name, source in {
        VISITS_NAME: run.private / VISITS_NAME,
        RECORDING_NAME: run.private / RECORDING_NAME,
        bundle.LOG_NAME: run.live_log.path,
    }.items():
        if source.exists():
            run.publish_copy(name, source)
    outcome = bundle.Outcome(
        run.ending,
        time.time_ns(),
        record.status.cases,
        record.leases,
        tuple(dict.fromkeys(record.gaps)),
        tuple(dict.fromkeys(record.notes)),
    )
    manifest, judgement = await asyncio.to_thread(
        bundle.close_bundle, run.bundle, suite.judge, outcome
    )
    _mark_ended(run, manifest, judgement)


def finish_if_closed(run: Run, suite: Suite[Any]) -> bool:
    """Cover a supervisor that died between publishing the manifest and saying so."""
    if not (run.bundle / bundle.MANIFEST_NAME).exists():
        return False
    remove_drafts(run.bundle)
    manifest = read_json(run.bundle / bundle.MANIFEST_NAME, bundle.Manifest)
    _mark_ended(run, manifest, bundle.conclude(run.bundle, suite.judge, manifest.outcome))
    return True


def _mark_ended(run: Run, manifest: bundle.Manifest, judgement: Judgement) -> None:
    judged = {case.name: case for case in judgement.cases}
    for line in run.record.status.cases:
        if (case := judged.get(line.name)) and line.state != "skipped":
            state = "done" if case.verdict == "pass" else "failed"
            detail = line.detail or "; ".join(case.findings)
            # Not every judge reads test reports, and none reads a case that was cut short.
            is_told = line.cause_is_a_finding and bool(case.tests or case.story)
            run.update_case(
                line.name,
                state=state,
                detail=detail,
                cause=case.cause,
                cause_is_a_finding=is_told,
                incomplete=case.verdict == "evidence_incomplete",
            )
    outcome, status = manifest.outcome, run.record.status
    run.log(f"verdict: {manifest.verdict} ({outcome.ending})")
    summary = f"{status.suite}: {manifest.verdict}; bundle {run.bundle}"
    history.record(
        run.lab,
        "run ended",
        summary,
        run=run.id,
        owner=status.owner,
        suite=status.suite,
        verdict=manifest.verdict,
    )
    run.record.verdict, run.record.findings = manifest.verdict, manifest.findings
    run.record.status = replace(
        status,
        state="ended",
        verdict=manifest.verdict,
        finished_ns=outcome.finished_ns,
        phase=outcome.ending,
    )
    run.save()
    open_marker(run.lab.pool, run.id).unlink(missing_ok=True)


@contextmanager
def _as_gap(run: Run, doing: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_disk_full(error):
            raise  # Closed now, the bundle would lack this for good. `stop` closes it later.
        run.gap(f"{doing} failed: {describe_failure(run, error)}")


async def _let_go(run: Run, slot: str) -> None:
    use = run.record.leases[slot]
    if slot in run.leases:
        try:
            use = await _after_release(run, run.leases[slot], use)
        except Refused as refusal:
            run.gap(str(refusal))
    note = store.read_note(run.lab.pool, use.lease)
    if note and note.ended:
        seen_ns, was_idle = note.ended.observed_ns, "down" not in note.ended.servers.values()
        use = replace(
            use, status="released", released_ns=seen_ns, idle_ns=seen_ns if was_idle else None
        )
        if not was_idle:
            run.gap(f"slot {slot} had a server down after the run")
    run.record.leases[slot] = use


async def _after_release(run: Run, lease: Lease, use: bundle.LeaseUse) -> bundle.LeaseUse:
    lab = run.lab
    lease = same_lease(lab.pool, lease)
    if lease.note.quarantine:
        return replace(use, status="quarantined")
    if lease.note.run == run.id or lease.note.released:
        is_noted = (run.bundle / fingerprints.file_name(lease.slot, "end")).exists()
        settlement = await drain(lab, lease, _RELEASE_WAIT_SECONDS, is_noted=is_noted)
        if settlement.ended:
            return use
        use, obstacles = replace(use, status="draining"), settlement.obstacles
    else:
        checked = await check_slot(lab, lab.pool.slot(lease.slot))
        if checked.idle:
            return replace(use, idle_ns=checked.pair.observed_ns)
        obstacles = tuple(map(str, checked.obstacles))
    run.gap(f"slot {lease.slot} was not seen idle after the run: {'; '.join(obstacles)}")
    return use
