"""What several sources need from this machine, read once a sample and shared."""

import time
from collections.abc import Collection

from console.batch.runners import capture_runners
from console.lab.pool import ROLES, Instance, Pool
from console.lab.slots.registry import Registration, Registry
from console.watch.attribution.batch_jvms import BatchJvms
from probes.host import sockets
from probes.records import Socket

_FRESH_SECONDS = 0.1


class PoolMachine:
    """The registered processes of a pool, and the sockets on its servers' ports."""

    def __init__(self, pool: Pool) -> None:
        self.batch_jvms = BatchJvms(pool.slots)
        self.pool = pool
        self._registry = Registry(pool)
        self._ports: Collection[int] = {s.instance(r).port for s in pool.slots for r in ROLES}
        self._live: list[Registration] = []
        self._table: list[Socket] = []
        self._by_port: dict[int, list[Socket]] = {}
        self._unix: dict[str, list[int]] = {}
        self._runners: dict[str, int] = {}
        self._live_at = self._table_at = self._unix_at = self._runners_at = -_FRESH_SECONDS

    def registered(self) -> list[Registration]:
        """Also those that have ended, until their case does."""
        return self._registry.entries()

    def live(self) -> list[Registration]:
        if time.monotonic() - self._live_at >= _FRESH_SECONDS:
            self._live, self._live_at = self._registry.live(), time.monotonic()
        return self._live

    def sockets(self) -> list[Socket]:
        """Raises ProbeError."""
        if time.monotonic() - self._table_at >= _FRESH_SECONDS:
            self._table, self._table_at = sockets.sockets_on(self._ports), time.monotonic()
            self._by_port = {}
            for socket in self._table:
                self._by_port.setdefault(socket.local_port, []).append(socket)
        return self._table

    def sockets_of_server(self, instance: Instance) -> list[Socket]:
        self.sockets()
        return self._by_port.get(instance.port, [])

    def unix_clients(self, path: str) -> list[int]:
        if time.monotonic() - self._unix_at >= _FRESH_SECONDS:
            self._unix, self._unix_at = sockets.unix_clients(), time.monotonic()
        return self._unix.get(path, [])

    def capture_runners(self) -> dict[str, int]:
        if time.monotonic() - self._runners_at >= _FRESH_SECONDS:
            self._runners, self._runners_at = capture_runners(), time.monotonic()
        return self._runners

    def damaged(self) -> list[str]:
        self.live()
        return list(self._registry.damaged.values())
