"""The identity check before a case, in the shape that the batch tools record."""

import time
from typing import Any

from console.lab.idle import ServerLook, SlotLook
from console.lab.pool import Pool


def admission_record(pool: Pool, look: SlotLook) -> dict[str, Any]:
    expected = pool.verbatim_slots[look.slot]
    return {
        "admitted": all(server.identified for server in look.servers),
        "checked_ns": look.observed_ns,
        "finished_ns": time.time_ns(),
        "instances": {it.role: _instance(it, expected[it.role]) for it in look.servers},
    }


def _instance(server: ServerLook, expected: dict[str, Any]) -> dict[str, Any]:
    if server.reading is None:
        return {"expected": expected, "error": server.reason, "matches": False}
    live = server.reading.identity
    actual = {"uuid": live.uuid, "port": live.port, "datadir": live.datadir.rstrip("/")}
    return {"expected": expected, "actual": actual, "matches": server.identified}
