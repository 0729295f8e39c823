"""Handoffs: `pending` before a result is written, then `ready` or `failed`, at last `expired`."""

import secrets
from collections.abc import Sequence
from datetime import datetime

import msgspec

from console.base.errors import Refused
from console.rules.ledger.database import Connection, Ledger, nanoseconds, records
from console.rules.ledger.records import Artifact, Handoff, RuleRun

SELECT_ARTIFACTS = f"""
    SELECT id, kind, medium, location, key, digest, schema_hash, rows, bytes, run, attempt,
        reference, binding_hash, {nanoseconds("expires_at")} AS expires_ns,
        CASE WHEN state = 'ready' AND expires_at < now() THEN 'expired' ELSE state END AS state
    FROM labdeck.artifacts
"""
CLAIM_SECONDS = 300


class DifferentResult(Refused):
    def __init__(self) -> None:
        super().__init__(
            "its result differs from the one that an earlier attempt began to publish, so its "
            "input has changed; use a new correlation id"
        )


async def propose(
    connection: Connection, run: RuleRun, handoffs: Sequence[Handoff], keep_seconds: float
) -> list[Artifact]:
    """Record a held run's results as pending. An earlier attempt's equal ones keep their keys."""
    for handoff in handoffs:
        accepted = await connection.fetchval(
            """
            INSERT INTO labdeck.artifacts AS a (
                id, kind, medium, location, key, digest, schema_hash, rows, bytes,
                run, attempt, binding_hash, reference, expires_at, state
            ) VALUES (
                $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13,
                now() + make_interval(secs => $14), 'pending'
            )
            ON CONFLICT (run, kind) WHERE state IN ('pending', 'ready') DO UPDATE SET
                attempt = excluded.attempt, location = excluded.location,
                expires_at = excluded.expires_at, checked_at = now()
            WHERE (a.digest, a.schema_hash) = (excluded.digest, excluded.schema_hash)
            RETURNING true
            """,
            *msgspec.structs.astuple(handoff),
            *(run.id, run.attempt, run.binding_hash, f"ref-{secrets.token_hex(20)}", keep_seconds),
        )
        if not accepted:
            raise DifferentResult
    select = f"{SELECT_ARTIFACTS} WHERE run = $1 AND state = 'pending' ORDER BY kind"
    pending = await records(connection, Artifact, select, run.id)
    if len(pending) != len(handoffs):
        raise DifferentResult
    return pending


async def claim_due(
    ledger: Ledger, scope: tuple[str, str], began: datetime, grace_seconds: float, limit: int
) -> list[Artifact]:
    """Claim artifacts not looked at since `began`, and retire those whose time is up.

    A row is retired before its object is removed, so a reader never meets a ready row without one.
    """
    async with ledger.transaction() as connection:
        claimed = await connection.fetchval(
            """
            WITH due AS (
                SELECT a.id, a.expires_at < now() - make_interval(secs => $4) AS over
                FROM labdeck.artifacts a JOIN labdeck.rule_runs r ON r.id = a.run
                WHERE r.deployment = $1 AND r.environment = $2
                    AND NOT a.removed AND a.claimed_until < now() AND a.checked_at < $3
                    AND (a.state = 'ready' OR r.finished_at < now() - make_interval(secs => $4))
                    AND r.state NOT IN ('running', 'commit_unknown')
                ORDER BY a.checked_at LIMIT $5 FOR NO KEY UPDATE SKIP LOCKED
            ), claimed AS (
                UPDATE labdeck.artifacts a SET
                    claimed_until = now() + make_interval(secs => $6), checked_at = now(),
                    state = CASE
                        WHEN state = 'pending' THEN 'failed'
                        WHEN state = 'ready' AND over THEN 'expired'
                        ELSE state END
                FROM due WHERE due.id = a.id RETURNING a.id
            )
            SELECT array_agg(id) FROM claimed
            """,
            *(*scope, began, grace_seconds, limit, CLAIM_SECONDS),
        )
        select = f"SELECT *, {nanoseconds('expires_at')} AS expires_ns FROM labdeck.artifacts"
        return await records(connection, Artifact, f"{select} WHERE id = ANY($1)", claimed or [])


async def release(ledger: Ledger, claimed: Sequence[Artifact], gone: Sequence[Artifact]) -> None:
    """End claims. The store surely has none of those that are `gone`."""
    await ledger.values(
        """
        UPDATE labdeck.artifacts SET claimed_until = DEFAULT, removed = removed OR id = ANY($2),
            state = CASE WHEN state = 'ready' AND id = ANY($2) THEN 'failed' ELSE state END
        WHERE id = ANY($1)
        """,
        [artifact.id for artifact in claimed],
        [artifact.id for artifact in gone],
    )


async def unaccounted(ledger: Ledger, ledger_id: str, keys: Sequence[str]) -> list[str]:
    """Those keys whose row says that they are gone, or that this ledger made and has no row for.

    By the id that ends each key: a disk that ignores case, as a Mac's does, lists the objects of
    `night-1` under `Night-1` if that folder came first.
    """
    return await ledger.values(
        """
        SELECT listed
        FROM unnest($1::text[]) listed, right(replace(listed, '.parquet', ''), 32) named
        WHERE coalesce(
            (SELECT removed FROM labdeck.artifacts WHERE id = named), starts_with(named, $2)
        )
        """,
        list(keys),
        ledger_id,
    )
