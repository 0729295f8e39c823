"""Saving the proof that a kill would destroy."""

import asyncio
import time

from console.base.log import logged_fault
from console.base.redaction import SECRETS
from console.databases.deadlines import answered_within
from console.evidence.bundle import redacted_json
from console.evidence.causes.sightings import LastLook
from console.evidence.causes.sources import FrozenSource
from console.lab.candidates.candidate import SOURCE_ZIP
from console.lab.pool import ROLES, Role
from console.runs.case import CaseRun
from console.runs.inquest.jvms import dump_of
from console.runs.inquest.pythons import stacks_of
from console.runs.run import Run
from probes.host.jvm.finding import is_jvm
from probes.records import ProbeError, Process

LOOK_FOLDER = "before-kill"
LOOK_SECONDS = 8.0


def source_of(run: Run) -> FrozenSource:
    return FrozenSource(run.candidate.folder / SOURCE_ZIP if run.candidate else None)


async def take_last_look(case: CaseRun, why: str) -> None:
    """Does nothing for a case that has had one, or whose workers have all ended."""
    if case.last_look or not (processes := case.live_processes()):
        return
    look = case.last_look = LastLook(time.time_ns(), why)
    try:
        await _look(case, processes, look)
    except Exception as error:  # Nothing may keep the kill from happening.
        case.run.log(f"{case.name}: the look before its kill failed: {logged_fault(error)}")


async def _look(case: CaseRun, processes: list[Process], look: LastLook) -> None:
    roles = ROLES if case.outcome.slot and case.observe != "outside" else ()
    dumps, stacks, _ = await asyncio.gather(
        asyncio.gather(*(dump_of(it.id, LOOK_SECONDS) for it in processes if is_jvm(it.id.pid))),
        stacks_of(case, processes),
        asyncio.gather(*(_look_at_server(case, role, look) for role in roles)),
    )
    sessions, source = [it for each in look.servers for it in each.sessions], source_of(case.run)
    for dump in dumps:
        look.jvms.append(dump.threads(sessions, source))
        text = dump.text or f"There is no thread dump: {dump.no_dump}.\n"
        look.files[f"threads-{dump.pid}.txt"] = text.encode()
    look.pythons += stacks.values()
    look.files |= {f"threads-{pid}.txt": text.encode() for pid, text in stacks.items() if text}


async def _look_at_server(case: CaseRun, role: Role, look: LastLook) -> None:
    try:
        async with answered_within(LOOK_SECONDS):
            check = await case.observer.check_server(role)
            if not (check.reading and check.identified):
                raise ProbeError(check.reason)
            look.servers.append(check.reading)
            look.files[f"{role}-sessions.json"] = redacted_json({"version": 1, role: check.reading})
            rows = await case.observer.select(role, "SHOW ENGINE INNODB STATUS")
            status = b"".join(row[-1] for row in rows).decode(errors="backslashreplace")
    except ProbeError as error:
        status = f"The server could not be read: {error}.\n"
    look.files[f"{role}-innodb-status.txt"] = SECRETS.text(status).encode()
