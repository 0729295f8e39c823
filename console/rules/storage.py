"""The ledger and the stores that one config names, open for work."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from console.lab.context import Lab
from console.rules.bindings import ledger_address, postgres_address
from console.rules.ledger.database import Ledger
from console.rules.ledger.private_server import PrivateServer
from console.rules.ledger.records import Medium
from console.rules.ledger.schema import migrate
from console.rules.settings import RulesConfig, RulesSettings
from console.rules.stores.base import PREFIX, ObjectStore, Store
from console.rules.stores.choice import object_store
from console.rules.stores.staging import StagingStore
from console.system.programs import find_program

# A copy has the same identity, even one of the server's files, but not the same start and database.
_LEDGER_ID = """
    SELECT id || left(md5(extract(epoch FROM pg_postmaster_start_time()) || current_database()), 8)
    FROM labdeck.identity
"""


@dataclass(frozen=True)
class Storage:
    config: RulesConfig
    ledger: Ledger
    ledger_id: str
    objects: ObjectStore
    staging: StagingStore | None

    @property
    def settings(self) -> RulesSettings:
        return self.config.settings

    def store_of(self, medium: Medium) -> Store | None:
        return self.objects if medium == "object" else self.staging

    def new_key(self, medium: Medium, correlation: str) -> tuple[str, str]:
        """An artifact's id and its key. Nothing else makes one."""
        fresh = self.ledger_id + secrets.token_hex(8)
        key = f"{PREFIX}{correlation}/{fresh}.parquet" if medium == "object" else f"stage_{fresh}"
        return fresh, key


def is_artifact_key(key: str) -> bool:
    """Whether `new_key` of some ledger made it, and not a person."""
    any_id = "[0-9a-f]{32}"
    return re.fullmatch(rf"{PREFIX}[^/]+/{any_id}\.parquet|stage_{any_id}", key) is not None


@asynccontextmanager
async def open_storage(lab: Lab) -> AsyncIterator[Storage]:
    """Starts the private server if that is the ledger, and brings the ledger up to date."""
    config = RulesConfig(lab)
    objects, staging = object_store(config), None
    if given := config.settings.staging:
        database = postgres_address(config, given, "rules.staging")
        staging = StagingStore(database, given.schema, config.settings.attempt_seconds)
    address = ledger_address(config)
    if address is None:
        lab.progress("Starting the ledger's PostgreSQL")
        program = await find_program(lab, "postgres")
        address = await asyncio.to_thread(PrivateServer(config.private_server).start, program)
    ledger = await Ledger.open(address)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(ledger.close)
        stack.push_async_callback(objects.close)
        async with ledger.connection() as connection:
            await migrate(connection)
        (ledger_id,) = await ledger.values(_LEDGER_ID)
        yield Storage(config, ledger, ledger_id, objects, staging)
