"""Published plans, and the flows that pin them."""

from console.rules.flows import PinnedFlow
from console.rules.ledger.database import Ledger, as_json, records
from probes.records import Record

Scope = tuple[str, str]
_PUBLISHED = """
    SELECT name, version, digest, document FROM labdeck.plans
    WHERE deployment = $1 AND environment = $2 AND name = $3 AND state = 'published'
"""
_LATEST = f"{_PUBLISHED} ORDER BY version DESC LIMIT 1"


class PublishedPlan(Record):
    name: str
    version: int
    digest: str
    """Over the plan, its schemas and its bindings."""
    document: str


async def record_compiled(ledger: Ledger, scope: Scope, name: str, digest: str, text: str) -> int:
    (draft,) = await ledger.values(
        """
        INSERT INTO labdeck.plans (deployment, environment, name, digest, document, state)
        VALUES ($1, $2, $3, $4, $5, 'compiled') RETURNING id
        """,
        *(*scope, name, digest, text),
    )
    return int(draft)


async def record_tested(ledger: Ledger, draft: int, examples_sha256: str, passed: int) -> None:
    await ledger.values(
        """
        UPDATE labdeck.plans SET state = 'tested', examples_sha256 = $2, examples_passed = $3
        WHERE id = $1 AND state = 'compiled'
        """,
        *(draft, examples_sha256, passed),
    )


async def publish(
    ledger: Ledger, scope: Scope, name: str, draft: int, owner: str
) -> tuple[PublishedPlan, bool]:
    """Give a tested draft the next version, unless the latest equals it. Say if it is new."""
    async with ledger.transaction() as connection:
        await connection.execute("SELECT pg_advisory_xact_lock(hashtext('labdeck plans'))")
        latest = await records(connection, PublishedPlan, _LATEST, *scope, name)
        if latest and await connection.fetchval(
            "DELETE FROM labdeck.plans WHERE id = $1 AND digest = $2 RETURNING true",
            *(draft, latest[0].digest),
        ):
            return latest[0], False
        await connection.execute(
            """
            UPDATE labdeck.plans
            SET state = 'published', version = $2, published_by = $3, published_at = now()
            WHERE id = $1
            """,
            *(draft, latest[0].version + 1 if latest else 1, owner),
        )
        return (await records(connection, PublishedPlan, _LATEST, *scope, name))[0], True


async def latest_plan(ledger: Ledger, scope: Scope, name: str) -> PublishedPlan | None:
    return next(iter(await ledger.records(PublishedPlan, _LATEST, *scope, name)), None)


async def plan_at(ledger: Ledger, scope: Scope, name: str, version: int) -> PublishedPlan:
    select = f"{_PUBLISHED} AND version = $4"
    return (await ledger.records(PublishedPlan, select, *scope, name, version))[0]


async def record_flow(ledger: Ledger, scope: Scope, flow: PinnedFlow) -> None:
    await ledger.values(
        "INSERT INTO labdeck.flows VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
        *(*scope, flow.version, as_json(flow)),
    )


async def flow_at(ledger: Ledger, scope: Scope, version: str) -> PinnedFlow | None:
    select = """
        SELECT document->'name' AS name, document->'nodes' AS nodes FROM labdeck.flows
        WHERE deployment = $1 AND environment = $2 AND version = $3
    """
    return next(iter(await ledger.records(PinnedFlow, select, *scope, version)), None)
