"""Wrong or silent results that users of similar tools have met. See sources/ for drivers'."""

import math
from decimal import Decimal

import polars as pl

from tests.support.rule_plans import col, lookup, plan_of, rule


def test_null_does_not_escape_a_check(bench):
    ran = bench.run(
        plan_of({"qty": "int64"}, rule({"gt": [col("qty"), 0]})), {"qty": [4, None, -1]}
    )
    assert ran.output["qty"].to_list() == [4]
    assert ran.quarantine["qty"].to_list() == [None, -1]


def test_value_checks_run_on_streamed_input(bench):
    ran = bench.run(plan_of({"qty": "int64"}, rule({"le": [col("qty"), 10]})), {"qty": [3, 99]})
    assert ran.rules == {"rule": (2, 1)}


def test_a_rule_that_no_row_reached_does_not_show_as_passed(bench):
    nothing = {"op": "filter", "where": {"lt": [col("qty"), 0]}}
    ran = bench.run(
        plan_of({"qty": "int64"}, nothing, rule({"le": [col("qty"), 10]})), {"qty": [99]}
    )
    assert ran.findings == ("rule: 0 rows checked, since none reached it",)


def test_nan_fails_a_lower_bound(bench):
    plan = plan_of({"price": "float64"}, rule({"ge": [col("price"), 0]}))
    ran = bench.run(plan, {"price": [7.5, math.nan]})
    assert (ran.output["price"].to_list(), ran.set_aside) == ([7.5], [(2, ["rule"])])


def test_decimals_round_as_in_sql_and_only_when_asked(bench):
    data = {"amount": ["2.665", "-2.665"]}
    assert bench.run(plan_of({"amount": "decimal(9,2)"}), data).counts["quarantined"] == 2
    rounding = plan_of({"amount": {"type": "decimal(9,2)", "round": "half_away_from_zero"}})
    assert bench.run(rounding, data).output["amount"].to_list() == [
        Decimal("2.67"),
        Decimal("-2.67"),
    ]


def test_no_inferred_precision_turns_a_value_into_null(bench):
    ran = bench.run(plan_of({"amount": "decimal(9,2)"}), "amount\n0.05\n25.5\n")
    assert [str(it) for it in ran.output["amount"]] == ["0.05", "25.50"]


def test_duplicate_lookup_keys_fail_the_run(bench):
    plan = plan_of({"k": "int64"}, lookup("names", ["k"], {"k": "int64", "v": "text"}))
    ran = bench.run(plan, {"k": [7, 8]}, names={"k": [8, 8], "v": ["x", "y"]})
    assert (ran.failure, ran.outcome.output) == ("rules", None)
    assert ran.findings[0].startswith("step 1 (lookup names): duplicate keys")


def test_null_is_a_group_like_any_other(bench):
    ran = bench.run(plan_of({"key": "int64"}, rule({"unique": ["key"]})), {"key": [3, None, None]})
    assert ran.set_aside == [(2, ["rule"]), (3, ["rule"])]


def test_empty_input_does_not_look_like_success(bench):
    check, empty = rule({"not": {"is_null": col("id")}}), pl.DataFrame(schema={"id": pl.Int64})
    ran = bench.run(plan_of({"id": "int64"}, check), empty)
    assert (ran.failure, ran.findings) == (None, ("0 rows checked: the input is empty",))
    assert ran.output.schema == {"id": pl.Int64}
    ran = bench.run(plan_of({"id": "int64"}, check, min_rows=1), empty)
    assert ran.failure == "rules" and "needs at least 1" in ran.findings[0]


def test_a_share_is_compared_by_exact_counts(bench):
    def failure(percent):
        check = rule({"gt": [col("n"), 0]}, fail_above_percent=percent)
        return bench.run(plan_of({"n": "int64"}, check), {"n": range(100_000)}).failure

    assert [failure(it) for it in (0, 0.00099, 0.001)] == ["rules", "rules", None]
