"""Tables of real PostgreSQL, MySQL and MariaDB servers arrive exactly."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest
from msgspec.structs import replace

from console.rules.limits import Limits
from console.rules.sources.datasets import Table
from tests.support.labs import execute
from tests.support.ports import free_port
from tests.support.rule_plans import lookup, plan_of

pytestmark = pytest.mark.slow

MYSQLS = pytest.mark.parametrize("server", ["mariadb", "mysql"], indirect=True)
POSTGRES = pytest.mark.parametrize("server", ["postgresql"], indirect=True)


@dataclass
class Server:
    engine: str
    address: object
    execute: object

    def table(self, columns, rows, order_by=("id",)):
        self.execute(f"CREATE TABLE it (id int, {columns})")
        self.execute(f"INSERT INTO it VALUES {rows}")
        return Table(self.engine, self.address, "it", order_by)


@pytest.fixture(params=["postgresql", "mariadb", "mysql"])
def server(request):
    if request.param == "postgresql":
        database = request.getfixturevalue("postgres").new_database()
        return Server("postgresql", database.address, database.execute)
    lab = request.getfixturevalue(f"{request.param}_lab")
    connection = lab.connect(sql_mode="NO_BACKSLASH_ESCAPES")
    address = replace(lab.pool.slot("a").address("source"), database=connection.db.decode())
    return Server("mysql", address, lambda statement: execute(connection, statement))


def test_digits_text_and_null_keys_survive_in_order(bench, server):
    wide, odd = "1234567890123456.123456789012345678", '\ufeff"a",\\N😀\n\r'
    table = server.table(
        "n decimal(34,18), f double precision, t text",
        f"(9, {wide}, 0.30000000000000004e0, '{odd}'), (2, 0.123456789012345678, 1e300, ''),"
        "(1, NULL, NULL, NULL)",
    )
    ran = bench.run(plan_of({"n": "decimal(34,18)", "f": "float64", "t": "text"}), table)
    assert ran.output.rows() == [
        (None, None, None),
        (Decimal("0.123456789012345678"), 1e300, ""),
        (Decimal(wide), 0.1 + 0.2, odd),
    ]
    assert bench.run(plan_of({"t": "text"}), table).output["t"].to_list() == [None, "", odd]
    assert bench.run(plan_of({"n": "decimal(34,10)"}), table).counts["quarantined"] == 2


def test_a_row_with_a_null_key_is_not_dropped(bench, server):
    table = server.table("n int", "(1, 0), (2, 0), (NULL, 0), (9, 0)")
    assert set(bench.run(plan_of({"id": "int64"}), table).output["id"]) == {1, 2, None, 9}


def test_many_batches(bench, server):
    digits = " UNION ALL ".join(f"SELECT {it} AS d" for it in range(40))
    server.execute(
        "CREATE TABLE it AS SELECT a.d * 1600 + b.d * 40 + c.d AS id, repeat('x\n', 50) AS t "
        f"FROM ({digits}) a, ({digits}) b, ({digits}) c"
    )
    table = Table(server.engine, server.address, "it", ("id",))
    plan = plan_of({"id": "int64", "t": "text"})
    assert bench.run(plan, table).output.rows() == [(it, "x\n" * 50) for it in range(64_000)]
    assert "(max_rows)" in bench.run(plan, table, Limits(max_rows=1000)).refusal


def test_what_is_refused(bench, server):
    table, plan = server.table("n int", "(1, 5), (2, 5)"), plan_of({"n": "int64"})
    assert (
        "order_by: there is no column" in bench.run(plan, replace(table, order_by=("x",))).refusal
    )
    assert "no column 'm'" in bench.run(plan_of({"m": "int64"}), table).refusal
    assert "go`ne" in bench.run(plan, replace(table, table="go`ne")).refusal
    for failure, address in (
        ("login", replace(table.address, password="wrong")),
        ("source", replace(table.address, port=free_port())),
    ):
        assert bench.run(plan, replace(table, address=address)).failure == failure


def test_a_table_with_no_unique_key_has_one_order(bench, server):
    rows = "(2, 'a'), (10, 'b'), (NULL, 'a'), (2, NULL), (2, 'B'), (2, 'a'), (2, 'A')"
    table, plan = server.table("t text", rows), plan_of({"ID": "int64", "t": "text"})
    right = [(2, "A"), (2, "B"), (2, "a"), (2, "a"), (2, None), (10, "b"), (None, "a")]
    ran = bench.run(plan, replace(table, order_by=()))
    assert (ran.output.rows(), ran.findings) == (right, ())
    ran = bench.run(plan, table)
    assert set(ran.output.rows()) == set(right) and "(id) is not unique" in ran.findings[0]


def test_short_floats_and_padded_text_read_as_from_parquet(bench, server):
    short = "real" if server.engine == "postgresql" else "float"
    table = server.table(f"f {short}, c char(5)", "(1, 19.99, 'EU'), (2, 0.1, 'ASIA')")
    file = {"f": pl.Series([19.99, 0.1], dtype=pl.Float32), "c": ["EU", "ASIA"]}
    plan = plan_of({"f": "float64", "d": {"type": "decimal(9,2)", "source": "f"}, "c": "text"})
    right = [(19.99, Decimal("19.99"), "EU"), (0.1, Decimal("0.10"), "ASIA")]
    assert [bench.run(plan, it).output.rows() for it in (table, file)] == [right, right]


def test_a_draft_reads_a_table_whole(bench, server):
    table = server.table(
        "n decimal(7,2), d date, t text, f double precision", "(1, 1.50, '2024-01-31', '007', 0.5)"
    )
    plan, _ = bench.draft(table)
    types = [it["type"] for it in plan["input"]["columns"].values()]
    assert types == ["int64", "decimal(18,2)", "date", "text", "float64"]
    assert bench.run(plan, table).output.rows() == [(1, 1.5, date(2024, 1, 31), "007", 0.5)]


@MYSQLS
def test_init_connect_cannot_narrow_the_character_set(bench, server):
    table = server.table("t varchar(9) CHARACTER SET utf8mb4", "(1, '𠮷田'), (2, '𠀋田')")
    user = "'narrow'@'127.0.0.1'"  # init_connect passes over administrators.
    server.execute(f"CREATE USER {user} IDENTIFIED BY 'a-long-password'")
    try:
        server.execute(f"GRANT SELECT ON it TO {user}")
        server.execute("SET GLOBAL init_connect = 'SET NAMES utf8'")
        address = replace(server.address, user="narrow", password="a-long-password")
        plan = plan_of({"t": "text"}, {"op": "deduplicate", "keys": ["t"]})
        ran = bench.run(plan, replace(table, address=address))
    finally:
        server.execute("SET GLOBAL init_connect = ''")
        server.execute(f"DROP USER {user}")
    assert ran.output["t"].to_list() == ["𠮷田", "𠀋田"]


@POSTGRES
@pytest.mark.parametrize("name", ["it", "seen"])
def test_row_level_security_is_refused_unless_accepted(bench, server, name):
    table, role = server.table("n int", "(1, 1), (2, 2)"), f"of_{server.address.database}"
    server.execute(
        f"""CREATE ROLE {role} LOGIN PASSWORD 'a-long-password'; GRANT SELECT ON it TO {role};
        ALTER TABLE it ENABLE ROW LEVEL SECURITY; CREATE POLICY one ON it USING (n = 1);
        CREATE VIEW seen AS SELECT * FROM it; ALTER VIEW seen OWNER TO {role}"""
    )
    plan, address = plan_of({"n": "int64"}), replace(table.address, user=role)
    partly = replace(table, table=name, address=replace(address, password="a-long-password"))
    assert "accept_row_security = true" in bench.run(plan, partly).refusal
    assert bench.run(plan, replace(partly, accept_row_security=True)).output.rows() == [(1,)]
    assert bench.run(plan, table).counts["output"] == 2


def test_a_lookup_needs_no_order(bench, server):
    plan = plan_of({"id": "int64"}, lookup("names", ["id"], {"id": "int64", "t": "text"}))
    ran = bench.run(plan, {"id": [2, 1]}, names=server.table("t text", "(1, 'one')", order_by=()))
    assert ran.output.rows() == [(2, None), (1, "one")]


@POSTGRES
def test_postgres_types_whatever_the_servers_settings(bench, server):
    for setting in ("TimeZone = 'Asia/Kolkata'", "DateStyle = German", "extra_float_digits = -5"):
        server.execute(f"ALTER DATABASE {server.address.database} SET {setting}")
    server.execute("CREATE DOMAIN moment AS timestamptz")
    table = server.table(
        "t moment, d date, n numeric, b bool, m money, f float8",
        "(1, '2024-01-02 03:04:05.678901+08', '2024-01-02', 1.005, true, 1234.5, 0.1234567890123),"
        "(2, 'infinity', '0044-03-15 BC', 'NaN', NULL, NULL, NULL)",
    )
    columns = {"t": "timestamptz", "d": "date", "n": "decimal(4,3)", "b": "bool"}
    ran = bench.run(plan_of(columns | {"m": "decimal(9,2)", "f": "float64"}), table)
    moment = datetime(2024, 1, 1, 19, 4, 5, 678901, UTC)
    right = (moment, date(2024, 1, 2), Decimal("1.005"), True, Decimal("1234.5"), 0.1234567890123)
    assert ran.output.rows() == [right]
    assert ran.set_aside == [(2, ["type:t", "type:d", "type:n"])]
    assert ran.quarantine["t"].to_list() == ["infinity"]
    assert "declare it as timestamptz" in bench.run(plan_of({"t": "timestamp"}), table).refusal


@POSTGRES
def test_a_servers_error_does_not_quote_a_cell(bench, server):
    table = server.table("t text", "(1, 'swordfish')")
    server.execute("CREATE VIEW broken AS SELECT id, t::int AS n FROM it")
    ran = bench.run(plan_of({"n": "int64"}), replace(table, table="broken"))
    assert ran.failure == "source" and "22P02" in ran.findings[0]
    assert "swordfish" not in ran.findings[0]


@MYSQLS
def test_mysql_types_whatever_the_servers_settings(bench, server):
    server.execute("SET time_zone = '+08:00'")
    table = server.table(
        "tiny tinyint(1), big bigint unsigned, f float, bits bit(8), ts timestamp(6) NULL,"
        "dt datetime, span time, latin varchar(9) CHARACTER SET latin1, raw blob",
        "(1, 0, 18446744073709551615, 16777215, b'101', '2024-01-01 08:00:00.000001',"
        " '2024-01-01 08:00:00', '100:00:00', 'é', ''),"
        "(2, 2, 0, 0, 0, NULL, NULL, NULL, NULL, NULL),"
        "(3, -5, 0, 0, 0, NULL, NULL, NULL, NULL, NULL),"
        "(4, 0, 0, 0, 0, '0000-00-00', '2024-00-10', NULL, NULL, NULL)",
    )
    columns = {
        "tiny": "int8",
        "big": "uint64",
        "f": "float64",
        "bits": "uint8",
        "ts": "timestamptz",
    }
    columns |= {
        "dt": {"type": "timestamptz", "zone": "Asia/Shanghai"},
        "span": "text",
        "latin": "text",
    }
    server.execute("SET GLOBAL time_zone = '-05:00', GLOBAL sql_select_limit = 1")
    try:
        ran = bench.run(plan_of(columns), table)
    finally:
        server.execute("SET GLOBAL time_zone = DEFAULT, GLOBAL sql_select_limit = DEFAULT")
    midnight = datetime(2024, 1, 1, tzinfo=UTC)
    right = (
        0,
        2**64 - 1,
        16777215.0,
        5,
        midnight.replace(microsecond=1),
        midnight,
        "100:00:00",
        "é",
    )
    assert ran.output.row(0) == right
    assert ran.output["tiny"].to_list() == [0, 2, -5]
    assert ran.set_aside == [(4, ["type:ts", "type:dt"])]
    assert "is blob, not text" in bench.run(plan_of({"raw": "text"}), table).refusal
