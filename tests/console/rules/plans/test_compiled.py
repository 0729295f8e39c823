"""A faulty plan is refused before any row is read, with its step and the cause."""

import json
import re
from decimal import Decimal

import msgspec
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from console.base.errors import BadInput
from console.rules.plans.compiled import parse_plan, schema_hash
from console.rules.plans.patterns import portable_pattern
from console.rules.sources.matching import check_feeds
from tests.support.rule_plans import col, compiled, lookup, plan_of, rule

COLUMNS = {
    "n": "int64",
    "t": "text",
    "f": "float64",
    "d": "decimal(38,30)",
    "day": "date",
    "at": {"type": "timestamptz", "zone": "Europe/Paris"},
    "utc": "timestamptz",
    "key": {"type": "text", "nullable": False},
}
FINE = rule({"gt": [col("n"), 0]}, name="fine")
COUNT = {"op": "aggregate", "by": ["t"], "values": {"rows": {"count": "*"}}}


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"op": "python", "code": "1"}, "Invalid value 'python'"),
        ({"op": "join"}, "use normalize, filter, lookup"),
        ({"op": "filter", "where": {"like": []}}, "unknown field `like`"),
        ({**rule({"is_null": col("n")}), "colour": 1}, "unknown field `colour`"),
        (rule({"is_null": col("Day")}), "no column 'Day'; did you mean 'day'?"),
        (rule({}), "one operator, not 0"),
        (rule({"gt": [col("n"), 0], "lt": [col("n"), 9]}), "one operator, not 2"),
        (rule({"and": []}), "at least one condition"),
        (rule({"in": [col("n"), []]}), "at least one value"),
        (rule({"eq": ["n", 1]}), "two constants"),
        (rule({"eq": [col("n"), None]}), "got `null`"),
        (rule({"eq": [col("n"), True]}), "true is not a number"),
        (rule({"eq": [col("t"), 5]}), "'t' is text, and 5 is not"),
        (rule({"eq": [col("f"), "1e999"]}), "too large"),
        (rule({"eq": [col("day"), "01/02/2024"]}), "like 2024-01-31"),
        (rule({"eq": [col("day"), "2023-02-29"]}), "not in the calendar"),
        (rule({"eq": [col("at"), "2024-10-27 02:30"]}), "skipped or repeated"),
        (rule({"eq": [col("utc"), "2024-01-01 00:00"]}), "the column has no zone"),
        (rule({"eq": [col("t"), col("f")]}), "cannot be compared exactly"),
        (rule({"eq": [col("d"), col("n")]}), "cannot be compared exactly"),
        (rule({"not": {"unique": ["n"]}}), "the whole check"),
        (rule({"matches": [col("n"), "1"]}), "needs text"),
        (rule({"matches": [col("t"), "(?=a)"]}), "at character 1"),
        (rule({"matches": [col("t"), "(a"]}), "not valid"),
        (rule({"matches": [col("t"), "a{999}"]}), "limit of 255"),
        (FINE, "the same name"),
        (rule({"is_null": col("n")}, "fail", fail_above_percent=1), "reject, quarantine or warn"),
        ({"op": "normalize", "column": "n", "apply": ["trim"]}, "needs text"),
        ({"op": "normalize", "column": "key", "apply": ["empty_to_null"]}, "is not nullable"),
        ({"op": "deduplicate", "keys": ["n", "n"]}, "named twice"),
        ({"op": "mask", "column": "t", "policy": "keep_last"}, "needs keep"),
        ({"op": "mask", "column": "f", "policy": "hash"}, "text or an integer"),
        (lookup("other", ["n"], {"v": "text"}), "missing from the lookup's columns"),
        (lookup("other", ["n"], {"n": "text"}), "int64 here and text in the lookup"),
        (lookup("other", ["n"], {"n": "int8", "t": "text"}), "already a column 't'"),
        ({**COUNT, "values": {"x": {"sum": "t"}}}, "needs a number"),
    ],
)
def test_a_faulty_step_is_pointed_at(step, cause):
    with pytest.raises(BadInput, match=rf"^plan\.json: step 2\b.*{re.escape(cause)}"):
        compiled(plan_of(COLUMNS, FINE, step))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"x": "varchar"}, "not a type"),
        ({"x": "decimal(39,0)"}, "precision is 1 to 38"),
        ({"x": "decimal(2,3)"}, "precision is 1 to 38"),
        ({"x": {"type": "timestamptz", "zone": "Mars/Olympus"}}, "not a time zone"),
        ({"x": {"type": "timestamptz", "zone": "posixrules"}}, "not a time zone"),
        ({"x": {"type": "timestamp", "zone": "UTC"}}, "zone is for timestamptz"),
        ({"x": {"type": "date", "format": "%d/%m"}}, "needs %Y"),
        ({"_row": "int64"}, "reserved"),
    ],
)
def test_a_faulty_column_is_pointed_at(columns, cause):
    with pytest.raises(BadInput, match=f"input: column '.*{cause}"):
        compiled(plan_of(columns))


