"""What rules add to a snapshot: running nodes, the store's health, and their servers' sessions.

Nothing here starts or migrates the ledger, and a driver loads only once its server is there.
"""

import asyncio
import importlib
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from console.base.errors import LabError
from console.base.redaction import SECRETS
from console.config import Watch
from console.databases.observer import ServerObserver
from console.databases.urls import parse_url
from console.lab.context import Lab
from console.lab.pool import ROLES
from console.rules import bindings
from console.rules.ledger.records import RuleRun
from console.rules.settings import RulesConfig
from console.rules.sources.datasets import Table
from console.rules.stores.base import ObjectStore, StoreTrouble
from console.rules.stores.choice import object_store
from console.system.ports import HOST
from console.watch.sampler import FunctionSource, Source
from console.watch.snapshot import Gap, Reading, RuleWork, StoreStatus
from console.watch.sources.server import ServerSource
from probes.records import Address, is_loopback

MAX_RULE_WORK = 500
STORE_SECONDS = 15


def sources(lab: Lab) -> list[Source]:
    try:
        config = RulesConfig(lab)
        return [_Store(config, lab.config.watch), *_servers(lab, config)]
    except LabError as error:
        unread = Reading(unknown=(Gap("rules", SECRETS.text(str(error))),))
        return [FunctionSource("rules", lambda: unread)]


def _work(run: RuleRun) -> RuleWork:
    phase = "abandoned" if run.abandoned else "cancelling" if run.cancel_requested else run.phase
    place = (run.id, run.flow, run.node, run.correlation, run.host)
    rss = None if run.abandoned else run.rss
    return RuleWork(*place, phase, run.started_ns, run.pid, rss, run.peak_rss, run.memory_limit)


class _Store:
    name = "artifacts"

    def __init__(self, config: RulesConfig, watch: Watch) -> None:
        self._config, self._watch = config, watch
        self._store: ObjectStore | None = None
        self._last, self._due = Reading(), 0.0

    async def read(self) -> Reading:
        if time.monotonic() >= self._due:
            self._last = Reading(stores=(await self._status(),))
            self._due = time.monotonic() + STORE_SECONDS
        return self._last

    async def _status(self) -> StoreStatus:
        if self._store is None:
            if self._config.settings.store.bucket:
                await asyncio.to_thread(importlib.import_module, "aiobotocore.session")
            self._store = object_store(self._config, attempts=1)
        try:
            async with asyncio.timeout(self._watch.deadline_seconds):
                await self._store.check_health()
        except (StoreTrouble, TimeoutError) as error:
            cause = str(error) or f"{self._store.location}: no answer in time"
            return StoreStatus(self.name, False, SECRETS.text(cause))
        return StoreStatus(self.name, True, self._store.location)

    async def close(self) -> None:
        if self._store:
            await self._store.close()


class _Ledger:
    """The heartbeats of every runner that shares it, and its sessions, over one connection."""

    name = "ledger"

    def __init__(self, config: RulesConfig, watch: Watch, *, with_sessions: bool) -> None:
        self._config, self._watch, self._with_sessions = config, watch, with_sessions
        self._joined: tuple[ServerObserver, ServerSource] | None = None
        self._in_use = False

    async def read(self) -> Reading:
        if not (self._joined and self._config.settings.ledger):  # A private one comes and goes.
            await self._turn_to(bindings.ledger_address(self._config))
        if self._joined is None:
            return Reading()  # No node runs without its ledger.
        observer, source = self._joined
        part = await source.read()
        work = await self._running(observer) if observer.driver else ()
        return replace(
            part if self._with_sessions else Reading(unknown=part.unknown), rule_work=work
        )

    async def _turn_to(self, address: Address | None) -> None:
        if address != (self._joined and self._joined[0].address):
            await self.close()
            if address:
                current = partial(_address_now, Lab(self._config.path), self.name)
                observer = ServerObserver(self.name, address, postgres=True, current=current)
                self._joined = observer, ServerSource(observer, self._watch)

    async def _running(self, observer: ServerObserver) -> tuple[RuleWork, ...]:
        from console.rules.ledger import runs, schema
        from probes.postgres.connection import translated
        from probes.postgres.observer import Observer

        assert isinstance(observer.driver, Observer)
        connection = observer.driver.connection

        with translated():
            self._in_use = self._in_use or await schema.is_in_use(connection)
            if not self._in_use:
                return ()
            running = await runs.running(connection, self._config.scope, MAX_RULE_WORK)
        return tuple(map(_work, running))

    async def close(self) -> None:
        joined, self._joined, self._in_use = self._joined, None, False
        if joined:
            await joined[1].close()


def _servers(lab: Lab, config: RulesConfig) -> Iterator[Source]:
    """One observer a server. A slot's servers have their own, which knows when to stay away."""
    watch, taken = lab.config.watch, set(_watched_elsewhere(lab))
    if config.settings.ledger is None:
        yield _Ledger(config, watch, with_sessions=True)
    for name, engine, address in _named_servers(config):
        place = _place(address.host, address.port)
        if name == "ledger":
            yield _Ledger(config, watch, with_sessions=place not in taken)
        elif place not in taken:
            current = partial(_address_now, lab, name)
            observer = ServerObserver(name, address, postgres=engine != "mysql", current=current)
            yield ServerSource(observer, watch)
        taken.add(place)


def _named_servers(config: RulesConfig) -> Iterator[tuple[str, str, Address]]:
    settings = config.settings
    for name, given in (("ledger", settings.ledger), ("staging", settings.staging)):
        if given:
            yield name, "postgresql", bindings.postgres_address(config, given, f"rules.{name}")
    for name, bound in settings.datasets.items():
        if bound.url and isinstance(table := bindings.dataset(config, name), Table):
            yield f"dataset {name}", table.engine, table.address


def _address_now(lab: Lab, wanted: str) -> Address:
    for name, _, address in _named_servers(RulesConfig(Lab(lab.config_path))):
        if name == wanted:
            return address
    raise LabError("it is no longer named")


def _watched_elsewhere(lab: Lab) -> Iterator[tuple[str, int]]:
    with suppress(LabError):  # Their own sources report what is wrong with them.
        yield from ((HOST, slot.instance(role).port) for slot in lab.pool.slots for role in ROLES)
    for server in lab.config.servers:
        with suppress(LabError):
            if not server.ssh:
                url = parse_url(server.url)
                yield _place(url.host, url.port)


def _place(host: str, port: int) -> tuple[str, int]:
    return HOST if is_loopback(host) else host, port
