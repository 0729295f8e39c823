"""Joins each session, through its TCP socket, to its process, run and lease."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from console.config import Watch
from console.watch.attribution import dumps, relayed
from console.watch.attribution.connections import Connections
from console.watch.attribution.dumps import with_dump_explained
from console.watch.attribution.workers import WorkerMeter
from console.watch.snapshot import (
    Diagnosis,
    Gap,
    LeaseStatus,
    ServerStatus,
    SessionKey,
    Snapshot,
    Worker,
)
from probes.host import processes, sockets
from probes.records import ProbeError, ProcessId, Record, Session, Socket, is_loopback

if TYPE_CHECKING:  # `top` has no pool.
    from console.watch.attribution.machine import PoolMachine


class _Client(Record):
    """Who opened a session. A closed socket names no process, so this is remembered."""

    host: str
    process: ProcessId | None
    worker: Worker | None = None


class Attribution:
    """Reads the socket table only for sessions that it has not traced before."""

    def __init__(self, settings: Watch, machine: "PoolMachine | None" = None) -> None:
        self.focus: Collection[SessionKey] | None = None
        """Outside the slots, only these sessions are traced. None traces all."""
        self.diagnoses: Collection[Diagnosis] = ()
        """The last ones. Whom they may blame is traced, on screen or not."""
        self._settings = settings
        self._machine = machine
        self._meter = WorkerMeter()
        self._connections = Connections()
        self._clients: dict[SessionKey, _Client] = {}

    def joined(self, snapshot: Snapshot) -> Snapshot:
        servers = {server.name: server for server in snapshot.servers if server.identity}
        sessions = list(snapshot.sessions)
        wanted = self._wanted(sessions, servers)
        keys = {at: (sessions[at].server, sessions[at].id) for at in wanted}
        self._clients = {
            key: client
            for at, key in keys.items()
            if (client := self._clients.get(key)) and client.host == sessions[at].host
        }
        new = [sessions[at] for at, key in keys.items() if key not in self._clients]
        table: list[Socket] | None = None
        gaps = snapshot.unknown
        try:
            table = self._trace(new, [sessions[at] for at in wanted], servers)
            if self._machine:
                named = self._connections.traced(snapshot.servers, self._machine)
                snapshot = replace(snapshot, servers=named)
        except ProbeError as error:
            gaps = (*gaps, Gap("sockets", str(error)))
        leases = {slot.id: slot.lease for slot in snapshot.slots}
        workers = self._workers(leases)
        for at in wanted:
            server = servers[sessions[at].server]
            lease = leases.get(server.slot or "")
            sessions[at] = self._attributed(sessions[at], server, lease, workers, table)
        traced = [sessions[at] for at in wanted]
        return replace(
            snapshot,
            slots=tuple(with_dump_explained(slot, traced) for slot in snapshot.slots),
            sessions=tuple(sessions),
            workers=(*snapshot.workers, *_with_sessions(workers, traced, snapshot)),
            unknown=gaps,
        )

    def _wanted(self, sessions: list[Session], servers: dict[str, ServerStatus]) -> list[int]:
        """The places in `sessions` of those to trace, or traced before."""
        whole = {name for name, server in servers.items() if server.slot or self.focus is None}
        whole |= {name for name, server in servers.items() if server.room == 0}
        whole |= {
            it.server
            for it in self.diagnoses
            if it.server in servers and it.kind in ("connection_leak", "connections_full")
        }
        numbers = {number for _, number in (*(self.focus or ()), *self._clients)}
        numbers |= {it.session for it in self.diagnoses if it.session}
        for server in servers.values():
            numbers |= {it.blocking for it in server.lock_waits if it.blocking and it.seconds >= 1}
        return [
            at
            for at, session in enumerate(sessions)
            if (session.id in numbers and session.server in servers)
            or (whole and session.server in whole)
        ]

    def _trace(
        self, new: list[Session], wanted: list[Session], servers: dict[str, ServerStatus]
    ) -> list[Socket]:
        """Learn who opened the new sessions. Gives the table, which dumps need every time."""
        endpoints = {
            (session.server, session.id): endpoint
            for session in (*new, *(it for it in wanted if it.is_dump))
            if (endpoint := sockets.client_endpoint(session))
            and (servers[session.server].local or not is_loopback(endpoint[0]))
        }
        table = sockets.sockets_on({port for _, port in endpoints.values()})
        likely = [entry.process.pid for entry in self._machine.live()] if self._machine else []
        likely += {it.process.pid for it in self._clients.values() if it.process}
        for name in {session.server for session in new}:
            own = [session for session in new if session.server == name]
            traceable = (session for session in own if (name, session.id) in endpoints)
            pids = sockets.client_pids(table, traceable, _port(servers[name]), likely)
            pids |= self._behind_relays(own, likely) if servers[name].slot else {}
            identities = {pid: processes.identify(pid) for pid in set(pids.values())}
            for session in own:
                process = identities.get(pids.get(session.id, 0))
                self._clients[name, session.id] = _Client(session.host, process)
        return table

    def _behind_relays(self, sessions: list[Session], likely: list[int]) -> dict[int, int]:
        hops = relayed.hops(self._machine.pool) if self._machine else {}
        by_relay: dict[int, list[Session]] = {}
        for session in sessions if hops else ():
            if (seen := sockets.client_endpoint(session)) and (hop := hops.get(seen[1])):
                direct = replace(session, host=f"{seen[0]}:{hop.client_port}")
                by_relay.setdefault(hop.relay_port, []).append(direct)
        pids: dict[int, int] = {}
        for port, behind in by_relay.items():
            pids |= sockets.client_pids(sockets.sockets_on({port}), behind, port, likely)
        return pids

    def _workers(self, leases: dict[str, LeaseStatus | None]) -> dict[int, Worker]:
        clients = {client.process for client in self._clients.values() if client.process}
        clients |= self._connections.processes()
        registered = self._machine.live() if self._machine else []
        unregistered = clients.difference(entry.process for entry in registered)
        alive = {process.pid for process in unregistered if processes.is_alive(process)}
        # A run's own lease has no workers but those that the run registers.
        held = {slot: lease.id for slot, lease in leases.items() if lease and not lease.run}
        started = self._machine.batch_jvms.slots_by_pid() if self._machine and held else {}
        jvms = {pid: slot for pid, slot in started.items() if slot in held}
        workers = self._meter.measure(registered, {*alive, *jvms})
        for pid, slot in jvms.items():
            if pid in workers and workers[pid].pid == pid and not workers[pid].slot:
                workers[pid] = replace(workers[pid], slot=slot, lease=held[slot])
        return workers

    def _attributed(
        self,
        session: Session,
        server: ServerStatus,
        lease: LeaseStatus | None,
        workers: dict[int, Worker],
        table: list[Socket] | None,
    ) -> Session:
        key = (session.server, session.id)
        client = self._clients.get(key, _Client(session.host, None))
        pid = client.process.pid if client.process and client.process.pid in workers else None
        if pid and not client.worker:
            client = self._clients[key] = replace(client, worker=workers[pid])
        note = None
        if session.is_dump and table is not None and server.local and server.state == "watched":
            note = self._explain_dump(session, server, client.worker, lease, table)
        run, case = (client.worker.run, client.worker.case) if client.worker else (None, None)
        return replace(
            session, pid=pid, run=run, case=case, lease=lease.id if lease else None, note=note
        )

    def _explain_dump(
        self,
        dump: Session,
        server: ServerStatus,
        worker: Worker | None,
        lease: LeaseStatus | None,
        table: list[Socket],
    ) -> str | None:
        writes = dumps.writes_until_noticed(table, dump, _port(server))
        if writes is None:
            return None
        # A console opened after the client left can still tell from what was registered.
        entries = self._machine.registered() if self._machine and server.slot else []
        readers = [it for it in entries if it.slot == server.slot and it.keepalive_seconds]
        reader = max(readers, key=lambda entry: entry.process.start, default=None)
        if worker:
            whose = f"opened by {worker.label} (process {worker.pid}{_of_run(worker.run)})"
        elif reader:
            whose = f"opened by process {reader.process.pid}{_of_run(reader.run)}"
        else:
            whose = f"opened by user {dump.user}" + (f" on {lease.owner}'s slot" if lease else "")
        keepalive = reader.keepalive_seconds if reader else None
        seconds = keepalive or self._settings.dump_keepalive_seconds
        return dumps.explain(dump, whose, seconds, writes, is_assumed=not keepalive)


def _of_run(run: str | None) -> str:
    return f" of run {run}" if run else ""


def _port(server: ServerStatus) -> int:
    assert server.identity is not None
    return server.identity.port


def _with_sessions(
    workers: dict[int, Worker], sessions: list[Session], snapshot: Snapshot
) -> Iterable[Worker]:
    """Count each worker's sessions. One that labdeck did not start takes its slot from them."""
    slots = {server.name: server.slot for server in snapshot.servers}
    leases = {slot.id: slot.lease.id for slot in snapshot.slots if slot.lease}
    held = [(workers[it.pid].pid, slots[it.server]) for it in sessions if it.pid]
    held += [
        (workers[it.pid].pid, server.slot)
        for server in snapshot.servers
        for it in server.clients
        if it.pid in workers
    ]
    counts, example = Counter(root for root, _ in held), dict(held)
    for root, worker in {worker.pid: worker for worker in workers.values()}.items():
        if root in example:
            slot, lease = worker.slot or example[root], leases.get(example[root] or "")
            worker = replace(worker, sessions=counts[root], slot=slot, lease=worker.lease or lease)
        yield worker
