"""An orchestrator's runs of a flow: the version that each began with, and its cancellation."""

from console.rules.ledger.database import Ledger
from console.rules.ledger.registry import Scope
from console.rules.tasks import Task

_EXECUTION = "deployment = $1 AND environment = $2 AND flow = $3 AND correlation = $4"
_ON_CONFLICT = "ON CONFLICT (deployment, environment, flow, correlation) DO UPDATE SET"


async def begin(ledger: Ledger, scope: Scope, flow: str, correlation: str, version: str) -> str:
    """The flow's version for this execution: the first that was offered."""
    (kept,) = await ledger.values(
        f"""
        INSERT INTO labdeck.executions AS e VALUES ($1, $2, $3, $4, $5) {_ON_CONFLICT}
        flow_version = coalesce(e.flow_version, excluded.flow_version) RETURNING flow_version
        """,
        *(*scope, flow, correlation, version),
    )
    return str(kept)


async def cancel(ledger: Ledger, scope: Scope, flow: str, correlation: str) -> list[str]:
    """Let it start nothing more. Gives its runs that have no final answer."""
    key = (*scope, flow, correlation)
    insert = "INSERT INTO labdeck.executions VALUES ($1, $2, $3, $4, NULL, true)"
    await ledger.values(f"{insert} {_ON_CONFLICT} cancelled = true", *key)
    select = f"SELECT id FROM labdeck.rule_runs WHERE {_EXECUTION} AND NOT final"
    return await ledger.values(select, *key)


async def is_cancelled(ledger: Ledger, task: Task) -> bool:
    select = f"SELECT cancelled FROM labdeck.executions WHERE {_EXECUTION}"
    key = (task.deployment, task.environment, task.flow, task.correlation)
    return any(await ledger.values(select, *key))
