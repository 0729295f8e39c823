"""Noticing that a slot's server died during a run, even if it is back before anyone connects."""

import asyncio
import time
from contextlib import suppress
from typing import NamedTuple

from console.base.text import format_moment
from console.lab.history import events_since
from console.lab.pool import ROLES, Role, Slot
from console.lab.slots.server_lookup import server_process
from console.runs.run import Run
from probes.host.processes import is_alive

_LOOK_SECONDS = 0.5
_MAX_FINDINGS = 20


class _End(NamedTuple):
    at_ns: int
    finding: str


async def note_crashes(run: Run, over: asyncio.Event) -> None:
    """It reads only the process table, so a job that must be alone on its slot is."""
    await asyncio.gather(*(_note_crashes_on(run, slot, over) for slot in run.slots))


async def _note_crashes_on(run: Run, slot: Slot, over: asyncio.Event) -> None:
    servers = {role: server_process(slot.instance(role)) for role in ROLES}
    ends: list[_End] = []
    ended: set[Role] = set()
    while not over.is_set():
        with suppress(TimeoutError):
            await asyncio.wait_for(over.wait(), _LOOK_SECONDS)
        for role, process in servers.items():
            if process and not is_alive(process):
                if process not in run.ended_on_purpose:
                    ends.append(_end_of(run, slot, role))
                ended.add(role)
            if role in ended:
                servers[role] = server_process(slot.instance(role))
                ended -= {role} if servers[role] else set()
    for end in (await _unasked(run, slot, ends) if ends else [])[:_MAX_FINDINGS]:
        run.note(end.finding)


def _end_of(run: Run, slot: Slot, role: Role) -> _End:
    now_ns, name = time.time_ns(), slot.server_name(role)
    run.log(f"the process of {name} has ended")
    begun = (it.name for it in reversed(run.record.cases) if it.slot == slot.id and it.started_ns)
    during = f", during {case}" if (case := next(begun, None)) else ""
    when = f"{format_moment(now_ns)} {time.strftime('%Z')}"
    return _End(now_ns, f"{name} crashed, or was ended outside labdeck, at {when}{during}")


async def _unasked(run: Run, slot: Slot, ends: list[_End]) -> list[_End]:
    """Each stop in the history accounts for the end that is nearest to it."""
    for event in reversed(await events_since(run.lab, run.record.status.started_ns, slot.id)):
        if ends and event.kind in ("server stopped", "server killed"):
            ends.remove(min((abs(end.at_ns - event.at_ns), end) for end in ends)[1])
    return ends
