"""The run's xxl-job: two admins, their login, and groups of executors, started as needed."""

import secrets
import socket
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager

from msgspec.structs import replace

from console.base.errors import LabError
from console.base.files import private_folder
from console.base.waiting import Tries
from console.lab.pool import PROTECTED_PORTS
from console.suites.scheduler.admin_api import AdminApi
from console.suites.scheduler.database import Database
from console.suites.scheduler.jvms import Admin, Executor, Launch
from console.suites.scheduler.stalls import StallWatch
from console.system.ports import HOST, pick_free_ports

SHARED_GROUP = "shared"
START_SECONDS = 300
# Below the range for outgoing connections, one of which could take a stopped JVM's port.
_PORTS = range(20000, 32000)
_USER = "labdeck"


class Cluster:
    def __init__(self, launch: Launch, database: Database, dead_port: int) -> None:
        self.case = launch.case
        self.database = database
        self.gates = private_folder(launch.scratch / "gates")
        self.group_ids: dict[str, int] = {}
        self.executor_names: dict[str, str] = {}
        """By address."""
        self._launch = launch
        self._dead_port = dead_port
        lab = self.case.run.lab
        self._taken_ports = {*PROTECTED_PORTS, *lab.config.protected_ports}
        for slot in lab.pool.slots:  # A server that is down for now still owns its port.
            self._taken_ports |= {slot.source.port, slot.state.port}
        self._password, self._token = (self.case.run.keep_secret(secrets.token_hex()) for _ in "12")
        self._groups: dict[str, list[Executor]] = {}
        self._logged_in = False
        self.admins = [
            Admin(launch, f"admin-{n}", port) for n, port in enumerate(self._ports(2), 1)
        ]
        self.api = AdminApi(self.admins[0].url)
        self.stalls = StallWatch(self._living)

    def _living(self) -> dict[str, int]:
        executors = (executor for group in self._groups.values() for executor in group)
        return {jvm.name: pid for jvm in (*self.admins, *executors) if (pid := jvm.pid)}

    async def seed(self, groups: Iterable[str]) -> None:
        await self.database.add_user(_USER, self._password)
        for group_id, name in enumerate((SHARED_GROUP, *groups), 1):
            await self.database.add_group(group_id, name, self._token)
            self.group_ids[name] = group_id

    async def start_admins(
        self, admins: Sequence[Admin], *, database_port: int | None = None
    ) -> None:
        """Start those that are down, and wait until they answer."""
        server = self.database.address
        address = replace(server, port=database_port or server.port, database=self.database.name)
        for admin in admins:
            if not admin.alive:
                await admin.start(address, self._dead_port)
        tries = Tries(START_SECONDS, every=0.5)
        for admin in admins:
            async for _ in tries:
                if await self.api.is_healthy(admin.url):
                    break
                admin.check_alive()
            else:
                raise LabError(f"{admin.name} was not healthy after {START_SECONDS} s")
            admin.check_listeners()
        if not self._logged_in:
            await self.api.log_in(_USER, self._password)
            self._logged_in = True

    async def executors(
        self, group: str, count: int, admin_port: int | None = None
    ) -> Sequence[Executor]:
        """A group's executors, which the first to ask starts."""
        if group not in self._groups:
            urls = [f"http://{HOST}:{admin_port}/"] if admin_port else [a.url for a in self.admins]
            settings = {"ADMINS": ",".join(urls), "TOKEN": self._token, "GATES": str(self.gates)}
            self._groups[group] = [
                Executor(self._launch, group, f"E{number}", port, settings)
                for number, port in enumerate(self._ports(count), 1)
            ]
            for executor in self._groups[group]:
                self.executor_names[executor.url] = executor.name
                await executor.start()
        return self._groups[group]

    def _ports(self, count: int) -> list[int]:
        """In ascending order, which is that of the admin's address lists."""
        ports = pick_free_ports(count, _PORTS, self._taken_ports)
        self._taken_ports.update(ports)
        return ports


@asynccontextmanager
async def cluster_on(launch: Launch, database: Database) -> AsyncIterator[Cluster]:
    """Its JVMs are the case's workers, so the run's loop ends them."""
    # Bound but never listening, so that no mail server can come to be there.
    with socket.socket() as dead_end:
        dead_end.bind((HOST, 0))
        cluster = Cluster(launch, database, dead_end.getsockname()[1])
        try:
            yield cluster
        finally:
            await cluster.api.close()
