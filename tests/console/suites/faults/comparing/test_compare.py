import random
from collections import Counter

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from console.suites.faults.comparing.buckets import BUCKET_BYTES, SAMPLE_ROWS, Buckets

TABLES = ("--source", "pekko_test_shared_wire.t", "--state", "pekko_test_shared_state.t")
ENGINES = pytest.mark.parametrize("engine", ["mariadb_lab", "mysql_lab"])


def fill(lab, role, columns, *rows):
    lab.sql(f"CREATE TABLE t ({columns})", role=role)
    if rows:
        lab.sql(f"INSERT INTO t VALUES {', '.join(rows)}", role=role)


def test_each_kind_of_wrong_row_is_counted_and_sampled(mariadb_lab):
    lab, columns = mariadb_lab, "shop CHAR(2), id INT, note TEXT"
    fill(lab, "source", columns, *(f"('eu', {it}, 'n')" for it in range(1, 13)))
    copied = [*range(1, 9), 2, 2, 11, 12, 99]
    fill(lab, "state", f"{columns}, own INT", *(f"('eu', {it}, 'n', 0)" for it in copied))
    lab.sql("UPDATE t SET note = IF(id = 3, NULL, 'N') WHERE id IN (3, 4)", role="state")

    done = lab.cli("compare", "a", *TABLES, "--key", "shop", "ID")
    assert done.returncode == 1
    assert done.stdout.splitlines() == [
        "pekko_test_shared_state.t (13 rows) against pekko_test_shared_wire.t (12 rows): "
        "2 missing, 1 extra, 1 doubled, 2 differing",
        "  missing: shop='eu', id=9",
        "  missing: shop='eu', id=10",
        "  extra: shop='eu', id=99",
        "  doubled: shop='eu', id=2, 3 times",
        "  differing: shop='eu', id=3; note is NULL, not 'n'",
        "  differing: shop='eu', id=4; note is 'N', not 'n'",
    ]
    found = lab.cli("compare", "a", *TABLES, "--key", "shop,id", "--columns", "id", "--json").json
    assert (found["differing"], found["missing"], found["equal"]) == (0, 2, False)


NEARLY = {
    "BIGINT UNSIGNED": ("18446744073709551615", "18446744073709551614"),
    "DECIMAL(40, 20)": ("100.00000000000000000001", "100"),
    "DECIMAL(5, 0)": ("100", "10"),
    "FLOAT": ("1.0000001", "1.0000002"),
    "DOUBLE": ("1.5e300", "1.5e30"),
    "DATETIME(6)": ("'2026-01-01 00:00:00.000001'", "'2026-01-01'"),
    "VARCHAR(9)": ("'a '", "'a'"),
    "TEXT CHARACTER SET utf8mb4": ("'𠮷田'", "'𠀋田'"),
    "TINYTEXT": ("''", "NULL"),
    "BLOB": ("x'ff'", "x'fe'"),
    "BIT(9)": ("256", "0"),
    "JSON": ("'[1]'", "'[1.0]'"),
    "POINT": ("POINT(1, 2)", "POINT(1, 3)"),
    "LONGBLOB": ("REPEAT('a', 9000000)", "REPEAT('b', 9000000)"),
}


@ENGINES
def test_values_are_exact_whatever_their_type(engine, request):
    lab = request.getfixturevalue(engine)
    columns = "id INT, " + ", ".join(f"c{at} {kind}" for at, kind in enumerate(NEARLY))
    for side, role in enumerate(("source", "state")):
        fill(lab, role, columns)
        for at, values in enumerate(NEARLY.values()):
            rows = f"({at}, {values[side]}), (100 + {at}, {values[0]})"
            lab.sql(f"INSERT INTO t (id, c{at}) VALUES {rows}", role=role)
    found = lab.cli("compare", "a", *TABLES, "--key", "id", "--json").json
    assert (found["differing"], found["source_rows"]) == (len(NEARLY), 2 * len(NEARLY))


def test_a_wider_column_holds_the_same_value(mariadb_lab):
    row = "(7, 1.5, 100, '2026-01-01 10:00:00', '2026-01-02')"
    fill(
        mariadb_lab, "source", "id INT(5) ZEROFILL, a DECIMAL(4,2), b INT, c TIMESTAMP, d DATE", row
    )
    wider = "ID BIGINT, a DECIMAL(9,5), b DECIMAL(9,1), c TIMESTAMP(6), d DATETIME(3)"
    fill(mariadb_lab, "state", wider, row)
    done = mariadb_lab.cli("--readonly", "compare", "a", *TABLES, "--key", "id")
    assert (done.returncode, done.stdout.rpartition(": ")[2]) == (0, "equal\n")
    assert not list((mariadb_lab.pool.state_folder / "comparing").iterdir())


def test_what_cannot_be_compared_is_refused_with_its_cause(mariadb_lab):
    def said(*words, code=2):
        done = mariadb_lab.cli("compare", "a", *words)
        assert done.returncode == code
        return done.stderr

    fill(mariadb_lab, "source", "id INT, v INT", "(1, 1)", "(1, 2)")
    assert "state server has no table pekko_test_shared_state.t" in said(*TABLES, "--key", "id")
    fill(mariadb_lab, "state", "id INT")
    assert "has no column 'v'; list those to compare" in said(*TABLES, "--key", "id")
    assert "has no column 'nope'" in said(*TABLES, "--key", "nope")
    assert "not unique in pekko" in said(*TABLES, "--key", "id", "--columns", "id")
    assert "DATABASE.TABLE" in said("--source", "t.", "--state", "t", "--key", "id")
    bare = ("--source", "t", "--key", "id", "--state")  # Each is in its server's own database.
    assert "state server has no table pekko_test_shared_state.u" in said(*bare, "u")
    assert "t on the state server has no column 'v'" in said(*bare, "t")
    assert mariadb_lab.cli("--owner", "bob", "acquire", "a").returncode == 0
    assert "bob" in said(*TABLES, "--key", "id", code=4)


values = st.sampled_from([None, "", "a", "A", "1"])
keys = st.tuples(values, values)


@settings(max_examples=40)
@given(st.dictionaries(keys, values), st.lists(st.tuples(keys, values)), st.integers(1, 4))
def test_buckets_agree_with_a_plain_comparison(tmp_path_factory, source, state, count):
    buckets = Buckets(tmp_path_factory.mktemp("b"), ["a", "b", "v"], 2, count * BUCKET_BYTES)
    for side, rows in (("source", list(source.items())), ("state", state)):
        cut = random.Random(count).randint(0, len(rows))
        for part in (rows[:cut], rows[cut:]):
            flat = [(*key, value) for key, value in part]
            buckets.add(side, pl.DataFrame(flat, dict.fromkeys("xyz", pl.String), orient="row"))
    list(buckets.compare_each())

    times, copy = Counter(key for key, _ in state), dict(state)
    expected = Counter(
        missing=len(source.keys() - copy),
        extra=len(copy.keys() - source),
        doubled=sum(times[it] > 1 for it in source),
        differing=sum(times[it] == 1 and copy[it] != source[it] for it in source),
    )
    assert buckets.counts == +expected
    assert len(buckets.sample) == sum(min(it, SAMPLE_ROWS) for it in expected.values())
