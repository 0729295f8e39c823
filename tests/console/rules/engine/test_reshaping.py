"""Rename, drop, keys with different names, and derived columns. Random plans have more."""

import re
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from console.base.errors import BadInput
from tests.support.rule_plans import col, compiled, derive, lookup, plan_of


def test_one_table_is_looked_up_twice_under_other_names(bench):
    def airport(key):
        columns = {"faa": "text", f"{key} name": {"type": "text", "source": "name"}}
        return lookup("airports", {key: "faa"}, columns)

    swap = {"op": "rename", "columns": {"origin name": "from", "dest": "origin name"}}
    steps = airport("origin"), airport("dest"), {"op": "drop", "columns": ["origin"]}, swap
    plan = plan_of({"origin": "text", "dest": "text"}, *steps)
    ran = bench.run(plan, "origin,dest\nA,B\n", airports="faa,name\nA,Alpha\nB,Bravo\n")
    assert ran.output.columns == ["origin name", "from", "dest name"]
    assert ran.output.rows() == [("B", "Alpha", "Bravo")]


def test_arithmetic_is_exact_and_a_result_that_does_not_fit_is_set_aside(bench):
    plan = plan_of(
        {"n": "int64", "price": "decimal(9,2)"},
        derive("gross", {"multiply": [col("price"), 1.195]}),
        derive("due", {"add": [col("gross"), 0]}, type="decimal(9,2)", round="half_even"),
        derive("next", {"add": [col("n"), 1]}),
    )
    ran = bench.run(plan, {"n": [2**53, 2**63 - 1, None], "price": ["19.99", "1", None]})
    right = (Decimal("23.88805"), Decimal("23.89"), 2**53 + 1)
    assert ran.output.drop("n", "price").rows() == [right, (None, None, None)]
    assert ran.set_aside == [(2, ["type:next (step 3)"])]


def test_a_timestamps_date_is_in_its_columns_zone_in_any_year(bench):
    plan = plan_of(
        {"t": {"type": "timestamptz", "zone": "Europe/Paris"}}, derive("t", {"date": col("t")})
    )
    moments = [datetime(year, 6, 30, 22, 30, tzinfo=UTC) for year in (2024, 2500)]
    ran = bench.run(plan, {"t": [*moments, datetime(9999, 12, 31, 23, 30, tzinfo=UTC)]})
    assert ran.output["t"].to_list() == [date(2024, 7, 1), date(2500, 7, 1)]
    assert ran.set_aside == [(3, ["type:t (step 1)"])]


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"op": "rename", "columns": {"n": "t"}}, "already a column 't'"),
        ({"op": "rename", "columns": {"n": "_row"}}, "reserved"),
        ({"op": "rename", "columns": {"m": "k"}}, "no column 'm'"),
        ({"op": "drop", "columns": ["n", "t", "f", "wide"]}, "no column would be left"),
        (lookup("x", ["n"], {"k": "int64"}), '"on": {"NAME HERE": "NAME THERE"}'),
        (lookup("x", {"n": "k"}, {"k": "int64", "t": "text"}), 'with "source": "t"'),
        (lookup("x", ["n"], {"n": "int64"}, encoding="rot13"), "not an encoding"),
        (derive("x", {}), "one function, not 0"),
        (derive("x", {"add": [col("f"), 1]}), "needs integer or decimal"),
        (derive("x", {"add": [1, 1]}), "two constants"),
        (derive("x", {"add": [col("n"), "n"]}), "'n' is not a number"),
        (derive("x", {"add": [col("n"), "1e99"]}), "more than 38 digits"),
        (derive("x", {"multiply": [col("wide"), col("n")]}), "declare narrower types"),
        (derive("x", {"add": [col("n"), 1]}, type="text"), "an integer or a decimal"),
        (derive("x", {"add": [col("n"), 1]}, round="half_even"), "round needs the type"),
        (derive("x", {"length": col("n")}), "needs text"),
        (derive("x", {"default": [col("n"), 1.5]}), "cannot hold 1.5"),
        (derive("x", {"default": [col("n"), col("t")]}), "the same type"),
    ],
)
def test_a_faulty_step_is_refused(step, cause):
    columns = {"n": "int64", "t": "text", "f": "float64", "wide": "decimal(30,2)"}
    with pytest.raises(BadInput, match=f"step 1 .*{re.escape(cause)}"):
        compiled(plan_of(columns, step))
