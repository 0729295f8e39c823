"""CSV as people save it: the clean result, or a message that names the cause."""

import gzip
import io
import zipfile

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
SWALLOWING = 'id,name\n1,"swordfish\n2,washer\n3,pipe 12"\n'


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(zipfile.ZipInfo(name), text, method)
    return buffer.getvalue()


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
        "id,name\n 1 ,Zoë\n2, \n",
        CLEAN.replace(",", ", "),
        'id, name, x\n1, "Zoë", "a, b"\n2, , ""\n',
        " ID , Name \n1,Zoë\n2,\n",
        "Name,id,name\nx,1,Zoë\ny,2,\n",
        CLEAN + ",\n , \n" + '"",""\n',
        "id,name,,\n1,Zoë,,check this\n2,,,\n",
        "id,name,\n1,Zoë\n2,\n",
        "id,name\n1,Zoë\nid,name\n2,\n",
        '\ufeff"id","name"\n1,Zoë\n\ufeff"id","name"\n2,\n',
        gzip.compress(CLEAN.encode(), mtime=0),
        zipped({"a/": "", "a/it.csv": CLEAN, "__MACOSX/._it.csv": "x"}),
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
        (zipped({"a.xml": "swordfish", "b.xml": ""}), "a workbook"),
        (zipped({"a.csv": CLEAN}, zipfile.ZIP_BZIP2), "another program"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        ("1,swordfish\n", "no column 'id', 'name'"),
        ("id,NAME, Name\n1,swordfish,x\n", "both 'NAME' and ' Name' are like 'name'"),
        ("id,label\n1,swordfish\n", 'give the column that as "source"'),
        ("id,name,id\n1,swordfish,2\n", "the column 'id' twice"),
        ('id,name\n1,"a\nb"\n\nswordfish\n', "line 5 has 1 field, and the header names 2"),
        ("id,name\n1,swordfish, grilled\n", "line 2 has 3 fields"),
        *(("id,name\n1,a\n2,swordfish,\n".replace(",", it), "line 3 has 3") for it in ",;\t|"),
        ("id,name,\n1,a\n2,swordfish,\n", "line 3 has 3 fields"),
        *((SWALLOWING.replace(",", it), "line 2: a quote there joins 3") for it in ",;\t|"),
        ("id,name\n1,'swordfish, grilled'\n", '"quoting": "single"'),
        ("'id','name'\n1,'swordfish'\n", '"quoting": "single"'),
        ('id,name\n1,a\n2,"swordfish\n3,c\n', "line 3: a quoted field is not closed"),
        ('id,name\n1,"swordfish" steak\n', "line 2: a quoted field is not closed"),
    ],
)
def test_a_fault_is_named_without_a_value(bench, content, cause):
    refusal = bench.run(PLAN, content).refusal
    assert cause in refusal and "main.csv" in refusal and "swordfish" not in refusal


def test_a_stray_quote_is_seen_past_a_columns_own_null_word(bench):
    plan = plan_of({"name": "text", "n": {"type": "int64", "null_words": ["NA"]}})
    assert "a quote there joins 2 lines" in bench.run(plan, 'name,n\n"a,NA\nb",5\n').refusal


def test_quotes(bench):
    ran = bench.run(PLAN, 'id,name\n1,5" pipe\n2,6" pipe\n"",""\n""," "\n3,"a\nb, c"\n')
    assert ran.output.rows() == [(1, '5" pipe'), (2, '6" pipe'), (None, " "), (3, "a\nb, c")]


def test_in_a_single_column_a_blank_line_is_null(bench):
    assert bench.run(plan_of({"n": "int64"}), "n\n4\n\n-1\n").output["n"].to_list() == [4, None, -1]


def test_what_was_skipped_or_empty_is_said(bench):
    assert bench.run(PLAN, 'Title\nid,name\n,\n1,""\n').findings == (
        "dataset main: 1 line skipped above the header",
        "dataset main: 1 row with only empty fields skipped",
        'dataset main: 1 row with a text field of "", read as empty text and not as NULL',
    )


def test_a_header_with_a_line_break_in_another_columns_name(bench):
    assert bench.run(PLAN, 'id,"unit\nprice",name\n1,2,a\n').output.rows() == [(1, "a")]


@pytest.mark.parametrize(
    ("options", "content", "names"),
    [
        ({"encoding": "cp1252"}, CLEAN.encode("cp1252"), ["Zoë", None]),
        ({"encoding": "utf-16"}, CLEAN.encode("utf-16"), ["Zoë", None]),
        ({"encoding": "utf-8"}, CLEAN.encode("utf-8-sig"), ["Zoë", None]),
        ({"quoting": "none"}, SWALLOWING, ['"swordfish', "washer", 'pipe 12"']),
        ({"quoting": "double"}, SWALLOWING, ["swordfish\n2,washer\n3,pipe 12"]),
        ({"quoting": "single"}, "'id','name'\n1,'it''s, \"so'\n2,''\n", ["it's, \"so", ""]),
        ({"null_words": ["NA", "\\N"]}, "id,name\nNA,\\N\n2,NAB\n", [None, "NAB"]),
    ],
)
def test_what_a_plan_states_of_its_file(bench, options, content, names):
    ran = bench.run(plan_of({"id": "int64", "name": "text"}, **options), content)
    assert ran.output["name"].to_list() == names


def test_a_column_has_its_own_null_words_and_name(bench):
    land = {"type": "text", "null_words": [], "source": "ISO code"}
    ran = bench.run(plan_of({"n": "int64", "land": land}, null_words=["NA"]), "n,ISO code\nNA,NA\n")
    assert ran.output.to_dicts() == [{"n": None, "land": "NA"}]


def test_an_exact_name_is_not_lent_to_another_column(bench):
    assert "no column 'ID'" in bench.run(plan_of({"id": "text", "ID": "text"}), CLEAN).refusal


def test_a_small_archive_cannot_unpack_past_the_limit(bench):
    bomb = gzip.compress(b"id,name,pad\n" + (b"1,a," + b"x" * 2000 + b"\n") * 1000)
    assert "(max_input_mib)" in bench.run(PLAN, bomb, Limits(max_input_mib=1)).refusal


@pytest.mark.parametrize("delimiter", ";\t|")
def test_a_point_is_not_guessed_unless_commas_separate(bench, delimiter):
    assert bench.run(PLAN, "id,name\n1.000,a\n").output["id"].to_list() == [1]
    doubtful = "id;name\n1.000;a\n".replace(";", delimiter)
    assert "one or a thousand" in bench.run(PLAN, doubtful).refusal
    assert bench.run(PLAN, doubtful + f"2.0{delimiter}b\n").output["id"].to_list() == [1, 2]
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
    style = "non_numeric" if any(it and it.isspace() for row in rows for it in row) else "necessary"
    ending = "\r\n" if crlf else "\n"
    text = frame.with_row_index().write_csv(line_terminator=ending, quote_style=style)
    wanted = Wanted({"a": Column("text"), "b": Column("text")}, Limits(), folder, quoting="double")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_files, "BATCH_BYTES", block_bytes)
        assert csv_files.read_csv(io.BytesIO(text.encode()), wanted).frame.collect().rows() == rows
