"""A stored value becomes its declared type exactly, or its row is quarantined."""

import math
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from console.rules.engine.values.casts import cast_column
from console.rules.plans.format import Column
from tests.support import rule_reference
from tests.support.rule_plans import comparable, plan_of

UNFIT = "quarantined"
SHANGHAI = {"type": "timestamptz", "zone": "Asia/Shanghai"}
PARIS = {"type": "timestamptz", "zone": "Europe/Paris"}


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def results(bench, column, stored):
    ran = bench.run(plan_of({"x": column}), {"x": stored})
    unfit = {row for row, _ in ran.set_aside}
    kept = (row["x"] for row in comparable(ran.output.to_dicts()))
    return [UNFIT if row in unfit else next(kept) for row in range(1, len(stored) + 1)]


@pytest.mark.parametrize(
    ("column", "fitting", "unfit"),
    [
        (
            "int8",
            {"-128": -128, " +7 ": 7, "007": 7, "3.00": 3, "1e2": 100, "-0": 0, "0e9999": 0},
            ["128", "1.5", "1,000", "1 000", "1_0", "0x10", "٣", "", "NULL", "1e9999", "(5)", "5%"],
        ),
        ("uint64", {"18446744073709551615": 2**64 - 1}, ["-1", "18446744073709551616"]),
        (
            "decimal(4,2)",
            {"99.99": Decimal("99.99"), ".5": Decimal("0.5"), "-0.10000": Decimal("-0.1")},
            ["100", "0.001", "1,5", "$5", "NaN", "Infinity", "1." + "0" * 90 + "1"],
        ),
        ("decimal(38,0)", {"9" * 38: Decimal("9" * 38)}, ["1" + "0" * 38]),
        ({"type": "decimal(4,2)", "round": "half_even"}, {"2.665": Decimal("2.66")}, ["99.995"]),
        (
            {"type": "decimal(9,3)", "decimal_mark": ","},
            {"1,5": Decimal("1.5")},
            ["1.234", "1.234,5"],
        ),
        (
            "float64",
            {"0.1": 0.1, "NaN": "NaN", "-Infinity": -math.inf, "0e5": 0.0, "1e23": 1e23},
            ["1e999", "1e-999", "9007199254740993", "1,5", "abc"],
        ),
        ("bool", {"TRUE": True, "f": False, "1": True, " no": False}, ["2", "on", ""]),
        (
            "date",
            {"2024-02-29": date(2024, 2, 29), "2024/1/5 00:00:00": date(2024, 1, 5)},
            ["2023-02-29", "0000-00-00", "0000-01-01", "01/02/2024", "24-01-02", "45292"],
        ),
        ("date", {}, ["2024-01-01 00:00:01", "2024-01-01T00:00Z", "infinity", "2024-01-01 BC"]),
        ({"type": "date", "format": "%d/%m/%Y"}, {"1/2/2024": date(2024, 2, 1)}, ["01/02/24"]),
        (
            "timestamp",
            {"2024-01-01T1:02:03.4560000": datetime(2024, 1, 1, 1, 2, 3, 456000)},
            ["2024-01-01 00:00:60", "2024-01-01 24:00", "2024-01-01 00:00:00.0000001"],
        ),
        ("timestamp", {"9999-12-31 23:59:59.999999": datetime.max}, ["2024-01-01 00:00+01"]),
        (
            SHANGHAI,
            {"2024-01-01 08:00:00": utc(2024, 1, 1), "2024-01-01 05:30+0530": utc(2024, 1, 1)},
            ["2024-01-01 08:00 CST", "2024-01-01 08:00+24:00"],
        ),
        (
            PARIS,
            {"2024-10-27 02:30+02": utc(2024, 10, 27, 0, 30), "2024-07-01": utc(2024, 6, 30, 22)},
            ["2024-10-27 02:30", "2024-03-31 02:30"],
        ),
        (
            PARIS,
            {"2099-07-01 12:00": utc(2099, 7, 1, 10), "2150-07-01 12:00": utc(2150, 7, 1, 10)},
            [],
        ),
        ("timestamptz", {"2024-01-01 00:00 UTC": utc(2024, 1, 1)}, ["2024-01-01 00:00"]),
        (
            SHANGHAI | {"format": "%b %d, %Y %I:%M %p"},
            {"Jan 2, 2024 8:00 PM": utc(2024, 1, 2, 12)},
            ["Jan 2, 2024 13:00 PM"],
        ),
    ],
)
def test_text(bench, column, fitting, unfit):
    got = results(bench, column, [*fitting, *unfit, None])
    assert got == [*fitting.values(), *[UNFIT] * len(unfit), None]


