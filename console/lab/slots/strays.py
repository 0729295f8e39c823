"""Processes that were started for a slot and that no registration names: daemons and orphans."""

import os
from contextlib import suppress
from functools import cache

import psutil

from console.lab.pool import Slot
from console.lab.slots.server_lookup import is_server
from console.system import descendants
from probes.host import processes


def strays_of(slots: tuple[Slot, ...]) -> dict[int, str]:
    """The slot of each, by pid. The caller's parents are not in its own way."""
    found = _index(slots).read()
    with suppress(psutil.Error):
        for pid in (os.getpid(), *(it.pid for it in psutil.Process().parents())) if found else ():
            found.pop(pid, None)
    return {pid: slot for pid, slot in found.items() if processes.identify(pid)}


def unreadable_since(moment_ns: int) -> list[int]:
    """macOS can fail to give an environment. One begun under a lease may be its stray."""
    return [
        pid
        for pid in (() if processes.HAS_PROC else processes.listed())
        if processes.is_own_account(pid)
        and (processes.started_at(pid) or 0) * 1e9 >= moment_ns
        and processes.environment(pid) is None
        and processes.identify(pid)
    ]


@cache
def _index(slots: tuple[Slot, ...]) -> processes.ProcessIndex[str]:
    markers = [(slot, slot.markers().items()) for slot in slots]
    names = {name for _, wanted in markers for name, _ in wanted}

    def slot_of(pid: int) -> str | None:
        mark = descendants.mark_of(pid)
        variables = (processes.environment(pid, names) or {}).items()
        for slot, wanted in markers:
            if descendants.is_of_slot(mark, slot.source.uuid) or wanted <= variables:
                return None if is_server(pid) else slot.id
        return None

    return processes.ProcessIndex(slot_of)
