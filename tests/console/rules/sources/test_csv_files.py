"""CSV as people save it: the clean result, or a message that names the cause."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from console.rules.limits import Limits
from console.rules.plans.format import Column
from console.rules.sources import csv_files
from console.rules.sources.rows import Wanted
from tests.support.rule_plans import plan_of

PLAN = plan_of({"id": "int64", "name": "text"})
CLEAN = "id,name\n1,Zoë\n2,\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        *(CLEAN.replace(",", delimiter) for delimiter in ";\t|"),
        CLEAN.replace("\n", "\n\n  \n"),
        CLEAN.replace("\n", ",,\n"),
        '"id","name"\n"1","Zoë"\n"2",\n',
        "id,name\n 1 ,Zoë,\n2,\n",
        "name,unused,id\nZoë,x,1\n,y,2\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Orders of May,\n\n" + CLEAN,
    ],
)
def test_spellings_of_one_table(bench, text):
    ran = bench.run(PLAN, text)
    assert (ran.output.rows(), ran.counts["input"]) == ([(1, "Zoë"), (2, None)], 2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "the file is empty"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("id,name\n".encode("utf-16-le"), "not UTF-8"),
        (b"PK\x03\x04swordfish", "a workbook"),
        ("1,swordfish\n", "no column 'id', 'name'"),
        ("id, Name\n1,swordfish\n", "(it has ' Name', and names must match exactly)"),
        ("id,name,id\n1,swordfish,2\n", "the column 'id' twice"),
        ('id,name\n1,"a\nb"\n\nswordfish\n', "line 5 has 1 field, and the header names 2"),
        ("id,name\n1,swordfish, grilled\n", "line 2 has 3 fields"),
        ("id,name,\n1,swordfish,grilled\n", "line 2 has 3 fields"),
        ('id,name\n1,a\n2,"swordfish\n3,c\n', "line 3: a quoted field is not closed"),
        ('id,name\n1,"swordfish" steak\n', "line 2: a quoted field is not closed"),
    ],
)
def test_a_fault_is_named_without_a_value(bench, content, cause):
    refusal = bench.run(PLAN, content).refusal
    assert cause in refusal and "main.csv" in refusal and "swordfish" not in refusal


def test_quotes(bench):
    ran = bench.run(PLAN, 'id,name\n1,5" pipe\n2,6" pipe\n"",""\n')
    assert ran.output.rows() == [(1, '5" pipe'), (2, '6" pipe'), (None, "")]


def test_in_a_single_column_a_blank_line_is_null(bench):
    assert bench.run(plan_of({"n": "int64"}), "n\n4\n\n-1\n").output["n"].to_list() == [4, None, -1]


def test_what_was_skipped_or_empty_is_said(bench):
    assert bench.run(PLAN, 'Title\nid,name\n,\n1,""\n').findings == (
        "dataset main: 1 line skipped above the header",
        "dataset main: 1 row with only empty fields, read as NULLs",
        'dataset main: 1 row with a text field of "", read as empty text and not as NULL',
    )


def test_a_header_with_a_line_break_in_another_columns_name(bench):
    assert bench.run(PLAN, 'id,"unit\nprice",name\n1,2,a\n').output.rows() == [(1, "a")]


def test_a_point_among_semicolons_is_not_guessed(bench):
    doubtful = "id;name\n1.000;a\n"
    assert "one or a thousand" in bench.run(PLAN, doubtful).refusal
    assert bench.run(PLAN, doubtful + "2.0;b\n").output["id"].to_list() == [1, 2]
    for mark, output in ((".", [1]), (",", [])):
        plan = plan_of({"id": {"type": "int64", "decimal_mark": mark}})
        assert bench.run(plan, doubtful).output["id"].to_list() == output


def test_limits(bench):
    assert "(max_rows)" in bench.run(PLAN, CLEAN, Limits(max_rows=1)).refusal
    assert "(max_input_mib)" in bench.run(PLAN, "x" * 2**21, Limits(max_input_mib=1)).refusal


CELLS = st.none() | st.text(',;"\r\n a\ufeff#\\', max_size=4)


@settings(max_examples=80)
@given(st.lists(st.tuples(CELLS, CELLS), max_size=8), st.sampled_from([1, 12, 999]), st.booleans())
def test_any_text_survives_wherever_blocks_are_cut(tmp_path_factory, rows, block_bytes, crlf):
    folder = tmp_path_factory.mktemp("csv")
    frame = pl.DataFrame(rows, {"a": pl.String, "b": pl.String}, orient="row")
    frame.write_csv(folder / "it.csv", line_terminator="\r\n" if crlf else "\n")
    wanted = Wanted({"a": Column("text"), "b": Column("text")}, Limits(), folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_files, "BATCH_BYTES", block_bytes)
        assert csv_files.read_csv(folder / "it.csv", wanted).frame.collect().rows() == rows
