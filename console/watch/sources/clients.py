"""A slot's server from the outside: who is connected, by the socket table alone."""

import time

from console.lab.pool import Role, Slot
from console.lab.slots.server_lookup import server_process
from console.lab.slots.turns import Turns
from console.watch.attribution.machine import PoolMachine
from console.watch.snapshot import Client
from probes.host import sockets

LASTING_SECONDS = 0.5
"""Longer than a visit, or than a job's one query of the process list."""
_SETTLED_SECONDS = 2.0


class ServerClients:
    """Each method may raise ProbeError."""

    def __init__(self, slot: Slot, role: Role, machine: PoolMachine) -> None:
        self._instance, self._machine = slot.instance(role), machine
        self._turns = Turns(slot, role)
        self._since: dict[int, float] = {}
        self._listener: int | None = None
        self._unix_socket = str(self._instance.base / "mysql.sock")
        self._ports: set[int] = set()
        self._own: set[int] = set()
        self._changed_at = self._asked_at = 0.0

    def listens(self) -> bool:
        return any(it.state == "listen" for it in self._machine.sockets_of_server(self._instance))

    def foreign_listener(self) -> int | None:
        """The pid of another process that has begun to listen on the server's port."""
        for socket in self._machine.sockets_of_server(self._instance):
            if socket.state == "listen":
                earlier, self._listener = self._listener, socket.inode or socket.pid
                if earlier not in (None, self._listener):
                    own = server_process(self._instance)
                    (pid,) = (it.pid for it in sockets.with_owners([socket]))
                    return None if own and own.pid == pid else pid
        return None

    def read(self) -> dict[int, float]:
        """How long each has been seen, by its port; on a Unix socket, by a negative number."""
        now = time.monotonic()
        ports = {
            it.remote_port
            for it in self._machine.sockets_of_server(self._instance)
            if it.state in ("established", "close_wait")
        }
        unix = self._machine.unix_clients(self._unix_socket)
        present = [*self._not_own(ports, now), *[-it for it in unix]]
        self._since = {it: self._since.get(it, now) for it in present}
        return {it: now - since for it, since in self._since.items()}

    def _not_own(self, ports: set[int], now: float) -> set[int]:
        """Whose they are is asked every time only while they come and go."""
        if ports != self._ports:
            self._ports, self._changed_at = ports, now
        is_settled = self._changed_at + _SETTLED_SECONDS < self._asked_at > now - _SETTLED_SECONDS
        if ports and not is_settled:
            self._own, self._asked_at = self._turns.own_ports(), now
        return ports - self._own

    def has_a_lasting_one(self) -> bool:
        return any(age >= LASTING_SECONDS for age in self.read().values())

    def shown(self) -> tuple[Client, ...]:
        return tuple(Client(max(it, 0) or None, int(age)) for it, age in self.read().items())
