"""Values as people write them: read when declared, named when not, and found by a draft."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest

from console.rules.engine import drafting
from console.rules.engine.examples import run_examples
from console.rules.engine.order import EXAMPLES_NAME
from tests.support.rule_plans import compiled, lookup, plan_of

NOON = datetime(2024, 3, 4, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("kind", "options", "fitting", "unfit"),
    [
        ("date", {"format": "%B %Y"}, {"March 2024": date(2024, 3, 1)}, ["2024"]),
        ("date", {"format": "%Y%m"}, {"202411": date(2024, 11, 1)}, ["202413"]),
        (
            "date",
            {"format": "%d/%m/%y"},
            {"4/3/69": date(2069, 3, 4), "4/3/70": date(1970, 3, 4)},
            ["4/3/2024"],
        ),
        (
            "timestamp",
            {"format": "%Y-%m-%d %H"},
            {"2024-03-04 06": datetime(2024, 3, 4, 6)},
            ["2024-03-04 24"],
        ),
        (
            "timestamptz",
            {"format": "%d.%m.%Y %H:%M %z"},
            {"04.03.2024 17:30 +05:30": NOON, "04.03.2024 12:00 Z": NOON},
            ["04.03.2024 12:00"],
        ),
        (
            "timestamptz",
            {"format": "epoch_seconds"},
            {"1709553600": NOON, "1709553600.0": NOON},
            ["1709553600000", "1.0000001"],
        ),
        (
            "timestamp",
            {"format": "epoch_millis"},
            {"-0.5": datetime(1969, 12, 31, 23, 59, 59, 999500)},
            ["1e3"],
        ),
        (
            "decimal(9,2)",
            {"grouping_mark": ","},
            {"-1,250.50": Decimal("-1250.5"), "12,34,567": 1234567, "1250": 1250},
            ["1,5", "12,50", "0,125", "1.250,5"],
        ),
        (
            "float64",
            {"grouping_mark": ".", "decimal_mark": ","},
            {"1.250,5": 1250.5, "1.000": 1000},
            ["1.5", "1,250.5"],
        ),
        ("int64", {"grouping_mark": " "}, {"1 250": 1250, "1\u202f250": 1250}, ["1 2"]),
    ],
)
def test_what_is_declared_is_read(bench, kind, options, fitting, unfit):
    ran = bench.run(plan_of({"v": {"type": kind, **options}}), {"v": [*fitting, *unfit]})
    assert ran.output["v"].to_list() == list(fitting.values())
    assert ran.quarantine["v"].to_list() == unfit


def test_a_stored_number_can_count_from_1970(bench):
    data = {"t": [int(NOON.timestamp())]}
    assert '"format": "epoch_seconds"' in bench.run(plan_of({"t": "timestamptz"}), data).refusal
    plan = plan_of({"t": {"type": "timestamptz", "format": "epoch_seconds"}})
    assert bench.run(plan, data).output.rows() == [(NOON,)]


@pytest.mark.parametrize(
    ("kind", "values", "options"),
    [
        ("int64", ["NA", "\\N", "5"], '"null_words": ["NA", "\\\\N"]'),
        ("decimal(9,2)", ["1,250.75", "NA"], '"null_words": ["NA"] and "grouping_mark": ","'),
        ("decimal(9,2)", ["12,75"], '"decimal_mark": ","'),
        ("decimal(9,2)", ["1.250,75"], '"decimal_mark": ",", "grouping_mark": "."'),
        ("date", ["31/01/2024"], '"format": "%d/%m/%Y"'),
    ],
)
def test_a_finding_gives_the_options_that_mend_it(bench, kind, values, options):
    ran = bench.run(plan_of({"v": kind}, require={}), {"v": values})
    assert ran.failure == "rules" and ran.findings[1].endswith(f"give the column {options}")
    looking = plan_of({"k": "int64"}, lookup("it", ["k"], {"k": "int64", "v": kind}))
    other = {"k": range(len(values)), "v": values}
    assert bench.run(looking, {"k": [1]}, it=other).findings[0].endswith(options)
    mended = {"type": kind, **json.loads("{" + options.replace(" and ", ", ") + "}")}
    assert bench.run(plan_of({"v": mended}), {"v": values}).counts["output"] == len(values)


def test_a_finding_offers_both_readings_and_quotes_no_cell(bench):
    (finding,) = bench.run(plan_of({"v": "float64"}), {"v": ["1,250", "1,375"]}).findings
    assert finding.endswith('"decimal_mark": ",", or else "grouping_mark": ","')
    assert "swordfish" not in bench.run(plan_of({"v": "int64"}), "v\nswordfish\n").findings[0]


DRAFTS = {
    "whole": (["-7041", "NA", "0"], {"type": "int64"}),
    "zip": (["12345", "02134", "7"], {"type": "text"}),
    "price": (["19.99", "3", "0.125"], {"type": "decimal(18,3)"}),
    "huge": (["1", "9" * 25, None], {"type": "decimal(38,0)"}),
    "float": (["10.357019999999999", "2", "1e-9"], {"type": "float64"}),
    "grouped": (["1,250.50", "3", "12.5"], {"type": "decimal(18,2)", "grouping_mark": ","}),
    "comma": (["12,5", "1,250", "3"], {"type": "decimal(18,3)", "decimal_mark": ","}),
    "spaced": (
        ["1\xa0250,5", "", "3"],
        {"type": "decimal(18,1)", "decimal_mark": ",", "grouping_mark": " "},
    ),
    "either": (["1,250", "3", "4,375"], {"type": "text"}),
    "flag": (["True", "no", "NULL"], {"type": "bool"}),
    "sex": (["F", "F", "F"], {"type": "text"}),
    "day": (["2024-01-31", None, "2024-02-29"], {"type": "date"}),
    "paid": (["01/02/2024", "03/04/2024", "31/01/2024"], {"type": "date", "format": "%d/%m/%Y"}),
    "unclear": (["01/02/2024", "03/04/2024", None], {"type": "text"}),
    "local": (["2024-01-31 10:00", "2024-01-31", None], {"type": "timestamp"}),
    "instant": (["2013-01-01T10:00:00Z", None, None], {"type": "timestamptz"}),
    "late": (["1", "2", "swordfish"], {"type": "text"}),
    "land": (["FR", "NA", "DE"], {"type": "text"}),
    "empty": ([None, None, None], {"type": "text"}),
}


async def test_a_draft_reads_its_file_whole_and_shows_no_value(bench, monkeypatch):
    monkeypatch.setattr(drafting, "BATCH_CELLS", 1)
    stretched = {
        name: [it for it in values for _ in range(150)] for name, (values, _) in DRAFTS.items()
    }
    text = "Orders of May\n" + pl.DataFrame(stretched, dict.fromkeys(DRAFTS, pl.String)).write_csv()
    plan, findings = bench.draft(text)
    assert plan["input"]["columns"] == {name: column for name, (_, column) in DRAFTS.items()}
    assert plan["input"]["null_words"] == ["NA", "NULL"]
    assert [it.split(":")[0] for it in findings] == ["dataset main"] * 2 + [
        "either",
        "unclear",
        "late",
        "land",
    ]
    assert "for the word in row 301;" in findings[-2]
    assert bench.run(plan, text).counts["output"] == 450
    examples = bench.drafted / EXAMPLES_NAME
    assert (await run_examples(compiled(plan), examples)).failures == ()
    written = examples.read_text() + "".join(findings)
    assert not [
        it for values, _ in DRAFTS.values() for it in values if it and it[4:] and it in written
    ]


def test_a_files_own_word_for_null_is_pointed_at_and_never_guessed(bench):
    text = "n;sum\n1;1.250,50\n2;n/a\n3; k.A.\n4;7,25\n"
    plan, (finding,) = bench.draft(text)
    assert plan["input"]["columns"]["sum"] == {"type": "text"}
    assert "for the word in row 3;" in finding
    column = json.loads(finding.partition("reads as ")[2])
    (finding,) = bench.run(plan_of({"sum": column}), text).findings
    assert finding.endswith('if it means no value, list it in "null_words"')
    column["null_words"].append("k.A.")
    read = bench.run(plan_of({"sum": column}), text).output["sum"].to_list()
    assert read == [Decimal("1250.5"), None, None, Decimal("7.25")]


@pytest.mark.parametrize(
    ("content", "options", "columns"),
    [
        ("a;b\n1.000;x,y\n", {}, {"a": {"type": "text"}, "b": {"type": "text"}}),
        ('a\n"1,5"\n"2,25"\n', {}, {"a": {"type": "decimal(18,2)", "decimal_mark": ","}}),
        (
            "Title,,\n,_row, b \n1,2,3\n",
            {},
            {
                "column _row": {"type": "int64", "source": "_row"},
                "b": {"type": "int64", "source": " b "},
            },
        ),
        (
            "é\tb\nx\t1\n".encode("utf-16"),
            {"encoding": "utf-16"},
            {"é": {"type": "text"}, "b": {"type": "int64"}},
        ),
        (
            {"u": pl.Series([2**64 - 1], dtype=pl.UInt64), "z": ["1"], "l": [[1]]},
            {},
            {"u": {"type": "decimal(38,0)"}, "z": {"type": "text"}},
        ),
    ],
)
async def test_drafts_of_odd_files(bench, content, options, columns):
    plan, _ = bench.draft(content, **options)
    assert plan["input"]["columns"] == columns
    assert bench.run(plan, content).counts["quarantined"] == 0
    assert (await run_examples(compiled(plan), bench.drafted / EXAMPLES_NAME)).failures == ()
