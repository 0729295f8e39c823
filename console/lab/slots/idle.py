"""The one identity and idle check of a slot's servers."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from console.base.errors import LabError, Unknown
from console.base.redaction import SECRETS
from console.base.waiting import Closing, Tries
from console.databases.deadlines import answered_within
from console.databases.mysql import slot_server_observer
from console.lab.pool import ROLES, Instance, Role, Slot
from console.lab.slots.server_lookup import server_process
from console.lab.slots.turns import Turns
from console.lab.slots.visits import Visit
from probes.host import sockets
from probes.mysql.connection import Rows
from probes.mysql.observer import Observer
from probes.records import (
    Extra,
    ProbeError,
    Record,
    ServerFull,
    ServerReading,
    Session,
    StatementTotal,
    Unreachable,
)

# INNODB_TRX is refreshed only after 0.1 s without a reader, so never look faster than this.
MIN_PAUSE_SECONDS = 0.15
_LONGEST_WAIT_FOR_A_TURN_SECONDS = 3.0
_GOODBYE_SECONDS = 5.0
_EXTRAS_SECONDS = 0.8
UNMARKED = (
    "wrong identity: its UUID is missing from the table labdeck.identity; "
    "`labdeck servers start` puts it back"
)


class ServerCheck(Record):
    role: Role
    state: Literal["idle", "busy", "down", "unknown"]
    reason: str = ""
    """Why it is down or unknown."""
    reading: ServerReading | None = None
    """Also given for a partial reading or a wrong identity, which are unknown."""
    identified: bool = False
    """Its UUID, port and datadir are the pool's."""
    unmarked: bool = False
    """A MariaDB with the pool's port and datadir, that has lost the table with its UUID."""
    is_full: bool = False
    """It turned the observer away for want of room."""

    @property
    def is_impostor(self) -> bool:
        """Another server answers in its place."""
        return self.reading is not None and not self.identified


class PairCheck(Record):
    slot: str
    observed_ns: int
    """Taken before either server was read."""
    source: ServerCheck
    state: ServerCheck

    @property
    def servers(self) -> tuple[ServerCheck, ServerCheck]:
        return self.source, self.state

    @property
    def idle(self) -> bool:
        return all(server.state == "idle" for server in self.servers)

    @property
    def vacant(self) -> bool:
        """Nobody can be using it: each server is idle or down."""
        return all(server.state in ("idle", "down") for server in self.servers)

    def server(self, role: Role) -> ServerCheck:
        return self.source if role == "source" else self.state


