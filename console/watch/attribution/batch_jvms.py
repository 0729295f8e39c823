"""JVMs that something other than labdeck started for a slot, as the batch tools do."""

from collections.abc import Sequence

from console.lab.pool import Slot
from probes.host import processes
from probes.host.jvm.finding import listed_pids
from probes.records import ProcessId


class BatchJvms:
    """Knows them by the variables that name their slot, which it reads once for each."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self._slots = slots
        self._known: dict[ProcessId, str | None] = {}

    def slots_by_pid(self) -> dict[int, str]:
        alive = filter(None, map(processes.identify, listed_pids()))
        self._known = {
            it: self._known[it] if it in self._known else self._slot_of(it.pid) for it in alive
        }
        return {process.pid: slot for process, slot in self._known.items() if slot}

    def _slot_of(self, pid: int) -> str | None:
        variables = (processes.environment(pid) or {}).items()
        return next((it.id for it in self._slots if it.markers().items() <= variables), None)
