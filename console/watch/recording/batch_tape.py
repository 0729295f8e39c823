"""The batch capture runner's `resources.json`, as snapshots."""

from collections.abc import Sequence
from pathlib import Path

from console.base.documents import read_json
from console.base.errors import BadInput
from console.batch.resources import BatchServer, BatchSnapshot
from console.watch.recording.tape import ListTape
from console.watch.snapshot import (
    SNAPSHOT_VERSION,
    CaseStatus,
    Gap,
    RunStatus,
    ServerStatus,
    SlotState,
    SlotStatus,
    Snapshot,
    Worker,
)
from probes.records import ServerIdentity, Session, Transaction

MAX_SNAPSHOTS = 50_000
MAX_TOTAL_BYTES = 32 << 20
_UNRECORDED = Gap("batch runner", "it records no memory, statements, ages or leases")


def resources_tape(paths: Sequence[Path]) -> ListTape:
    """One tape from the files of a run's cases. Each file's folder is named after its case."""
    if sum(path.stat().st_size for path in paths if path.is_file()) > MAX_TOTAL_BYTES:
        raise BadInput(f"{paths[0]}: a run's files pass the limit of {MAX_TOTAL_BYTES >> 20} MiB")
    snapshots: list[Snapshot] = []
    for path in paths:
        all_saved = read_json(path, list[BatchSnapshot])
        if len(snapshots) + len(all_saved) > MAX_SNAPSHOTS:
            raise BadInput(f"{path}: past the limit of {MAX_SNAPSHOTS} snapshots")
        for index, saved in enumerate(all_saved):
            try:
                snapshots.append(_snapshot(saved, path, all_saved[0].observed_ns))
            except ValueError as error:
                raise BadInput(f"{path}: a row is malformed ({error}) - at `$[{index}]`") from error
    if not snapshots:
        raise BadInput(f"{paths[0]}: holds no snapshot")
    return ListTape(sorted(snapshots, key=lambda snapshot: snapshot.taken_ns))


def _snapshot(saved: BatchSnapshot, path: Path, started_ns: int) -> Snapshot:
    slot = next(filter(None, (each.slot for each in saved.instances.values())), "slot")
    sockets = saved.worker_sockets
    pid = sockets.pid if sockets and sockets.parent_owned_and_alive else None
    folder = path.absolute().parent
    run, case = folder.parent.name, folder.name
    servers, sessions = [], []
    for role in ("source", "state"):
        instance = saved.instances.get(role, BatchServer())
        servers.append(_server(f"{slot}/{role}", slot, instance, saved.observed_ns))
        sessions += _sessions(f"{slot}/{role}", instance, pid)
    gaps = [Gap(each.name, "the runner did not read it") for each in servers if not each.identity]
    state: SlotState
    if gaps:
        state, why = "unknown", "The runner did not read both servers."
    elif pid is not None:
        state, why = "running", f"The worker of {case} is alive."
    elif sessions or any(server.transactions for server in servers):
        state, why = "draining", "The worker is gone; the runner waits for its sessions to end."
    else:
        state, why = "leased", "Both servers are idle, under the runner's lease."
    status = CaseStatus(
        case, "draining" if pid is None else "running", slot=slot, started_ns=started_ns
    )
    own = sum(session.pid is not None for session in sessions)
    worker = Worker(pid or 0, "jvm", 0, label=case, sessions=own, slot=slot, run=run, case=case)
    return Snapshot(
        SNAPSHOT_VERSION,
        "batch runner",
        saved.observed_ns,
        (SlotStatus(slot, state, why, None),),
        tuple(servers),
        tuple(sessions),
        () if pid is None else (worker,),
        (*gaps, _UNRECORDED),
        (RunStatus(run, "capture", "batch", "running", run, started_ns, cases=(status,)),),
    )


def _rows(text: str | None) -> list[list[str]]:
    return [line.split("\t") for line in (text or "").split("\n") if line]


def _number(text: str) -> int | None:
    return None if text.strip() in ("NULL", "0") else int(text)


def _server(name: str, slot: str, instance: BatchServer, observed_ns: int) -> ServerStatus:
    if not _rows(instance.identity) or instance.sessions is None or instance.transactions is None:
        return ServerStatus(name, "", "unknown", slot)
    uuid, port, datadir, version = _rows(instance.identity)[0]
    lock = instance.owner_lock_connection
    return ServerStatus(
        name,
        f"127.0.0.1:{port}",
        "watched",
        slot,
        observed_ns=observed_ns,
        identity=ServerIdentity("mysql", version, uuid, "127.0.0.1", int(port), datadir),
        transactions=tuple(
            Transaction(trx, state, _number(session), 0)
            for trx, state, session in _rows(instance.transactions)
        ),
        named_locks={"capture owner": _number(lock)} if lock else {},
    )


def _sessions(server: str, instance: BatchServer, pid: int | None) -> list[Session]:
    matched = {each.connection_id for each in instance.socket_mappings if each.worker_socket_match}
    return [
        Session(
            server,
            int(number),
            user,
            host,
            db=None if db == "NULL" else db,
            command=command,
            seconds=0,
            state=None if state == "NULL" else state,
            info=None,
            pid=pid if number in matched else None,
        )
        for number, user, host, db, command, state in _rows(instance.sessions)
    ]
