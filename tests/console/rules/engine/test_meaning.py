"""What plans mean, by small cases with their right results written out."""

import math
import random
from datetime import UTC, datetime
from decimal import Decimal

import msgspec
import polars as pl
import pytest

from console.rules.plans.tally import MAX_SAMPLE_ROWS, Violation, masked
from tests.support.rule_plans import col, lookup, plan_of, rule


def totals(by, **values):
    return {"op": "aggregate", "by": by, "values": values}


def test_every_row_has_one_fate_counted_before_the_aggregate(bench):
    plan = plan_of(
        {"id": {"type": "int64", "nullable": False}, "qty": "int64"},
        {"op": "filter", "where": {"ne": [col("id"), 0]}},
        rule({"gt": [col("qty"), 0]}, "reject"),
        {"op": "deduplicate", "keys": ["id"]},
        totals([], qty={"sum": "qty"}),
    )
    ran = bench.run(plan, "id,qty\n0,1\n1,-1\n1,2\n1,4\n,8\n2,x\n2,16\n")
    fates = {"output": 2, "filtered": 1, "rejected": 1, "quarantined": 2, "deduplicated": 1}
    assert ran.counts == {"input": 7, **fates}
    assert ran.output.rows() == [(18,)]


@pytest.mark.parametrize(
    ("check", "passing"),
    [
        ({"ne": [col("x"), 0]}, [1]),
        ({"not": {"lt": [col("x"), 0]}}, [1]),
        ({"not": {"in": [col("x"), [0]]}}, [1]),
        ({"eq": [col("x"), col("x")]}, [1]),
        ({"or": [{"gt": [col("x"), 0]}, {"is_null": [col("x")]}]}, [1, 2]),
    ],
)
def test_an_assert_holds_only_where_it_is_true(bench, check, passing):
    plan = plan_of({"id": "int64", "x": "float64"}, rule(check))
    ran = bench.run(plan, {"id": [1, 2, 3], "x": [1.0, None, math.nan]})
    assert ran.output["id"].to_list() == passing


def test_a_quarantined_row_keeps_its_original_values_and_names_every_rule(bench):
    plan = plan_of(
        {"email": "text", "qty": "int8"},
        {"op": "normalize", "column": "email", "apply": ["trim", "lower"]},
        rule({"matches": [col("email"), "@"]}, name="has-at"),
        {"op": "mask", "column": "email", "policy": "redact"},
        rule({"gt": [col("qty"), 0]}, name="positive"),
        rule({"gt": [col("qty"), 0]}, "fail", name="never-meets-it"),
    )
    ran = bench.run(plan, "email,qty\n Nobody ,-01\na@b,1\n")
    assert ran.quarantine.rows() == [(" Nobody ", "-01", 1, ["has-at", "positive"])]
    assert ran.output.rows() == [("***", 1)]


def test_a_failing_rule_fails_the_run_and_still_counts(bench):
    ran = bench.run(plan_of({"n": "int64"}, rule({"gt": [col("n"), 0]}, "fail")), {"n": [1, 0]})
    assert (ran.failure, ran.outcome.output, ran.rules) == ("rules", None, {"rule": (2, 1)})
    assert ran.findings == ("rule: 1 of 2 rows broke it (first at row 2), which fails the run",)


def test_an_exact_name_wins_and_two_loose_ones_are_refused(bench):
    plan = plan_of({"order_id": "int64"})
    assert bench.run(plan, {"Order ID": [1]}).output.to_dicts() == [{"order_id": 1}]
    assert bench.run(plan, {"Order ID": [1], "order_id": [2]}).output.rows() == [(2,)]
    assert "both" in bench.run(plan, {"Order ID": [1], "ORDER_ID": [2]}).refusal


def test_a_lookup_keeps_every_row_and_null_keys_match_nothing(bench):
    plan = plan_of({"k": "int8"}, lookup("names", ["k"], {"k": "int64", "v": "text"}))
    names = {"k": [None, None, 1, 256, 257], "v": ["x", "y", "one", "wraps to 0", "wraps to 1"]}
    ran = bench.run(plan, {"k": [1, None, 0, 1]}, names=names)
    assert ran.output.rows() == [(1, "one"), (None, None), (0, None), (1, "one")]


