"""Numbered SQL migrations. One that has been applied is never edited; add the next number."""

from collections.abc import Sequence
from pathlib import Path

from console.base.errors import Refused
from console.base.hashing import sha256_file
from console.rules.ledger.database import Connection

MIGRATIONS = tuple(sorted((Path(__file__).parent / "migrations").glob("[0-9]*.sql")))
FOR_READING_RUNS = 3
"""The migrations that made what a reader of runs asks for."""
# IF NOT EXISTS would need the right to create schemas even where an administrator has made it.
_BOOKKEEPING = """
DO $$ BEGIN IF to_regnamespace('labdeck') IS NULL THEN CREATE SCHEMA labdeck; END IF; END $$;
CREATE TABLE labdeck.migrations (
    name text PRIMARY KEY, sha256 text NOT NULL, applied_at timestamptz NOT NULL DEFAULT now()
)
"""


async def missing_migrations(
    connection: Connection, migrations: Sequence[Path] = MIGRATIONS
) -> Sequence[Path]:
    """Those yet to be applied. Refuses a ledger that went through any others."""
    if not await _has_bookkeeping(connection):
        return migrations
    applied = await connection.fetch("SELECT name, sha256 FROM labdeck.migrations ORDER BY name")
    if len(applied) > len(migrations):
        raise Refused(f"a newer labdeck took the ledger to {applied[-1]['name']}; upgrade this one")
    for (name, sha256), path in zip(applied, migrations, strict=False):
        if (name, sha256) != (path.name, sha256_file(path)):
            raise Refused(f"the ledger's migration {name} differs from this labdeck's {path.name}")
    return migrations[len(applied) :]


async def migrate(connection: Connection, migrations: Sequence[Path] = MIGRATIONS) -> None:
    """Apply what is missing, all or nothing. Processes that race here take turns."""
    if not await missing_migrations(connection, migrations):
        return
    # Taken outside the transaction, whose view of the catalog would predate the wait.
    await connection.execute("SELECT pg_advisory_lock(hashtext('labdeck migrations'))")
    try:
        async with connection.transaction():
            if not await _has_bookkeeping(connection):
                await connection.execute(_BOOKKEEPING)
            for path in await missing_migrations(connection, migrations):
                await connection.execute(path.read_text())
                await connection.execute(
                    "INSERT INTO labdeck.migrations VALUES ($1, $2)", path.name, sha256_file(path)
                )
    finally:
        await connection.execute("SELECT pg_advisory_unlock_all()")


async def is_in_use(connection: Connection, needed: int = FOR_READING_RUNS) -> bool:
    """For readers, who migrate nothing: False if the ledger has no tables yet."""
    applied = len(MIGRATIONS) - len(await missing_migrations(connection))
    if 0 < applied < needed:
        raise Refused("the ledger is an older labdeck's; `labdeck rules reconcile` upgrades it")
    return applied > 0


async def _has_bookkeeping(connection: Connection) -> bool:
    return bool(await connection.fetchval("SELECT to_regclass('labdeck.migrations') IS NOT NULL"))
