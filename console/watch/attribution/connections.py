"""Joins each connection to a server that was not looked at to its process."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from console.watch.snapshot import Client, ServerStatus
from probes.host import processes, sockets
from probes.records import ProcessId

if TYPE_CHECKING:  # `top` has no pool.
    from console.watch.attribution.machine import PoolMachine


class Connections:
    def __init__(self) -> None:
        self._owners: dict[tuple[int, int], ProcessId | None] = {}

    def processes(self) -> set[ProcessId]:
        return set(filter(None, self._owners.values()))

    def traced(
        self, servers: Sequence[ServerStatus], machine: "PoolMachine"
    ) -> tuple[ServerStatus, ...]:
        """Each is looked up once. Raises ProbeError."""
        wanted = {
            (_port(it), client.port) for it in servers for client in it.clients if client.port
        }
        self._owners = {key: it for key, it in self._owners.items() if key in wanted}
        if new := wanted - self._owners.keys():
            ends = (it for it in machine.sockets() if (it.remote_port, it.local_port) in new)
            for end in sockets.with_owners(ends, (it.process.pid for it in machine.live())):
                owner = processes.identify(end.pid) if end.pid else None
                self._owners[end.remote_port, end.local_port] = owner
        return tuple(
            replace(it, clients=tuple(self._named(it))) if it.clients else it for it in servers
        )

    def _named(self, server: ServerStatus) -> Iterable[Client]:
        for client in server.clients:
            owner = self._owners.get((_port(server), client.port or 0))
            yield replace(client, pid=owner.pid) if owner else client


def _port(server: ServerStatus) -> int:
    return int(server.address.rpartition(":")[2])
