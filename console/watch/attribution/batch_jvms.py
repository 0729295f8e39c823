"""JVMs that something other than labdeck started for a slot, as the batch tools do."""

from collections.abc import Sequence

from console.lab.pool import Slot
from probes.host import processes
from probes.host.jvm.finding import listed_pids
from probes.records import ProcessId


def slot_named_by(pid: int, slots: Sequence[Slot]) -> str | None:
    """By the process's variables."""
    variables = (processes.environment(pid) or {}).items()
    return next((it.id for it in slots if it.markers().items() <= variables), None)


class BatchJvms:
    """Knows them by the variables that name their slot, which it reads once for each."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self._slots = slots
        self._known: dict[ProcessId, str | None] = {}

    def slots_by_pid(self) -> dict[int, str]:
        alive = filter(None, map(processes.identify, listed_pids()))
        self._known = {
            it: self._known[it] if it in self._known else slot_named_by(it.pid, self._slots)
            for it in alive
        }
        return {process.pid: slot for process, slot in self._known.items() if slot}
