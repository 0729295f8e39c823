"""What the console and the commands ask about rule runs. Light to import."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from console.base.errors import Refused, Unknown
from console.base.locks import is_shared
from console.lab.actions.registry import action, query
from console.lab.context import Lab
from console.rules.bindings import ledger_address
from console.rules.flows import FLOW_SUFFIX, flow_files
from console.rules.ledger.private_server import PrivateServer
from console.rules.ledger.records import Kind, RuleRun
from console.rules.settings import RulesConfig
from probes.records import Record

if TYPE_CHECKING:
    from console.rules.ledger.database import Ledger

MAX_PAGE = 500
LEDGER_STOPPED = "the ledger is stopped; the next run starts it, or `labdeck rules ledger start`"


class RuleRunPage(Record):
    runs: list[RuleRun]
    """Newest first, without samples and artifacts."""
    before: int | None = None
    """Asks for the next page, if there is one."""
    note: str | None = None
    """Why there may be runs that are not listed."""


class Copied(Record):
    run: str
    kind: Kind
    rows: int
    path: str


@query
async def list_flows(lab: Lab) -> list[str]:
    return [path.name.removesuffix(FLOW_SUFFIX) for path in flow_files(RulesConfig(lab))]


@query
async def list_rule_runs(lab: Lab, *, before: int | None = None, limit: int = 50) -> RuleRunPage:
    config, limit = RulesConfig(lab), max(1, min(limit, MAX_PAGE))
    if ledger_address(config) is None:
        exists = PrivateServer(config.private_server).exists
        return RuleRunPage([], note=LEDGER_STOPPED if exists else None)
    from console.rules.ledger import runs

    async with reading_ledger(config) as ledger:
        found = await runs.page(ledger, config.scope, before, limit + 1) if ledger else []
    return RuleRunPage(found[:limit], found[limit - 1].number if len(found) > limit else None)


@query
async def read_rule_run(lab: Lab, *, run: str) -> RuleRun:
    """With its counts for each rule, its masked sample and its artifacts."""
    from console.rules.ledger import runs

    config = RulesConfig(lab)
    async with reading_ledger(config) as ledger:
        if ledger and (found := await runs.named(ledger, config.scope, run)):
            return found
    raise runs.no_such_run(run)


@action
async def cancel_rule_run(lab: Lab, *, run: str) -> RuleRun:
    """Stop a node, on whichever host it runs. Its flow goes no further."""
    from console.rules.nodes import recovery
    from console.rules.storage import open_storage

    found = await read_rule_run(lab, run=run)
    async with open_storage(lab) as storage:
        return await recovery.cancel(storage, found)


@action
async def start_ledger(lab: Lab) -> str:
    from console.rules.storage import open_storage

    async with open_storage(lab) as storage:
        return repr(ledger_address(storage.config))


@action
async def stop_ledger(lab: Lab, *, even_in_use: bool = False) -> bool:
    """Stop the private PostgreSQL, and say whether it was running. Any other is left alone."""
    config = RulesConfig(lab)
    server = PrivateServer(config.private_server)
    if not (even_in_use or config.settings.ledger) and server.address():
        await _check_unused(config)
    return await asyncio.to_thread(server.stop)


async def _check_unused(config: RulesConfig) -> None:
    if is_shared(config.flows_lock):
        raise Refused("a flow is using the ledger; let it end, or end it with `labdeck stop RUN`")
    select = "SELECT id FROM labdeck.rule_runs WHERE state = 'running' AND lease_until > now()"
    async with reading_ledger(config) as ledger:
        for run in await ledger.values(select) if ledger else ():
            raise Refused(
                f"a node is using the ledger; let it end, or `labdeck rules cancel {run}`"
            )


@action
async def copy_results(lab: Lab, *, run: str, output: Path, quarantine: bool = False) -> Copied:
    """`run` is an id, or FLOW/NODE for that node's latest run."""
    from console.rules.results import copy_out

    copied = await copy_out(lab, run, "quarantine" if quarantine else "output", output)
    return Copied(copied.run, copied.kind, copied.rows, str(output.absolute()))


@asynccontextmanager
async def reading_ledger(config: RulesConfig, **needs: int) -> AsyncIterator["Ledger | None"]:
    """The ledger as it is; None if nothing was ever written to it."""
    from console.rules.ledger.database import Ledger
    from console.rules.ledger.schema import is_in_use

    address = ledger_address(config)
    if address is None:
        raise Unknown(LEDGER_STOPPED)
    ledger = await Ledger.open(address)
    try:
        async with ledger.connection() as connection:
            in_use = await is_in_use(connection, **needs)
        yield ledger if in_use else None
    finally:
        await ledger.close()
