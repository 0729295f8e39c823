import asyncio
import re

import asyncpg
import pytest
from msgspec.structs import replace

from console.base.errors import Refused
from console.base.hashing import sha256_file
from console.rules.ledger.database import Ledger
from console.rules.ledger.schema import MIGRATIONS, migrate
from tests.support.rule_labs import RuleLab
from tests.support.rules import Database

RELEASED = {
    "0001_plans_and_flows.sql": "3abbe2a78862bcef",
    "0002_runs_and_artifacts.sql": "bf1ecabc1893094d",
    "0003_staged_tables.sql": "bca1005302c30439",
    "0004_flow_credentials.sql": "20e3693aa18374f1",
}


async def migrated(database, migrations=MIGRATIONS):
    connection = await database.connect()
    try:
        await migrate(connection, migrations)
    finally:
        await connection.close()


def test_migrations_are_numbered_and_never_edited():
    assert {path.name: sha256_file(path)[:16] for path in MIGRATIONS} == RELEASED
    assert [int(re.match(r"\d+", name)[0]) for name in RELEASED] == [*range(1, len(RELEASED) + 1)]


async def test_a_filled_ledger_is_upgraded_with_nothing_lost(rule_lab, postgres, tmp_path):
    before = rule_lab.run_node("clean")
    old = postgres.new_database()
    await migrated(old, MIGRATIONS[:2])
    old.execute("TRUNCATE labdeck.identity")
    for name in ("identity", "plans", "flows", "rule_runs", "artifacts"):
        table = f"labdeck.{name}"
        ((rows,),) = rule_lab.ledger.rows(f"SELECT json_agg(it) FROM {table} it")
        fill = f"SELECT * FROM json_populate_recordset(NULL::{table}, $1)"
        old.execute(f"INSERT INTO {table} OVERRIDING SYSTEM VALUE {fill}", rows)
    rule_lab.set(ledger={"url": old.url})
    with pytest.raises(Refused, match="older labdeck's"):
        rule_lab.runs()

    assert rule_lab.reconcile().checked == 2
    assert rule_lab.runs() == [before]
    old.execute("ALTER TABLE labdeck.rule_runs ALTER number RESTART 2")
    assert rule_lab.run_node("totals", reference=before.output.reference).state == "succeeded"


def test_a_copy_of_a_ledger_leaves_the_originals_later_artifacts(rule_lab, postgres):
    rule_lab.run_node("clean")
    ((identity,),) = rule_lab.ledger.rows("SELECT id FROM labdeck.identity")
    stored, copy = rule_lab.stored(), postgres.new_database()
    rule_lab.set(ledger={"url": copy.url}, grace_seconds=0)
    rule_lab.reconcile()
    copy.execute("UPDATE labdeck.identity SET id = $1", identity)
    assert (rule_lab.reconcile().orphans, rule_lab.stored()) == (0, stored)


async def test_racing_processes_migrate_once(postgres):
    database = postgres.new_database()
    await asyncio.gather(*(migrated(database) for _ in range(6)))
    assert database.rows("SELECT count(*) FROM labdeck.identity") == [(1,)]


async def test_a_failing_migration_changes_nothing(postgres, tmp_path):
    database, faulty = postgres.new_database(), tmp_path / "9999_faulty.sql"
    faulty.write_text("DROP TABLE labdeck.flows; SELECT 1 / 0")
    await migrated(database)
    with pytest.raises(asyncpg.DivisionByZeroError):
        await migrated(database, [*MIGRATIONS, faulty])
    assert database.rows("SELECT count(*) FROM labdeck.flows") == [(0,)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("UPDATE labdeck.migrations SET sha256 = 'edited'", "differs from this labdeck's"),
        ("INSERT INTO labdeck.migrations VALUES ('9999_later.sql', '')", "a newer labdeck"),
    ],
)
async def test_a_ledger_with_other_migrations_is_refused(postgres, tmp_path, change, message):
    database = postgres.new_database()
    await migrated(database)
    database.execute(change)
    with pytest.raises(Refused, match=message):
        RuleLab(tmp_path, database).reconcile()


async def test_an_account_that_owns_only_the_schema_can_keep_the_ledger(postgres):
    database = postgres.new_database()
    name = database.address.database
    database.execute(f"""
        CREATE ROLE {name} LOGIN PASSWORD 'the-ledgers-own';
        CREATE SCHEMA labdeck AUTHORIZATION {name}
    """)
    await migrated(Database(replace(database.address, user=name, password="the-ledgers-own")))
    assert database.rows("SELECT count(*) FROM labdeck.migrations") == [(len(MIGRATIONS),)]


async def test_the_servers_default_isolation_does_not_reach_the_ledger(postgres):
    database = postgres.new_database()
    setting = "default_transaction_isolation = 'repeatable read'"
    database.execute(f"ALTER DATABASE {database.address.database} SET {setting}")
    ledger = await Ledger.open(database.address)
    async with ledger.transaction() as connection:
        assert await connection.fetchval("SHOW transaction_isolation") == "read committed"
    await ledger.close()
