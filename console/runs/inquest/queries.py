"""All that a bundle holds of one case, for its page."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from console.base.errors import BadInput
from console.base.files import is_regular
from console.evidence.causes.records import LOG_NAMES, Cause
from console.evidence.causes.saved import cause_in
from console.evidence.contents import inside, printable
from console.evidence.tests import tests_in
from console.evidence.verdict import Test
from console.lab.actions.registry import query
from console.lab.context import Lab
from console.runs.journal import read_record
from console.runs.summary import find_run, run_folder
from console.watch.recording.opening import open_tape
from console.watch.recording.writer import RECORDING_NAME
from console.watch.snapshot import CaseStatus, Snapshot
from probes.records import Record

MAX_TESTS = 2000
MAX_POINTS = 120


class CaseEvidence(Record):
    folder: str | None = None
    """In the bundle. None until the case has ended."""
    log: str | None = None
    """In that folder."""
    cause: Cause | None = None
    tests: tuple[Test, ...] = ()


class CaseCurves(Record):
    series: dict[str, list[float | None]]
    """Any of `heap`, `survived`, `gc`, `rss`, `cpu` and `sessions`, from start to end."""
    heap_max: int | None = None


@query
async def read_case(lab: Lab, *, bundle: Path, case: CaseStatus, run: str | None) -> CaseEvidence:
    """`run` is None for a batch tool's bundle."""
    places, logs = [f"{case.name}-{case.slot}", case.name], list(LOG_NAMES)
    if (
        record := read_record(run_folder(lab.pool, find_run(lab.pool, run).status.id))
        if run
        else None
    ):
        parents = {it.name for it in record.plan.cases if case.name in (it.name, *it.steps)}
        for outcome in (it for it in record.cases if it.name in parents):
            places, logs = [outcome.folder], [it.log_name for it in reversed(outcome.workers)]
    for place in places:
        if (folder := inside(bundle, place)).is_dir():
            cause = cause_in(folder)
            logs[:0] = filter(None, [cause.log if cause else None])
            log = next((it for it in logs if is_regular(inside(folder, it))), None)
            return CaseEvidence(printable(place), log, cause, tests_in(folder)[:MAX_TESTS])
    return CaseEvidence()


@query
async def read_curves(lab: Lab, *, bundle: Path, case: CaseStatus, run: str | None) -> CaseCurves:
    """Empty where nothing was recorded."""
    source = bundle
    if run and not is_regular(bundle / RECORDING_NAME):
        source = run_folder(lab.pool, find_run(lab.pool, run).status.id)
    snapshots: list[Snapshot] = []
    with suppress(BadInput, OSError):
        tape = open_tape(source)
        first = tape.position_at(case.started_ns or 0)
        last = tape.position_at(case.finished_ns) if case.finished_ns else len(tape) - 1
        step = 1 + max(0, last - first) // MAX_POINTS
        snapshots = [tape.at(position) for position in range(first, last + 1, step)]
    series: dict[str, list[float | None]] = defaultdict(lambda: [None] * len(snapshots))
    for at, snapshot in enumerate(snapshots):
        for name, value in _figures(snapshot, case):
            series[name][at] = value
    limits = filter(None, series.pop("heap_max", ()))
    return CaseCurves(dict(series), int(max(limits, default=0)) or None)


def _figures(snapshot: Snapshot, case: CaseStatus) -> Iterator[tuple[str, float | None]]:
    workers = [it for it in snapshot.workers if it.case == case.name]
    if workers:
        yield "rss", sum(it.rss for it in workers)
        yield "sessions", sum(it.sessions for it in workers)
    if known := [it.cpu for it in workers if it.cpu is not None]:
        yield "cpu", sum(known)
    if jvm := next((it.jvm for it in workers if it.jvm), None):
        yield from {"heap": jvm.heap_used, "heap_max": jvm.heap_max}.items()
        yield from {"survived": jvm.survived, "gc": jvm.gc_share}.items()