@pytest.mark.parametrize(
    ("kind", "keys", "unregistered"),
    [
        ("int64", [5, 3, 6], [2, 4, 7, -(2**63), 2**63 - 1]),
        ("int64", [5, 3, 600], [4, 601]),
        ("int64", [-(2**63), 1 - 2**63], [2**63 - 1, 0]),
        ("int8", list(range(127, -128, -1)), [-128]),
        ("uint64", [0, 1], [2**64 - 1, 2**32]),
        ("uint64", [2**63 - 1, 2**63], [0]),
        ("float64", [0.5, 2.0], [0.25]),
    ],
)
def test_a_lookup_finds_keys_whether_close_together_or_not(bench, kind, keys, unregistered):
    plan = plan_of({"k": kind}, lookup("other", ["k"], {"k": kind, "v": "text"}))
    other = {"k": list(map(str, keys)), "v": [f"of {key}" for key in keys]}
    main = {"k": [None, *map(str, unregistered), *map(str, reversed(keys))]}
    found = bench.run(plan, main, other=other).output["v"].to_list()
    assert found == [None] * (1 + len(unregistered)) + other["v"][::-1]


def test_floats_group_with_one_zero_and_one_nan(bench):
    plan = plan_of({"f": "float64"}, totals(["f"], n={"count": "*"}))
    output = bench.run(plan, {"f": [-math.nan, None, -0.0, 1.5, math.nan, 0.0]}).output
    assert repr(output.rows()) == "[(0.0, 2), (1.5, 1), (nan, 2), (None, 1)]"


def test_a_decimal_meets_a_float_as_it_is_spelled(bench):
    plan = plan_of(
        {"d": "decimal(38,20)", "f": "float64"},
        *(rule({it: [col("d"), col("f")]}, name=it) for it in ("le", "ge")),
    )
    rows = "d,f\n0.1,0.1\n0.10000000000000000001,0.1\n0,-0.0\n5,inf\n5,NaN\n,1\n"
    both = ["le", "ge"]
    assert bench.run(plan, rows).set_aside == [(2, ["le"]), (4, ["ge"]), (5, both), (6, both)]


def test_text_is_whole_before_and_after_the_kept_rows_thin_out(bench):
    texts = [f"a text too long to be held inline {n}" for n in range(300_000)]
    where = {"or": [{"lt": [col("n"), 150_000]}, {"gt": [col("n"), 299_990]}]}
    plan = plan_of({"n": "int64", "t": "text"}, {"op": "filter", "where": where})
    output = bench.run(plan, {"n": range(len(texts)), "t": texts}).output
    assert output["t"].to_list() == texts[:150_000] + texts[299_991:]


def test_a_lookup_matches_instants_across_zones(bench):
    there = {"t": {"type": "timestamptz", "zone": "Asia/Tokyo"}, "v": "text"}
    plan = plan_of({"t": "timestamptz"}, lookup("names", ["t"], there))
    ran = bench.run(
        plan, {"t": [datetime(2024, 1, 1, tzinfo=UTC)]}, names="t,v\n2024-01-01 09:00,x\n"
    )
    assert ran.output["v"].to_list() == ["x"]


def test_a_lookups_unfit_value_fails_the_run(bench):
    plan = plan_of({"k": "int64"}, lookup("names", ["k"], {"k": "int64", "v": "date"}))
    ran = bench.run(plan, {"k": [1]}, names="k,v\n1,soon\n")
    assert ran.findings == (
        "step 1 (lookup names): the column 'v' has 1 value that cannot be date; "
        'some hold a word; if it means no value, list it in "null_words"',
    )


