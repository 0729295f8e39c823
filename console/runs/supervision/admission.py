"""The identity check before a case, in the shape that the batch tools record."""

import time
from typing import Any

from console.lab.pool import Pool
from console.lab.slots.idle import PairCheck, ServerCheck


def admission_record(pool: Pool, check: PairCheck) -> dict[str, Any]:
    expected = pool.verbatim_slots[check.slot]
    return {
        "admitted": all(server.identified for server in check.servers),
        "checked_ns": check.observed_ns,
        "finished_ns": time.time_ns(),
        "instances": {it.role: _instance(it, expected[it.role]) for it in check.servers},
    }


def _instance(server: ServerCheck, expected: dict[str, Any]) -> dict[str, Any]:
    if server.reading is None:
        return {"expected": expected, "error": server.reason, "matches": False}
    live = server.reading.identity
    actual = {"uuid": live.uuid, "port": live.port, "datadir": live.datadir.rstrip("/")}
    return {"expected": expected, "actual": actual, "matches": server.identified}