class SlotObserver(Closing):
    """Looks at a slot over one connection a server.

    A `check` keeps its connection until `step_aside` or `close`. A `glance` is for watching.
    """

    def __init__(
        self, slot: Slot, deadline_seconds: float = 3.0, idle_limit_seconds: int | None = None
    ) -> None:
        self.slot = slot
        self.wrong_identity: str | None = None
        """Set by any look that finds a wrong identity, however briefly."""
        self.is_held = False
        """Somebody checks the slot, and wants the connections kept."""
        self.keeps_out = False
        """The job at work asked for no connection at all."""
        self.extras: Collection[Extra] = ()
        self.statements: dict[Role, list[tuple[StatementTotal, ...]]] = {}
        """The first and the last reading of them that nobody has taken yet."""
        self._extras_at = dict.fromkeys(ROLES, -_EXTRAS_SECONDS)
        self.on_visit: Callable[[Visit], None] | None = None
        self._deadline, self._idle_limit = deadline_seconds, idle_limit_seconds
        self._observers: dict[Role, Observer] = {}
        self._in_use = {role: asyncio.Lock() for role in ROLES}
        self._turns = {role: Turns(slot, role) for role in ROLES}
        self._visits: dict[Role, Visit] = {}

    def joined(self, role: Role) -> bool:
        return role in self._observers and self._observers[role].connected

    async def check(self, named_locks: Sequence[str] = (), patience: float = 0.0) -> PairCheck:
        observed_ns = time.time_ns()
        source, state = await asyncio.gather(
            *(self.check_server(role, named_locks, patience) for role in ROLES)
        )
        return PairCheck(self.slot.id, observed_ns, source, state)

    async def check_server(
        self, role: Role, named_locks: Sequence[str] = (), patience: float = 0.0
    ) -> ServerCheck:
        """For up to `patience` seconds, look again while the only sessions may be observers."""
        self.is_held, self.keeps_out = True, False
        async for _ in Tries(patience, every=MIN_PAUSE_SECONDS):
            async with self._in_use[role], self._turn_at(role):
                self._end_visit(role)
                check = await self._check_once(role, named_locks)
            if not self._only_newcomers(check):
                break
        return check

    async def glance(
        self,
        role: Role,
        named_locks: Sequence[str],
        may_connect: Callable[[], bool],
        *,
        stays_beside: int | None = None,
        patience: float = 0.0,
    ) -> ServerCheck | None:
        """Read and leave, unless there are `stays_beside` sessions. None if it may not connect."""
        async for _ in Tries(patience, every=MIN_PAUSE_SECONDS):
            async with self._in_use[role], AsyncExitStack() as turn:
                if may_connect():
                    await turn.enter_async_context(self._turn_at(role))
                # Again, at the last moment: the turn may have been long in coming.
                began_ns = time.time_ns()
                check = await self._check_once(role, named_locks) if may_connect() else None
                if check and check.reading and stays_beside and role not in self._visits:
                    number = (self._observers[role].session or (None,))[0]
                    self._visits[role] = Visit(1, self.slot.server_name(role), number, began_ns, 0)
                company = check.reading.sessions if check and check.reading else ()
                stays = stays_beside and sum(not it.own_thread for it in company) >= stays_beside
                if not (stays or self.is_held):
                    await self._disconnect(role)
            if check is None or not self._only_newcomers(check):
                break
        return check

    async def select(self, role: Role, statement: str) -> Rows:
        """One more read-only statement after a look. Text is bytes. Raises ProbeError."""
        async with self._in_use[role]:
            if not self.joined(role):
                raise ProbeError("not connected")
            async with answered_within(self._deadline):
                return await self._observers[role].select(statement)

    async def close(self) -> None:
        self.is_held = False
        for role in ROLES:
            async with self._in_use[role]:
                await self._disconnect(role)

    async def step_aside(self, *, keep_out: bool = False) -> None:
        """Before a job: leave, and wait until the servers list no session of labdeck's."""
        self.keeps_out = keep_out
        await self.close()
        with suppress(ProbeError):
            async for _ in Tries(_GOODBYE_SECONDS, every=0.005):
                if all(turns.own_sessions_are_gone() for turns in self._turns.values()):
                    break

    def _turn_at(self, role: Role) -> AbstractAsyncContextManager[None]:
        return self._turns[role].taken(min(self._deadline, _LONGEST_WAIT_FOR_A_TURN_SECONDS))

    async def _disconnect(self, role: Role) -> None:
        if observer := self._observers.get(role):
            with suppress(TimeoutError):
                async with asyncio.timeout(self._deadline):
                    await observer.close()
        self._end_visit(role)

    def _end_visit(self, role: Role) -> None:
        if (visit := self._visits.pop(role, None)) and self.on_visit:
            self.on_visit(replace(visit, to_ns=time.time_ns()))

    async def _check_once(self, role: Role, named_locks: Sequence[str]) -> ServerCheck:
        instance = self.slot.instance(role)
        try:
            if role not in self._observers:
                name, address = self.slot.server_name(role), self.slot.address(role)
                self._observers[role] = slot_server_observer(name, address, self._idle_limit)
            is_due = time.monotonic() >= self._extras_at[role] + _EXTRAS_SECONDS
            extras = [it for it in self.extras if is_due or it != "statements"]
            async with answered_within(self._deadline):
                reading = await self._observers[role].read(named_locks, self._deadline, extras)
        except Unreachable:
            return without_listener(role, instance)
        except (ProbeError, LabError) as error:
            self._observers.pop(role, None)  # The credentials may be mended by the next look.
            if isinstance(error, LabError) and _port_is_closed(instance.port):
                return without_listener(role, instance)
            return ServerCheck(
                role, "unknown", SECRETS.text(str(error)), is_full=isinstance(error, ServerFull)
            )
        self._keep_statements(role, reading)
        turns = self._turns[role]
        turns.note_reading(self._observers[role].session)
        others = turns.without_own(reading)
        check = judged(
            role, instance, replace(reading, sessions=others, observers=(), statements=None)
        )
        if not check.identified:
            self.wrong_identity = f"{self.slot.server_name(role)} had a {check.reason}"
        return check

    def _keep_statements(self, role: Role, reading: ServerReading) -> None:
        if reading.statements is not None:
            self.statements[role] = [*self.statements.get(role, [])[:1], reading.statements]
            self._extras_at[role] = reading.asked_at

    def _only_newcomers(self, check: ServerCheck) -> bool:
        """An observer that took no turn, as it logs in or out, looks like this."""

        def may_be_observer(session: Session) -> bool:
            users = ("unauthenticated user", self._observers[check.role].address.user)
            return session.user in users and session.db is None and session.seconds <= 1

        reading = check.reading
        if check.state != "busy" or reading is None or reading.transactions or reading.prepared:
            return False
        return bool(reading.sessions) and all(map(may_be_observer, reading.sessions))


