"""The one identity and idle check of a slot's servers."""

import asyncio
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

import psutil

from console.base.errors import LabError
from console.base.redaction import SECRETS
from console.lab.pool import ROLES, Instance, Role, Slot
from probes import processes, sockets
from probes.mysql import Observer, Rows
from probes.records import ProbeError, ProcessId, Record, ServerReading, Session, Unreachable

# INNODB_TRX is refreshed only after 0.1 s without a reader, so never look faster than this.
MIN_PAUSE_SECONDS = 0.15
# The batch tools would count a suspended console as a user for ever.
_IDLE_LIMIT_SECONDS = 6
_OPTION_FILE = re.compile(r"--defaults-file=.*/(source|state)/(.*/)?server\.cnf", re.DOTALL)


class ServerLook(Record):
    role: Role
    state: Literal["idle", "busy", "down", "unknown"]
    reason: str = ""
    """Why it is down or unknown."""
    reading: ServerReading | None = None
    """Also given for a partial reading or a wrong identity, which are unknown."""
    identified: bool = False
    """Its UUID, port and datadir are the pool's."""


class SlotLook(Record):
    slot: str
    observed_ns: int
    """Taken before either server was read."""
    source: ServerLook
    state: ServerLook

    @property
    def servers(self) -> tuple[ServerLook, ServerLook]:
        return self.source, self.state

    @property
    def idle(self) -> bool:
        return all(server.state == "idle" for server in self.servers)

    @property
    def vacant(self) -> bool:
        """Nobody can be using it: each server is idle or down."""
        return all(server.state in ("idle", "down") for server in self.servers)

    def server(self, role: Role) -> ServerLook:
        return self.source if role == "source" else self.state


class SlotObserver:
    """Looks at a slot over one connection a server, kept until `leave` or `close`."""

    def __init__(self, slot: Slot, deadline_seconds: float = 3.0) -> None:
        self.slot = slot
        self.stranger: str | None = None
        """Set by any look that finds a wrong identity, however briefly."""
        self._deadline = deadline_seconds
        self._observers: dict[Role, Observer] = {}
        self._turns = {role: asyncio.Lock() for role in ROLES}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def joined(self, role: Role) -> bool:
        return role in self._observers and self._observers[role].connected

    async def look(self, named_locks: Sequence[str] = (), patience: float = 0.0) -> SlotLook:
        observed_ns = time.time_ns()
        source, state = await asyncio.gather(
            *(self.look_at(role, named_locks, patience) for role in ROLES)
        )
        return SlotLook(self.slot.id, observed_ns, source, state)

    async def look_at(
        self, role: Role, named_locks: Sequence[str] = (), patience: float = 0.0
    ) -> ServerLook:
        """For up to `patience` seconds, look again while the only sessions may be observers."""
        give_up = time.monotonic() + patience
        while True:
            async with self._turns[role]:
                look = await self._look_once(role, named_locks)
            if time.monotonic() >= give_up or not self._only_newcomers(look):
                return look
            await asyncio.sleep(MIN_PAUSE_SECONDS)

    async def select(self, role: Role, statement: str) -> Rows:
        """One more read-only statement after a look. Text is bytes. Raises ProbeError."""
        async with self._turns[role]:
            if not self.joined(role):
                raise ProbeError("not connected")
            try:
                async with asyncio.timeout(self._deadline):
                    return await self._observers[role].select(statement)
            except TimeoutError:
                raise ProbeError(self._late) from None

    async def leave(self, role: Role) -> None:
        async with self._turns[role]:
            if observer := self._observers.get(role):
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._deadline):
                        await observer.close()

    async def close(self) -> None:
        for role in ROLES:
            await self.leave(role)

    @property
    def _late(self) -> str:
        return f"no answer within {self._deadline:g} s"

    async def _look_once(self, role: Role, named_locks: Sequence[str]) -> ServerLook:
        instance = self.slot.instance(role)
        try:
            if role not in self._observers:
                name, address = self.slot.server_name(role), self.slot.address(role)
                self._observers[role] = Observer(name, address, _IDLE_LIMIT_SECONDS)
            async with asyncio.timeout(self._deadline):
                reading = await self._observers[role].read(named_locks)
        except TimeoutError:
            return ServerLook(role, "unknown", self._late)
        except Unreachable:
            return without_listener(role, instance)
        except (ProbeError, LabError) as error:
            self._observers.pop(role, None)  # The credentials may be mended by the next look.
            if isinstance(error, LabError) and _port_is_closed(instance.port):
                return without_listener(role, instance)
            return ServerLook(role, "unknown", SECRETS.text(str(error)))
        look = judged(role, instance, reading)
        if not look.identified:
            self.stranger = f"{self.slot.server_name(role)} had a {look.reason}"
        return look

    def _only_newcomers(self, look: ServerLook) -> bool:
        """An observer that is logging in or out holds no seat, and looks like this."""

        def may_be_observer(session: Session) -> bool:
            users = ("unauthenticated user", self._observers[look.role].address.user)
            return session.user in users and session.db is None and session.seconds <= 1

        reading = look.reading
        if look.state != "busy" or reading is None or reading.transactions or reading.prepared:
            return False
        return all(map(may_be_observer, reading.sessions))


def judged(role: Role, instance: Instance, reading: ServerReading) -> ServerLook:
    """Idle takes the right server, a whole reading, and nothing in it."""
    live = reading.identity
    # Resolving costs a system call a folder, for every server at every refresh.
    is_as_named = live.datadir.rstrip("/") == str(instance.datadir)
    datadir = instance.datadir if is_as_named else Path(live.datadir).resolve()
    for what, actual, expected in (
        ("UUID", live.uuid, instance.uuid),
        ("port", live.port, instance.port),
        ("datadir", datadir, instance.datadir),
    ):
        if actual != expected:
            reason = f"wrong identity: its {what} is {actual or 'missing'}, not {expected}"
            return ServerLook(role, "unknown", reason, reading)
    for part in ("sessions", "transactions", "prepared"):
        if part in reading.gaps:
            return ServerLook(role, "unknown", reading.gaps[part], reading, identified=True)
    busy = reading.sessions or reading.transactions or reading.prepared
    return ServerLook(role, "busy" if busy else "idle", "", reading, identified=True)


def without_listener(role: Role, instance: Instance) -> ServerLook:
    """A closed port means down only once the process is gone too."""
    if process := server_process(instance):
        reason = f"its port is closed but process {process.pid} lives: it is starting or stopping"
        return ServerLook(role, "unknown", reason)
    return ServerLook(role, "down", "its process is gone and its port is closed")


def server_process(instance: Instance) -> ProcessId | None:
    """The process that was started with this server's option file, answering or not."""
    argument = f"--defaults-file={instance.base / 'server.cnf'}"
    for process in processes.own_account_processes():
        with suppress(psutil.Error, OSError):
            words = process.cmdline()
            if argument in words and is_server_command(words):
                return processes.identify(process.pid)
    return None


def is_server_command(words: Sequence[str]) -> bool:
    """Whether it starts a pool's server. A job's own mysqld, or its `grep mysqld`, does not."""
    return any(Path(word).name in ("mysqld", "mariadbd") for word in words) and any(
        _OPTION_FILE.fullmatch(word) for word in words
    )


def _port_is_closed(port: int) -> bool:
    with suppress(ProbeError):
        return not any(s.state == "listen" for s in sockets.sockets_on([port]))
    return False
