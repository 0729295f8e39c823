"""Flows' credentials, and the executions that were begun with them."""

import secrets

from console.base.hashing import sha256_bytes
from console.base.text import safe_text
from console.rules.flows import Flow
from console.rules.ledger.database import Ledger, as_json, nanoseconds
from console.rules.ledger.registry import Scope
from console.rules.tasks import Task
from probes.records import Record

MIGRATION = 4
_IN_SCOPE = "deployment = $1 AND environment = $2"
_SELECT = f"""
    SELECT id, flow, created_by, {nanoseconds("created_at")} AS created_ns, revoked
    FROM labdeck.credentials WHERE {_IN_SCOPE}
"""
_EXECUTION = f"{_IN_SCOPE} AND flow = $3 AND correlation = $4"
_ON_CONFLICT = "ON CONFLICT (deployment, environment, flow, correlation) DO UPDATE SET"


class Credential(Record):
    id: str
    flow: Flow
    created_by: str
    created_ns: int
    revoked: bool


async def add(ledger: Ledger, scope: Scope, flow: Flow, secret: str, owner: str) -> str:
    credential = secrets.token_hex(4)
    await ledger.values(
        "INSERT INTO labdeck.credentials VALUES ($1, $2, $3, $4, $5, $6)",
        *(credential, *scope, as_json(flow), _hashed(secret), owner),
    )
    return credential


async def with_secret(ledger: Ledger, scope: Scope, secret: str) -> Credential | None:
    select = f"{_SELECT} AND secret_sha256 = $3"
    return next(iter(await ledger.records(Credential, select, *scope, _hashed(secret))), None)


async def listed(ledger: Ledger, scope: Scope) -> list[Credential]:
    return await ledger.records(Credential, f"{_SELECT} ORDER BY created_at", *scope)


async def revoke(ledger: Ledger, scope: Scope, credential: str) -> bool:
    update = f"UPDATE labdeck.credentials SET revoked = true WHERE {_IN_SCOPE} AND id = $3"
    return bool(await ledger.values(f"{update} RETURNING id", *scope, safe_text(credential)))


async def is_valid(ledger: Ledger, credential: str) -> bool:
    select = "SELECT NOT revoked FROM labdeck.credentials WHERE id = $1"
    return any(await ledger.values(select, credential))


async def begin_execution(
    ledger: Ledger, scope: Scope, flow: str, correlation: str, version: str
) -> str:
    """The flow's version for this execution: the first that was offered."""
    (kept,) = await ledger.values(
        f"""
        INSERT INTO labdeck.executions AS e VALUES ($1, $2, $3, $4, $5) {_ON_CONFLICT}
        flow_version = coalesce(e.flow_version, excluded.flow_version) RETURNING flow_version
        """,
        *(*scope, flow, correlation, version),
    )
    return str(kept)


async def cancel_execution(ledger: Ledger, scope: Scope, flow: str, correlation: str) -> list[str]:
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


def _hashed(secret: str) -> str:
    return sha256_bytes(secret.encode(errors="replace"))