@pytest.mark.parametrize(
    ("column", "stored", "expected"),
    [
        ("int8", pl.Series([127, 128]), [127, UNFIT]),
        ("int64", pl.Series([2.0, 2.5, 2.0**62, 1e19, math.nan]), [2, UNFIT, 2**62, UNFIT, UNFIT]),
        ("int64", pl.Series([Decimal("2.0"), Decimal("2.5")]), [2, UNFIT]),
        ("float64", pl.Series([2**53, 2**53 + 1, 2**63 - 1]), [2.0**53, UNFIT, UNFIT]),
        ("float64", pl.Series([0.5], dtype=pl.Float32), [0.5]),
        ("decimal(3,1)", pl.Series([99, 100]), [Decimal(99), UNFIT]),
        ("decimal(3,1)", pl.Series([Decimal("1.50"), Decimal("1.55")]), [Decimal("1.5"), UNFIT]),
        ("decimal(3,2)", pl.Series([Decimal("1.5"), Decimal("10.5")]), [Decimal("1.5"), UNFIT]),
        ("decimal(3,1)", pl.Series([Decimal("1.5"), Decimal("100.5")]), [Decimal("1.5"), UNFIT]),
        ("decimal(9,2)", pl.Series([0.1, 0.1 + 0.2, 1e-7]), [Decimal("0.1"), UNFIT, UNFIT]),
        ({"type": "decimal(3,1)", "decimal_mark": ","}, pl.Series([1.5]), [Decimal("1.5")]),
        ("bool", pl.Series([0, 1, 2]), [False, True, UNFIT]),
        ("text", pl.Series(["a"], dtype=pl.Categorical), ["a"]),
        ("int8", pl.Series(["7", "x"], dtype=pl.Categorical), [7, UNFIT]),
        ("text", pl.Series([7]), ["7"]),
        ("date", pl.Series([None]), [None]),
        ("date", pl.Series([0, 3_000_000]).cast(pl.Date), [date(1970, 1, 1), UNFIT]),
        (
            "date",
            pl.Series([datetime(1960, 1, 1), datetime(1960, 1, 1, 1)]),
            [date(1960, 1, 1), UNFIT],
        ),
        ("timestamp", pl.Series([0, 1]).cast(pl.Datetime("ns")), [datetime(1970, 1, 1), UNFIT]),
        ("timestamp", pl.Series([2**62]).cast(pl.Datetime("ms")), [UNFIT]),
        (SHANGHAI, pl.Series([datetime(2024, 1, 1, 8)]), [utc(2024, 1, 1)]),
        (SHANGHAI, pl.Series([utc(2024, 1, 1)]), [utc(2024, 1, 1)]),
        (SHANGHAI, pl.Series([2**63 - 1]).cast(pl.Datetime("us", "UTC")), [UNFIT]),
    ],
)
def test_typed_values(bench, column, stored, expected):
    assert results(bench, column, stored) == expected


@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_a_moment_is_read_alike_alone_and_among_other_shapes(kind):
    days = ["2024-10-27", "0000-01-01", "2023-02-29", "9999-12-31"]
    clocks = ["", " 02:30:00", "T00:00:00", " 24:00:00", " 23:59:59.5+00", "T01:00:00Z"]
    texts = pl.DataFrame({"x": [day + clock for day in days for clock in clocks]})
    column = Column(kind, zone="Europe/Paris" if kind == "timestamptz" else None)
    cast = cast_column(pl.col("x"), pl.String(), column, typed=False)
    alone = pl.concat(row.select(cast) for row in texts.iter_slices(1))
    assert alone.equals(texts.select(cast)) and 0 < alone["x"].null_count() < alone.height


@pytest.mark.parametrize(
    ("column", "stored", "cause"),
    [
        ("timestamp", [utc(2024, 1, 1)], "declare it as timestamptz"),
        ("timestamptz", [datetime(2024, 1, 1)], "must give it a zone"),
        ("date", [20240101], "is Int64, not date"),
        ("text", [[1]], "is nested, not text"),
    ],
)
def test_a_column_that_cannot_become_its_type_is_refused(bench, column, stored, cause):
    assert cause in bench.run(plan_of({"x": column}), {"x": stored}).refusal


@settings(max_examples=60)
@given(
    st.lists(st.from_regex(r"[+-]?[0-9]{0,22}[0-9]\.?[059]{0,22}(e-?[0-9]{1,2})?", fullmatch=True)),
    st.sampled_from(["int64", "uint8", "decimal(38,18)", "decimal(5,2)", "decimal(3,3)"]),
    st.sampled_from([None, "half_away_from_zero", "half_even", "toward_zero"]),
)
def test_any_number_is_cast_as_exact_fractions_would_be(texts, kind, rounding):
    cast = cast_column(pl.col("x"), pl.String(), Column(kind, round=rounding), typed=False)
    got = pl.DataFrame({"x": texts}, {"x": pl.String}).select(cast).to_series().to_list()
    right = (rule_reference.typed(text, {"type": kind, "round": rounding}) for text in texts)
    assert got == [None if it is rule_reference.UNFIT else it for it in right]
