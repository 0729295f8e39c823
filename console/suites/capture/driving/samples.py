"""A look at a slot, written in the shape of the batch runner's snapshots."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from console.lab.pool import Role
from console.lab.slots.idle import PairCheck, ServerCheck, SlotObserver
from console.runs.worker import WorkerProcess
from console.suites.capture.saved import SavedSnapshot
from console.system.ports import HOST
from probes.host.sockets import sockets_of
from probes.records import ProbeError, ServerReading, Socket

_FROM_PERFORMANCE_SCHEMA = {
    "threads": "SELECT THREAD_ID, PROCESSLIST_ID, NAME, TYPE, PROCESSLIST_USER, PROCESSLIST_HOST, "
    "PROCESSLIST_DB, PROCESSLIST_COMMAND FROM performance_schema.threads "
    "WHERE TYPE = 'FOREGROUND' AND PROCESSLIST_ID <> CONNECTION_ID() ORDER BY THREAD_ID",
    "attributes": "SELECT PROCESSLIST_ID, ATTR_NAME, ATTR_VALUE "
    "FROM performance_schema.session_connect_attrs WHERE PROCESSLIST_ID <> CONNECTION_ID()",
}
_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\0": "\\0"})


async def sample_of(
    observer: SlotObserver,
    check: PairCheck,
    owner_lock: str | None = None,
    worker: WorkerProcess | None = None,
) -> SavedSnapshot:
    """What could not be read is null, with its reason under `unknown`.

    But for `identity`, which is left out: the batch verifier cannot take a null there.
    """
    sample: SavedSnapshot = {
        "observed_ns": check.observed_ns,
        "slot": check.slot,
        "idle": check.idle,
    }
    sockets: list[Socket] = []
    if worker and worker.running:
        sockets = sockets_of(worker.pid)
        sample["worker_sockets"] = _as_lsof_lists_them(worker, sockets)
    sample["instances"] = {
        server.role: _instance(server, owner_lock, set(map(_endpoints, sockets)))
        | await _performance_schema(observer, server.role)
        for server in check.servers
    }
    return sample


def _instance(server: ServerCheck, owner_lock: str | None, own: set[str]) -> dict[str, Any]:
    fields: dict[str, Any] = {"socket_mappings": []}
    fields |= dict.fromkeys(("sessions", "transactions", "owner_lock_connection"))
    if server.reason:
        fields["unknown"] = server.reason
    if reading := server.reading:
        it = reading.identity
        lines = [(it.uuid, it.port, it.datadir, it.version), ("Uptime", reading.uptime_seconds)]
        fields["identity"] = _as_mysql_prints(lines)
        if server.role == "state" and owner_lock in reading.named_locks:
            fields["owner_lock_connection"] = _as_mysql_prints([[reading.named_locks[owner_lock]]])
        if not server.reason:
            fields |= _occupants(reading, own)
    return fields


def _occupants(reading: ServerReading, own: set[str]) -> dict[str, Any]:
    sessions = sorted(reading.sessions, key=lambda session: session.id)
    endpoints = {it.id: f"{it.host}->{HOST}:{reading.identity.port}" for it in sessions}
    return {
        "sessions": _as_mysql_prints(
            (it.id, it.user, it.host, it.db, it.command, it.state or "") for it in sessions
        ),
        "transactions": _as_mysql_prints(
            (it.id, it.state, it.session or 0) for it in reading.transactions or ()
        ),
        "socket_mappings": [
            {
                "connection_id": str(it.id),
                "command": it.command,
                "tcp_endpoint": endpoints[it.id],
                "worker_socket_match": endpoints[it.id] in own,
            }
            for it in sessions
        ],
    }


async def _performance_schema(observer: SlotObserver, role: Role) -> dict[str, str | None]:
    fields: dict[str, str | None] = dict.fromkeys(("performance_schema", *_FROM_PERFORMANCE_SCHEMA))
    with suppress(ProbeError):
        [(is_on,)] = await observer.select(role, "SELECT @@performance_schema")
        fields["performance_schema"] = str(is_on)
        for name, statement in _FROM_PERFORMANCE_SCHEMA.items():
            fields[name] = _as_mysql_prints(await observer.select(role, statement) if is_on else ())
    return fields


def _as_mysql_prints(rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        return "NULL" if value is None else text.translate(_ESCAPES)

    return "".join("\t".join(map(cell, row)) + "\n" for row in rows)


def _endpoints(it: Socket) -> str:
    return f"{it.local_address}:{it.local_port}->{it.remote_address}:{it.remote_port}"


def _as_lsof_lists_them(worker: WorkerProcess, sockets: Sequence[Socket]) -> dict[str, Any]:
    lines = "".join(f"n{_endpoints(it)}\nTST={it.state.upper()}\n" for it in sockets)
    return {
        "pid": worker.pid,
        "parent_owned_and_alive": worker.running,
        "exit_code": 0 if sockets else 1,
        "raw": f"p{worker.pid}\n{lines}",
    }