def judged(role: Role, instance: Instance, reading: ServerReading) -> ServerCheck:
    """Idle takes the right server, a whole reading, and nothing in it."""
    live = reading.identity
    # Resolving costs a system call a folder, for every server at every refresh.
    is_as_named = live.datadir.rstrip("/") == str(instance.datadir)
    datadir = instance.datadir if is_as_named else Path(live.datadir).resolve()
    is_in_place = (live.port, datadir) == (instance.port, instance.datadir)
    if is_in_place and live.engine == "mariadb" and live.uuid is None:
        return ServerCheck(role, "unknown", UNMARKED, reading, unmarked=True)
    for what, actual, expected in (
        ("UUID", live.uuid, instance.uuid),
        ("port", live.port, instance.port),
        ("datadir", datadir, instance.datadir),
    ):
        if actual != expected:
            reason = f"wrong identity: its {what} is {actual or 'missing'}, not {expected}"
            return ServerCheck(role, "unknown", reason, reading)
    for part in ("sessions", "transactions", "prepared", "events", "replicas"):
        if part in reading.gaps:
            return ServerCheck(role, "unknown", reading.gaps[part], reading, identified=True)
    replicates = any(it.running for it in reading.replicas or ())
    busy = reading.sessions or reading.transactions or reading.prepared or reading.events
    return ServerCheck(role, "busy" if busy or replicates else "idle", "", reading, identified=True)


def without_listener(role: Role, instance: Instance) -> ServerCheck:
    """A closed port means down only once the process is gone too."""
    if process := server_process(instance):
        reason = f"its port is closed but process {process.pid} lives: it is starting or stopping"
        return ServerCheck(role, "unknown", reason)
    return ServerCheck(role, "down", "its process is gone and its port is closed")


def _port_is_closed(port: int) -> bool:
    with suppress(ProbeError):
        return not any(s.state == "listen" for s in sockets.sockets_on([port]))
    return False


async def visit(slot: Slot, role: Role, seconds: float) -> ServerCheck:
    """One check, on a connection of its own."""
    async with SlotObserver(slot, seconds) as observer:
        return await observer.check_server(role)


async def visit_own(slot: Slot, role: Role, seconds: float) -> ServerCheck:
    """Raises Unknown for an impostor. A server that is down or hung may be what is to be mended."""
    if (check := await visit(slot, role, seconds)).is_impostor:
        raise Unknown(f"{slot.server_name(role)}: {check.reason}")
    return check
