"""Flows' credentials. Only a secret's hash is kept."""

import secrets

from console.base.hashing import sha256_bytes
from console.base.text import safe_text
from console.rules.flows import Flow
from console.rules.ledger.database import Ledger, as_json, nanoseconds
from console.rules.ledger.registry import Scope
from probes.records import Record

MIGRATION = 4
_IN_SCOPE = "deployment = $1 AND environment = $2"
_SELECT = f"""
    SELECT id, flow, created_by, {nanoseconds("created_at")} AS created_ns, revoked
    FROM labdeck.credentials WHERE {_IN_SCOPE}
"""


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


def _hashed(secret: str) -> str:
    return sha256_bytes(secret.encode(errors="replace"))
