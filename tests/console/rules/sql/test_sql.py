"""The SQL back end against the worker, on the same tables of a real PostgreSQL."""

import asyncio
from collections import Counter

import pytest

from console.rules.sources.datasets import Table
from console.rules.sources.postgres_tables import quoted
from console.rules.sql.run import run_in_sql
from console.rules.sql.terms import Inexact
from tests.support.rule_cases import Case, family
from tests.support.rule_plans import col, comparable, compiled, lookup, plan_of, rule

SEEDS = range(140)
STORED_AS = {"exact": "numeric", "float64": "float8"}
RESULTS = {"output": ("public", 'out"put'), "quarantine": ("public", "quarantine")}


@pytest.fixture(scope="module")
def database(postgres):
    return postgres.new_database()


@pytest.fixture
async def connection(database):
    connection = await database.connect()
    await connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    yield connection
    await connection.close()


def tables_of(database, plan):
    datasets = compiled(plan).datasets
    return {name: Table("postgresql", database.address, name, ("place",)) for name in datasets}


async def in_sql(connection, database, plan):
    async with connection.transaction(isolation="repeatable_read"):
        return await run_in_sql(connection, compiled(plan), tables_of(database, plan), **RESULTS)


async def rows_of(connection, which):
    listed = await connection.fetch(f"SELECT * FROM {quoted(*RESULTS[which])} ORDER BY _row")
    return [dict(row) for row in listed]


async def result_tables(connection):
    names = [name for _, name in RESULTS.values()] + ["labdeck_marked"]
    return await connection.fetch("SELECT FROM pg_class WHERE relname = ANY($1)", names)


async def compare_back_ends(connection, database, bench, plan):
    sql = await in_sql(connection, database, plan)
    ran = await asyncio.to_thread(bench.run, plan, **tables_of(database, plan))
    assert (sql.failure, sql.tally, sql.findings) == (ran.failure, ran.outcome.tally, ran.findings)
    if sql.failure and not ran.outcome.quarantine:
        assert not await result_tables(connection)
        return sql
    quarantine = await connection.fetch("SELECT _row, _rules FROM quarantine ORDER BY _row")
    assert [tuple(row) for row in quarantine] == ran.set_aside
    if sql.failure:
        assert len(await result_tables(connection)) == 1
        return sql
    output = [dict(list(row.items())[:-1]) for row in await rows_of(connection, "output")]
    assert comparable(output) == comparable(ran.output.to_dicts())
    assert sql.output_rows == len(output)
    return sql


async def load(connection, case):
    for name, columns in case.declared.items():
        kinds = (f"{quoted(it)} {STORED_AS.get(family(c), family(c))}" for it, c in columns.items())
        await connection.execute(f"CREATE TABLE {quoted(name)} (place int, {', '.join(kinds)})")
        rows = [(place, *row.values()) for place, row in enumerate(case.data[name])]
        await connection.copy_records_to_table(name, records=reversed(rows))


async def test_random_plans_give_equal_rows_and_counts(connection, database, bench):
    ends = Counter()
    for seed in SEEDS:
        case = Case(seed, as_text=False)
        await connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        await connection.reload_schema_state()
        await load(connection, case)
        try:
            ends[(await compare_back_ends(connection, database, bench, case.plan)).failure] += 1
        except Inexact:
            ends["inexact"] += 1
            assert not await result_tables(connection)
        except Exception as error:
            error.add_note(f"seed {seed}: {case.plan}")
            raise
    assert ends[None] > len(SEEDS) / 2.5 and ends["rules"] and not ends["input"], ends


async def test_values_past_the_types_are_quarantined_alike(connection, database, bench):
    await connection.execute(
        """CREATE TABLE main (place int, n numeric, d date, t timestamptz, i int4);
        INSERT INTO main VALUES (1, 1.5, '2024-01-01', '2024-01-01 10:00+08', 127),
            (2, 'NaN', 'infinity', '-infinity', 128),
            (3, 'Infinity', '0001-12-31 BC', '10000-01-01 00:00+00', -129)"""
    )
    plan = plan_of({"n": "decimal(3,1)", "d": "date", "t": "timestamptz", "i": "int8"})
    sql = await compare_back_ends(connection, database, bench, plan)
    assert [(it.name, it.failed) for it in sql.tally.rules] == [(f"type:{it}", 2) for it in "ndti"]


async def test_a_columns_collation_does_not_change_order_or_equality(connection, database, bench):
    await connection.execute(
        """CREATE COLLATION loose
            (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
        CREATE TABLE main (place int, t text COLLATE loose);
        INSERT INTO main VALUES (1, 'a'), (2, 'B'), (3, 'A'), (4, 'á')"""
    )
    totals = {"op": "aggregate", "by": ["t"], "values": {"rows": {"count": "*"}}}
    plan = plan_of({"t": "text"}, {"op": "deduplicate", "keys": ["t"]}, totals)
    await compare_back_ends(connection, database, bench, plan)
    assert [row["t"] for row in await rows_of(connection, "output")] == ["A", "B", "a", "á"]


