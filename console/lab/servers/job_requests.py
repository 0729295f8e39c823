"""A running job may have the servers of its own slot stopped, started or purged."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import psutil

from console.base.errors import Refused
from console.lab import history
from console.lab.context import Lab
from console.lab.leases.holding import holding, using
from console.lab.leases.store import Lease, read_lease
from console.lab.pool import Slot
from console.lab.slots.registry import Registry
from probes.host.processes import identify
from probes.records import Record


class Job(Record):
    slot: Slot
    lease: Lease
    run: str
    case: str


def calling_job(lab: Lab) -> Job | None:
    """The job that this process is part of. Its variables name a slot; only descent proves it."""
    pool = lab.pool
    for slot in pool.slots:
        if slot.markers().items() <= os.environ.items() and (lease := read_lease(pool, slot.id)):
            line = {identify(it.pid) for it in (psutil.Process(), *psutil.Process().parents())}
            entries = [it for it in Registry(pool).live(slot.id) if it.lease == lease.id]
            above = [it for it in entries if it.process in line]
            if run := next((it.run for it in above if it.kind == "supervisor"), None):
                return Job(
                    slot, lease, run, next((it.case for it in entries if it.case), "(unnamed)")
                )
    return None


def slots_meant(lab: Lab, slot_id: str | None) -> tuple[Slot, ...]:
    """With no name: every slot, but for a job its own. A job never reaches another."""
    if job := calling_job(lab):
        if slot_id not in (None, job.slot.id):
            raise Refused(f"this job runs on slot {job.slot.id}, so it cannot act on {slot_id}")
        return (job.slot,)
    return lab.pool.slots if slot_id is None else (lab.pool.slot(slot_id),)


@asynccontextmanager
async def holding_servers(lab: Lab, slot: Slot, reason: str) -> AsyncIterator[Lease]:
    """Like `holding`; but a job works under its run's lease."""
    if job := calling_job(lab):
        with using(lab, job.lease, "maintenance", run=job.run):
            yield job.lease
    else:
        async with holding(lab, slot.id, reason=reason) as lease:
            yield lease


def record(lab: Lab, kind: history.EventKind, detail: str, lease: Lease) -> None:
    if job := calling_job(lab):
        history.record(lab, kind, detail, lease=lease, run=job.run, job=job.case)
    else:
        history.record(lab, kind, detail, lease=lease)
