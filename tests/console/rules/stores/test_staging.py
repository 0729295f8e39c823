import asyncio
import json

import asyncpg
import pytest
from msgspec.structs import asdict

from console.rules.nodes.execution import ForeignInput
from console.rules.queries import cancel_rule_run
from tests.support.rule_labs import COUNTS, TOTALS, fill_orders
from tests.support.waiting import eventually

STAGED = "SELECT tablename FROM pg_tables WHERE schemaname = 'labdeck_staging' ORDER BY 1"


@pytest.fixture
def warehouse(rule_lab, postgres):
    database = fill_orders(postgres.new_database())
    rule_lab.bind("orders", url=database.url, table="orders", order_by="seq")
    rule_lab.bind("regions", url=database.url, table="regions")
    rule_lab.set(staging={"url": database.url})
    nodes = json.loads((rule_lab.rules / "nightly.flow.json").read_text())["nodes"]
    rule_lab.flow("nightly", *({**node, "output": "table"} for node in nodes))
    rule_lab.flow("mixed", {**nodes[0], "output": "table"}, nodes[1])
    rule_lab.trust()
    return database


def at_commit(monkeypatch, *, commits):
    """The link to the staging database breaks just after its COMMIT, or just before."""
    execute = asyncpg.Connection.execute

    async def breaking(connection, sql, *arguments, **options):
        staged = "SELECT to_regnamespace('labdeck_staging')"
        if sql == "COMMIT" and await connection.fetchval(staged):
            if commits:
                await execute(connection, sql)
            raise ConnectionResetError
        return await execute(connection, sql, *arguments, **options)

    monkeypatch.setattr(asyncpg.Connection, "execute", breaking)


def test_rows_stay_in_their_database_behind_receipts(rule_lab, warehouse):
    clean = rule_lab.run_node("clean")
    assert (clean.report.backend, asdict(clean.report.counts), clean.pid) == ("sql", COUNTS, None)
    assert warehouse.rows(STAGED) == sorted((it.key,) for it in clean.artifacts)
    with pytest.raises(ForeignInput):
        rule_lab.run_node("totals", reference=clean.output.key)
    totals = rule_lab.run_node("totals", reference=clean.output.reference)
    select = f"SELECT country, orders, total::text FROM labdeck_staging.{totals.output.key}"
    assert (totals.report.backend, warehouse.rows(select)) == ("sql", TOTALS)
    assert rule_lab.stored() == []

    warehouse.execute(f"""
        CREATE TABLE labdeck_staging.theirs ();
        CREATE TABLE labdeck_staging.{totals.output.key[:-16]}{"0" * 16} ()
    """)
    rule_lab.ledger.execute("UPDATE labdeck.artifacts SET expires_at = now()")
    done = rule_lab.reconcile()
    assert (done.removed, done.orphans, warehouse.rows(STAGED)) == (3, 1, [("theirs",)])


def test_polars_reads_a_receipt_unless_its_table_was_changed(rule_lab, warehouse):
    def totals_after(change, correlation):
        output = rule_lab.run_node("clean", correlation, flow="mixed").output
        warehouse.execute(f"UPDATE labdeck_staging.{output.key} SET {change}")
        return rule_lab.run_node("totals", correlation, output.reference, flow="mixed")

    intact = totals_after("amount = amount", "c1")
    assert (intact.report.backend, intact.output.rows) == ("polars", 2)
    assert totals_after("amount = 0", "c2").failure == "input"


def test_what_sql_cannot_match_runs_in_polars_and_says_why(rule_lab, warehouse):
    warehouse.execute("UPDATE orders SET email = 'İSTANBUL'")
    run = rule_lab.run_node("clean")
    assert (run.state, run.report.backend, run.output.medium) == ("succeeded", "polars", "object")
    assert "ASCII" in run.report.why_not_sql and warehouse.rows(STAGED) == []


@pytest.mark.parametrize("commits", [True, False])
def test_an_unknown_commit_is_recorded_and_settled(rule_lab, warehouse, monkeypatch, commits):
    with monkeypatch.context() as patch:
        at_commit(patch, commits=commits)
        unsure = rule_lab.run_node("clean")
    assert (unsure.state, unsure.output) == ("commit_unknown", None)
    assert rule_lab.reconcile().settled == 1
    assert rule_lab.read(unsure.id).state == ("succeeded" if commits else "failed")
    done = rule_lab.run_node("clean")
    assert (done.state, done.attempt) == ("succeeded", 1 if commits else 2)
    assert warehouse.rows(STAGED) == sorted((it.key,) for it in done.results)


@pytest.mark.parametrize("ending", ["cancelled", "timeout"])
async def test_a_statement_that_is_given_up_stops_on_the_server(rule_lab, warehouse, ending):
    sleeping = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = $1"
    warehouse.execute("""
        ALTER TABLE regions RENAME TO fast;
        CREATE VIEW regions AS SELECT fast.* FROM fast, pg_sleep(600)
    """)
    rule_lab.set(limits={"timeout_seconds": 1 if ending == "timeout" else 600})
    call = asyncio.create_task(rule_lab.execute("clean"))
    if ending == "cancelled":
        await eventually(lambda: warehouse.rows(sleeping, warehouse.address.database))
        await cancel_rule_run(rule_lab.lab(), run=rule_lab.runs()[0].id)
    assert (await call).run.failure == ending
    await eventually(lambda: not warehouse.rows(sleeping, warehouse.address.database), seconds=30)