async def test_names_and_constants_stay_text(connection, database, bench):
    odd = "'); DROP TABLE main; --$1\\"
    await connection.execute(f"CREATE TABLE main (place int, {quoted(odd)} text)")
    await connection.execute("INSERT INTO main VALUES (1, $1), (2, 'other')", odd)
    plan = plan_of({odd: {"type": "text", "nullable": False}}, rule({"eq": [col(odd), odd]}))
    await compare_back_ends(connection, database, bench, plan)
    assert await rows_of(connection, "output") == [{odd: odd, "_row": 1}]


@pytest.mark.parametrize(
    ("columns", "step", "why"),
    [
        ({"t": "int64"}, None, "from text by its own rules"),
        ({"n": {"type": "int64", "round": "half_even"}}, None, "no half_even"),
        ({"t": "text"}, {"op": "mask", "column": "t", "policy": "hash"}, "never sent"),
        ({"t": "text"}, {"op": "normalize", "column": "t", "apply": ["upper"]}, "only on ASCII"),
        ({"t": "text"}, rule({"eq": [col("t"), "\0"]}), "NUL"),
        ({"f": "float64"}, {"op": "aggregate", "by": [], "values": {"s": {"sum": "f"}}}, "sum"),
        (
            {"f": "float64"},
            {"op": "aggregate", "by": [], "values": {"xmin": {"count": "f"}}},
            "xmin",
        ),
        ({"f": "float64", "n": "int64"}, rule({"gt": [col("f"), col("n")]}), "with a float"),
        ({"f": "float64", "n": "decimal(2,1)"}, rule({"gt": [col("n"), col("f")]}), "with a float"),
        (
            {"f": "float64"},
            {"op": "aggregate", "by": ["f"], "values": {"n": {"count": "*"}}},
            "sign",
        ),
    ],
)
async def test_it_says_why_sql_cannot_match(connection, database, columns, step, why):
    await connection.execute("CREATE TABLE main AS SELECT 1 place, 'ß' t, 1.5 n, 0.1::float8 f")
    async with connection.transaction(isolation="repeatable_read"):
        plan = plan_of(columns, *filter(None, [step]))
        with pytest.raises(Inexact, match=why):
            await run_in_sql(connection, compiled(plan), tables_of(database, plan), **RESULTS)
        assert not await result_tables(connection)  # The caller's transaction is still usable.


async def test_duplicate_lookup_keys_fail_both_back_ends(connection, database, bench):
    await connection.execute(
        """CREATE TABLE main AS SELECT 1 place, 8 k;
        CREATE TABLE other AS SELECT * FROM (VALUES (8, 'x'), (8, 'y')) AS it(k, v)"""
    )
    plan = plan_of({"k": "int64"}, lookup("other", ["k"], {"k": "int64", "v": "text"}))
    sql = await compare_back_ends(connection, database, bench, plan)
    assert sql.failure == "rules" and "lookup other" in sql.findings[0]


async def test_rows_that_tie_go_by_their_values_on_both_back_ends(connection, database, bench):
    await connection.execute(
        """CREATE TABLE main (place int, "T" char(3), n numeric);
        INSERT INTO main VALUES (1, 'b', 1), (1, 'a', 10), (1, 'a', 2), (0, 'z', 0)"""
    )
    plan = plan_of({"t": "text", "number": {"type": "int64", "source": "n"}})
    sql = await compare_back_ends(connection, database, bench, plan)
    assert "(place) is not unique" in sql.findings[0]
    rows = [(it["t"], it["number"]) for it in await rows_of(connection, "output")]
    assert rows == [("z", 0), ("a", 2), ("a", 10), ("b", 1)]


@pytest.mark.parametrize(("within", "failure"), [("3d", None), ("1d", "rules")])
@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
async def test_fresh_data_on_both_back_ends(connection, database, bench, kind, within, failure):
    await connection.execute(
        f"""SET TimeZone = 'UTC'; CREATE TABLE main (place int, t {kind});
        INSERT INTO main VALUES (1, now() - interval '49h'), (2, '9999-12-31'), (3, NULL)"""
    )
    plan = plan_of({"t": kind}, require={"fresh": {"column": "t", "within": within}})
    assert (await compare_back_ends(connection, database, bench, plan)).failure == failure


async def test_the_longest_plan_runs(connection, database, bench):
    await connection.execute("CREATE TABLE main AS SELECT generate_series(1, 300) place")
    checks = ({"ne": [col("place"), number]} for number in range(200))
    steps = (rule(it, ("reject", "quarantine")[at % 2], f"r{at}") for at, it in enumerate(checks))
    sql = await compare_back_ends(connection, database, bench, plan_of({"place": "int64"}, *steps))
    assert sql.output_rows == 101
