"""What rules add to a snapshot: running nodes, the store's health, and their servers' sessions.

Nothing here starts or migrates the ledger, and a driver loads only once its server is there.
"""

import asyncio
import importlib
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from console.base.errors import LabError
from console.base.redaction import SECRETS
from console.config import Watch
from console.lab.context import Lab
from console.lab.pool import HOST, ROLES
from console.rules import bindings
from console.rules.ledger.private_server import PrivateServer
from console.rules.ledger.records import RuleRun
from console.rules.settings import RulesConfig
from console.rules.sources.datasets import Table
from console.rules.stores.base import ObjectStore, StoreTrouble
from console.rules.stores.choice import object_store
from console.watch.sampler import Source
from console.watch.server_source import ServerSource
from console.watch.snapshot import Part, RuleWork, StoreStatus
from console.watch.urls import parse_url
from probes.records import Address, is_loopback

if TYPE_CHECKING:
    from console.rules.ledger.database import Ledger

MAX_RULE_WORK = 500
STORE_SECONDS = 15


def sources(lab: Lab) -> list[Source]:
    if lab.config.rules is None:
        return []
    try:
        config = RulesConfig(lab)
        return [_Work(config), _Store(config, lab.config.watch), *_servers(lab, config)]
    except LabError as error:
        return [_Misconfigured(str(error))]


class _Misconfigured:
    name = "rules"

    def __init__(self, reason: str) -> None:
        self._reason = reason

    async def read(self) -> Part:
        raise LabError(self._reason)

    async def close(self) -> None:
        """It holds nothing."""


class _Work:
    """The heartbeats of every runner that shares the ledger."""

    name = "rules"

    def __init__(self, config: RulesConfig) -> None:
        self._config = config
        self._address: Address | None = None
        self._ledger: Ledger | None = None
        self._in_use = False

    async def read(self) -> Part:
        if not (self._address and self._config.settings.ledger):
            address = bindings.ledger_address(self._config)
            if address != self._address:
                await self.close()
                self._address = address
        if self._address is None:
            return Part()  # No node runs without its ledger.
        from console.rules.ledger import database, runs, schema
        from probes.postgres import OBSERVER_NAME

        self._ledger = self._ledger or await database.Ledger.open(
            self._address, server_settings={"application_name": OBSERVER_NAME}
        )
        self._in_use = self._in_use or await schema.is_in_use(self._ledger)
        if not self._in_use:
            return Part()
        running = await runs.running(self._ledger, self._config.scope, MAX_RULE_WORK)
        return Part(rule_work=tuple(map(_work, running)))

    async def close(self) -> None:
        ledger, self._ledger, self._in_use = self._ledger, None, False
        if ledger:
            await ledger.close()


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
        self._last, self._due = Part(), 0.0

    async def read(self) -> Part:
        if time.monotonic() >= self._due:
            self._last = Part(stores=(await self._status(),))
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


class _Sessions:
    """A server that may come and go, as the private ledger does."""

    def __init__(
        self, name: str, engine: str, where: Address | PrivateServer, watch: Watch
    ) -> None:
        self.name = name
        self._engine, self._where, self._watch = engine, where, watch
        self._address: Address | None = None
        self._source: ServerSource | None = None

    async def read(self) -> Part:
        address = self._where if isinstance(self._where, Address) else self._where.address()
        if address != self._address:
            await self.close()
            if address:
                probe = "probes.mysql" if self._engine == "mysql" else "probes.postgres"
                observer = importlib.import_module(probe).Observer(self.name, address)
                self._address, self._source = address, ServerSource(observer, self._watch)
        return await self._source.read() if self._source else Part()

    async def close(self) -> None:
        source, self._source, self._address = self._source, None, None
        if source:
            await source.close()


def _servers(lab: Lab, config: RulesConfig) -> Iterator[Source]:
    """One observer a server. A slot's servers have their own, which knows when to stay away."""
    watch, taken = lab.config.watch, set(_watched_elsewhere(lab))
    if config.settings.ledger is None:
        yield _Sessions("ledger", "postgresql", PrivateServer(config.private_server), watch)
    for name, engine, address in _named_servers(config):
        if (place := _place(address.host, address.port)) not in taken:
            taken.add(place)
            yield _Sessions(name, engine, address, watch)


def _named_servers(config: RulesConfig) -> Iterator[tuple[str, str, Address]]:
    settings = config.settings
    for name, given in (("ledger", settings.ledger), ("staging", settings.staging)):
        if given:
            yield name, "postgresql", bindings.postgres_address(config, given, f"rules.{name}")
    for name, bound in settings.datasets.items():
        if bound.url and isinstance(table := bindings.dataset(config, name), Table):
            yield f"dataset {name}", table.engine, table.address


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