def test_names():
    assert compiled(plan_of(COLUMNS, rule({"gt": [col("n"), 0]}, name="n > 0")) | {"name": "आदेश"})
    for name in ("../up", "a=b", " a", "a\n"):
        with pytest.raises(BadInput, match="is not a name"):
            compiled(plan_of(COLUMNS) | {"name": name})


def test_only_masks_follow_an_aggregate():
    plan = compiled(plan_of(COLUMNS, COUNT, {"op": "mask", "column": "rows", "policy": "redact"}))
    assert {name: kind.name for name, kind in plan.output.items()} == {"t": "text", "rows": "text"}
    with pytest.raises(BadInput, match="only masks"):
        compiled(plan_of(COLUMNS, COUNT, FINE))


def test_a_constant_keeps_all_its_digits_through_json():
    text = json.dumps(plan_of(COLUMNS, rule({"eq": [col("d"), "X"]})))
    plan = parse_plan(text.replace('"X"', "0.123456789012345678901"), "plan")
    stored = parse_plan(msgspec.json.encode(plan.plan).decode(), "stored")
    assert stored.stages[0].test.value == Decimal("0.123456789012345678901")
    assert stored.digest == plan.digest


def test_the_digest_follows_meaning_and_not_layout():
    plan = plan_of({"n": "int64", "t": "text"}, FINE)
    relaid = {"$schema": "plan.schema.json", **dict(reversed(plan.items()))}
    assert compiled(relaid).digest == compiled(plan).digest
    swapped = compiled(plan_of({"t": "text", "n": "int64"}, FINE))
    assert swapped.digest != compiled(plan).digest
    assert schema_hash(swapped.output) != schema_hash(compiled(plan).output)


def test_whether_one_plan_feeds_another():
    output = compiled(plan_of(COLUMNS, COUNT)).output
    check_feeds(output, compiled(plan_of({"rows": "int32"})).plan.input.columns)
    with pytest.raises(BadInput, match="'rows' is int64, not date"):
        check_feeds(output, compiled(plan_of({"rows": "date"})).plan.input.columns)


PIECES = [
    *"ab1-^$.*+?|()[]{}&~ ",
    r"\d",
    r"\W",
    r"\s",
    r"\.",
    r"\]",
    "{2}",
    "[a-c]",
    "[^-b]",
    "(?:",
]


@given(st.lists(st.sampled_from(PIECES), max_size=7).map("".join))
def test_an_accepted_pattern_means_to_polars_what_it_means_to_python(pattern):
    try:
        portable = portable_pattern(pattern)
    except BadInput as error:
        assert "the pattern" in str(error)
        return
    texts = ["", "a", "aa", "ab1", "-", "]", "a.b", " ", "&", "٣", "}", "^"]
    right = [bool(re.search(pattern, text, re.ASCII)) for text in texts]
    assert pl.Series(texts).str.contains(portable).to_list() == right
