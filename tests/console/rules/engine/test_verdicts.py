"""No run passes without a check, and one that fails keeps its offending rows."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.rule_plans import col, derive, lookup, plan_of, rule

POSITIVE = {"gt": [col("n"), 0]}
SHOPS = {"shop": "text", "code": "text", "n": "int64"}
ONLY_A = {"op": "filter", "where": {"eq": [col("shop"), "a"]}}
OTHER_SHOP = "b,ok,NA\n" * 3


@pytest.mark.parametrize(
    "steps",
    [
        [rule(POSITIVE, "fail")],
        [rule({"or": [POSITIVE, {"is_null": col("n")}]}, "fail")],
        [rule({"unique": ["n"]}, "fail")],
        [{"op": "filter", "where": POSITIVE}, rule(POSITIVE, "fail")],
        [{"op": "rename", "columns": {"n": "m"}}, rule({"gt": [col("m"), 0]}, "fail")],
        [derive("n", {"default": [col("n"), 1]}), rule(POSITIVE, "fail")],
        [lookup("names", ["n"], {"n": "int64", "v": "text"}), rule({"is_null": col("v")}, "fail")],
    ],
)
def test_a_row_that_a_fail_assert_cannot_read_breaks_it(bench, steps):
    ran = bench.run(plan_of({"n": "int64"}, *steps), 'n\n1\n2\n"-1,250"\n', names="n,v\n")
    assert (ran.failure, ran.rules["rule"]) == ("rules", (3, 1))
    assert ran.set_aside == [(3, ["type:n", "rule"])]


@pytest.mark.parametrize(
    "steps",
    [
        [rule({"eq": [col("code"), "ok"]}, "fail")],
        [ONLY_A, rule(POSITIVE, "fail")],
        [{"op": "filter", "where": {"and": [ONLY_A["where"], POSITIVE]}}, rule(POSITIVE, "fail")],
        [rule({"or": [{"eq": [col("shop"), "b"]}, POSITIVE]}, "fail")],
    ],
)
def test_an_unfit_value_that_a_fail_assert_does_not_need_only_quarantines(bench, steps):
    ran = bench.run(plan_of(SHOPS, *steps), "shop,code,n\na,ok,5\nb,ok,NA\n")
    assert (ran.failure, ran.set_aside) == (None, [(2, ["type:n"])])


@pytest.mark.parametrize(
    ("unfit", "require", "failure"),
    [
        (89, {}, "rules"),
        (51, {}, "rules"),
        (50, {}, None),
        (89, {"max_unfit_percent": 89}, None),
        (2, {"max_unfit_percent": 1}, "rules"),
    ],
)
@pytest.mark.parametrize("steps", [[], [{"op": "filter", "where": {"gt": [col("n"), 1]}}]])
def test_the_share_of_unfit_rows(bench, steps, unfit, require, failure):
    data = {"n": ["x"] * unfit + ["1"] * (99 - unfit) + ["2"]}
    ran = bench.run(plan_of({"n": "int64"}, *steps, require=require), data)
    assert (ran.failure, len(ran.set_aside)) == (failure, unfit)
    assert not failure or ran.findings[0].startswith(f"{unfit} of 100 rows had a value that")


def test_only_rows_that_the_filter_keeps_count(bench):
    def failure(row, *steps, **require):
        plan = plan_of(SHOPS, ONLY_A, *steps, require=require)
        return bench.run(plan, f"shop,code,n\n{row}\n{OTHER_SHOP}").failure

    gates = [rule(it, fail_above_percent=50) for it in (POSITIVE, {"eq": [col("code"), "ok"]})]
    assert [failure("a,ok,5", gates[0]), failure("a,broken,5", gates[1])] == [None, "rules"]
    assert failure("a,ok,5", max_quarantined_percent=0) is None
    diluted = {"shop": ["a", "b", "b"], "code": [None] * 3, "n": ["x", "1", "1"]}
    assert bench.run(plan_of(SHOPS, ONLY_A, require={}), diluted).failure == "rules"


@pytest.mark.parametrize(
    ("key", "met", "missed"), [("max_quarantined_percent", 25, 24.9), ("min_output_rows", 1, 2)]
)
def test_bounds_on_the_whole_run(bench, key, met, missed):
    count = {"op": "aggregate", "by": [], "values": {"rows": {"count": "*"}}}
    passed, failed = (
        bench.run(
            plan_of({"n": "int64"}, rule(POSITIVE), count, require={key: it}), "n\n0\n1\n2\n3"
        )
        for it in (met, missed)
    )
    assert (passed.failure, failed.failure, failed.outcome.output) == (None, "rules", None)
    assert f"require.{key}" in failed.findings[0]


def test_only_a_kept_row_that_is_not_in_the_future_shows_data_to_be_fresh(bench):
    def failure(*rows):
        fresh = {"fresh": {"column": "t", "within": "1d"}}
        plan = plan_of({"n": "int64", "t": "timestamptz"}, rule(POSITIVE), require=fresh)
        times = [datetime.now(UTC) + timedelta(hours=hours) for _, hours in rows]
        return bench.run(plan, {"n": [n for n, _ in rows], "t": times}).failure

    assert failure((1, -25), (1, -23)) is None
    assert failure((1, -25), (0, -1), (1, 9000)) == "rules"


def test_warn_counts_a_row_and_keeps_it(bench):
    ran = bench.run(plan_of({"n": "int64"}, rule(POSITIVE, "warn")), {"n": [1, 0]})
    assert (ran.output["n"].to_list(), ran.set_aside) == ([1, 0], [])
    assert ran.findings == ("rule: 1 of 2 rows broke it (first at row 2), kept",)


@pytest.mark.parametrize("on_fail", ["fail", "reject", "quarantine", "warn"])
def test_a_failed_run_keeps_the_rows_that_failed_it(bench, on_fail):
    bound = {} if on_fail == "fail" else {"fail_above_percent": 10}
    harmless = rule({"ne": [col("n"), 8]}, "reject", "harmless")
    plan = plan_of({"n": "int64"}, harmless, rule({"unique": ["n"]}, on_fail, **bound))
    ran = bench.run(plan, {"n": [7, 7, 8, 9]})
    assert (ran.failure, ran.outcome.output) == ("rules", None)
    assert ran.quarantine.rows() == [(7, 1, ["rule"]), (7, 2, ["rule"])]