def test_keys_whose_hashes_collide_are_not_duplicates(bench):
    # Among this many keys, about ten pairs share a 32-bit hash.
    keys = pl.int_range(300_000, eager=True)
    assert (keys.hash() // 2**32).is_duplicated().any()
    plan = plan_of({"k": "int64"}, {"op": "deduplicate", "keys": ["k"], "keep": "last"})
    ran = bench.run(plan, {"k": pl.concat([keys, keys[:2]])})
    assert ran.output["k"].to_list() == [*range(2, 300_000), 0, 1]


def test_float_sums_add_in_row_order(bench):
    generator = random.Random(1)
    values = [generator.uniform(-1, 1) * 10 ** generator.randrange(16) for _ in range(200_000)]
    sums = [0.0, 0.0]
    for at, value in enumerate(values):
        sums[at % 2] += value
    data = {"k": [0, 1] * 100_000, "x": values}
    ran = bench.run(plan_of({"k": "int8", "x": "float64"}, totals(["k"], x={"sum": "x"})), data)
    assert ran.output["x"].to_list() == sums


@pytest.mark.parametrize(("kind", "largest"), [("int64", 2**63 - 1), ("decimal(38,0)", 10**38 - 1)])
def test_a_sum_that_overflows_fails_the_run(bench, kind, largest):
    ran = bench.run(plan_of({"n": kind}, totals([], n={"sum": "n"})), f"n\n{largest}\n1\n")
    assert ran.failure == "rules" and "a sum" in ran.findings[0]


def test_constants_are_never_rounded_to_the_column(bench):
    plan = plan_of({"x": "decimal(30,18)"}, rule({"gt": [col("x"), "0.1234567890123456785"]}))
    ran = bench.run(plan, "x\n0.123456789012345678\n0.123456789012345679\n")
    assert ran.output["x"].to_list() == [Decimal("0.123456789012345679")]


def test_masks(bench):
    plan = plan_of(
        {"a": "date", "b": "int64", "c": "text"},
        {"op": "mask", "column": "a", "policy": "redact"},
        {"op": "mask", "column": "b", "policy": "keep_last", "keep": 4},
        {"op": "mask", "column": "c", "policy": "hash"},
    )
    order = bench.order(plan, "a,b,c\n2024-01-01,5551234,what do ya want for nothing?\n,1234,\n")
    ran = bench.run_job(msgspec.structs.replace(order, mask_key="Jefe"))
    from_rfc_4231 = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"
    assert ran.output.rows() == [("***", "***1234", from_rfc_4231), (None, "***", None)]
    assert "no mask key" in bench.run_job(msgspec.structs.replace(order, mask_key=None)).refusal


def test_the_sample_is_bounded_and_holds_no_value(bench):
    plan = plan_of({"secret": "int64", "other": "text"})
    ran = bench.run(plan, "secret,other\n" + "swordfish,\n" * 150)
    sample = ran.outcome.tally.sample
    assert len(sample) == MAX_SAMPLE_ROWS
    assert sample[0] == Violation(1, ("type:secret",), {"secret": "***", "other": None})
    assert b"swordfish" not in msgspec.json.encode(ran.outcome)


def test_a_sample_is_masked_again_for_evidence():
    leaky = (Violation(1, ("rule",), {"a": "swordfish", "b": None}),) * 150
    assert masked(leaky) == (Violation(1, ("rule",), {"a": "***", "b": None}),) * MAX_SAMPLE_ROWS


@pytest.mark.parametrize("on", [["k"], ["t"], ["t", "half"]])
def test_a_large_lookup_finds_what_a_join_finds(bench, on):
    def table(numbers):
        k = pl.col("k")
        return numbers.to_frame("k").with_columns(t=pl.format("key {}", k), half=k / 2)

    kinds = {"k": "int64", "t": "text", "half": "float64"}
    main = table(pl.int_range(-1000, 200_000, eager=True))
    names = table(pl.int_range(0, 200_000, 3, eager=True).reverse()).select(*on, v="k")
    plan = plan_of(kinds, lookup("names", on, {it: kinds[it] for it in on} | {"v": "int64"}))
    joined = main.join(names, on, "left", maintain_order="left")
    assert bench.run(plan, main, names=names).output.equals(joined)
