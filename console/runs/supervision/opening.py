"""How a run begins: its cases are dealt to its slots, and its record and bundle are made."""

import os
import platform
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from console import VERSION
from console.base.documents import read_json
from console.base.errors import BadInput
from console.base.files import is_sibling, private_folder
from console.base.redaction import SECRETS
from console.batch.bundles import HEADER_NAME
from console.evidence.bundle import Header, LeaseUse
from console.lab import history
from console.lab.context import Lab
from console.lab.leases.store import Lease
from console.lab.slots.idle import PairCheck
from console.runs.options import is_private
from console.runs.plan import Plan, PlannedCase
from console.runs.records import CaseOutcome, RunRecord
from console.runs.run import Run
from console.runs.summary import Order, open_marker
from console.watch.snapshot import CaseStatus, RunStatus
from probes.host.processes import own_id


def check_new_bundle(folder: Path) -> None:
    if os.path.lexists(folder):
        raise BadInput(f"{folder}: evidence is never overwritten; name a new output folder")


def open_run(
    lab: Lab, order: Order, plan: Plan, leases: Sequence[Lease], checks: Sequence[PairCheck]
) -> Run:
    slots, now_ns = tuple(lease.slot for lease in leases), time.time_ns()
    cases = _dealt(plan.cases, slots)
    lines = _lines(plan.cases, cases)
    status = RunStatus(
        order.run,
        order.suite,
        lab.owner,
        "running",
        str(order.bundle),
        now_ns,
        slots=slots,
        cases=lines,
        name=SECRETS.text(order.name or plan.name),
    )
    uses = {
        lease.slot: LeaseUse(
            lease.id,
            "acquired" if lease.note.run == order.run else "borrowed",
            lease.file.created_ns,
        )
        for lease in leases
    }
    record = RunRecord(1, own_id(), status, order.options, plan, cases, uses, fresh=order.fresh)
    run = Run(lab, record, leases)
    marker = open_marker(lab.pool, run.id)
    order.bundle.mkdir(parents=True)
    try:
        private_folder(marker.parent)
        marker.touch()
        run.save()  # Before anything is in the bundle, so that `stop` can close whatever is.
    except OSError:
        marker.unlink(missing_ok=True)
        order.bundle.rmdir()
        raise
    _publish_header(run, checks)
    where = f" on {', '.join(slots)}" if slots else ""
    history.record(lab, "run started", f"{order.suite}{where}", run=run.id, owner=lab.owner)
    return run


def add_cases(run: Run, planned: Sequence[PlannedCase]) -> list[CaseOutcome]:
    record, status = run.record, run.record.status
    cases = _dealt(planned, list(run.leases))
    record.plan = msgspec.structs.replace(record.plan, cases=(*record.plan.cases, *planned))
    record.status = msgspec.structs.replace(status, cases=status.cases + _lines(planned, cases))
    record.cases += cases
    run.index_cases()
    run.save()
    return cases


def _lines(planned: Sequence[PlannedCase], cases: Sequence[CaseOutcome]) -> tuple[CaseStatus, ...]:
    return tuple(
        CaseStatus(name, "waiting", case.slot, cell=each.cell)
        for each, case in zip(planned, cases, strict=True)
        for name in each.steps or (each.name,)
    )


def reopen_run(lab: Lab, record: RunRecord, leases: Sequence[Lease]) -> Run:
    """Take up a run whose supervisor is gone. Its folder may have been removed or reused since."""
    status = record.status
    if _is_anothers(Path(status.bundle), status.id):
        record.status = msgspec.structs.replace(status, bundle=f"{status.bundle}-{status.id}")
    run = Run(lab, record, leases)
    run.ending = "crashed"
    run.bundle.mkdir(parents=True, exist_ok=True)
    _publish_header(run, ())
    return run


def _is_anothers(folder: Path, run: str) -> bool:
    try:
        return read_json(folder / HEADER_NAME, Header).run != run
    except BadInput:
        if folder.is_dir():
            return not all(map(is_sibling, folder.iterdir()))
        return os.path.lexists(folder)


def _publish_header(run: Run, checks: Sequence[PairCheck]) -> None:
    status, environment = run.record.status, _environment(checks)
    options = {name: it for name, it in run.record.options.items() if not is_private(name)}
    header = Header(
        1, run.id, status.suite, status.owner, status.started_ns, options, environment, status.name
    )
    run.publish(HEADER_NAME, header)


def _dealt(planned: Sequence[PlannedCase], slots: Sequence[str]) -> list[CaseOutcome]:
    outcomes = []
    for number, case in enumerate(planned):
        slot = slots[(number if case.lane is None else case.lane) % len(slots)] if slots else None
        outcomes.append(CaseOutcome(case.name, slot, case.folder.format(name=case.name, slot=slot)))
    return outcomes


def _environment(checks: Sequence[PairCheck]) -> dict[str, str]:
    servers = {
        f"{check.slot}/{server.role}": server.reading.identity.version
        for check in checks
        for server in check.servers
        if server.reading
    }
    system = f"{platform.system()} {platform.machine()}"
    return {"labdeck": VERSION, "python": platform.python_version(), "system": system, **servers}
