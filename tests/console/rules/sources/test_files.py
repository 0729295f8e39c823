"""Several files as one dataset, and Parquet as other programs write it."""

import base64
import gzip
import struct
from datetime import UTC, date, datetime, time
from uuid import UUID

import duckdb
import polars as pl
import pytest
import zstandard

from console.rules.limits import Limits
from console.rules.sources.datasets import LocalFile
from console.rules.sources.thrift import I32, I64, LIST, STRUCT, encoded, varint
from tests.support.rule_plans import plan_of

PLAN = plan_of({"n": "int64", "t": "text"})
TEXT = 8
CODECS = {
    0: bytes,
    1: lambda page: varint(len(page)) + bytes([len(page) - 1 << 2]) + page,  # Snappy.
    2: gzip.compress,
    6: zstandard.compress,
}


def save(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(columns).write_parquet(path)


def test_a_glob_is_read_in_order_of_names(bench, tmp_path):
    (tmp_path / "[x]").mkdir()
    (tmp_path / "[x]/b.csv.gz").write_bytes(gzip.compress(b"t;n\nb;2\n"))
    (tmp_path / "[x]/a.csv").write_text("n,t\n1,a\n")
    files = LocalFile(str(tmp_path / "[x]/*.csv*"))
    assert bench.run(PLAN, files).output.rows() == [(1, "a"), (2, "b")]
    assert "(max_rows)" in bench.run(PLAN, files, Limits(max_rows=1)).refusal
    (tmp_path / "[x]/c.csv").write_text("n,t\n3\n")
    assert "c.csv: line 2 has 1 field" in bench.run(PLAN, files).refusal
    assert "no file matches" in bench.run(PLAN, LocalFile(str(tmp_path / "*.tsv"))).refusal


def test_a_folder_is_read_whole_or_says_what_it_left_out(bench, tmp_path):
    (folder := tmp_path / "days").mkdir()
    dataset = LocalFile(str(folder))
    assert "choose some with a glob" in bench.run(PLAN, dataset).refusal
    (folder / "a.CSV.gz").write_bytes(gzip.compress(b"n,t\n1,a\n"))
    (tmp_path / "moved").mkdir()
    (tmp_path / "moved/b.csv").write_text("n,t\n2,b\n")
    (folder / "linked").symlink_to(tmp_path / "moved")
    (folder / "c.txt").write_text("n,t\n3,c\n")
    ran = bench.run(PLAN, dataset)
    assert ran.output.rows() == [(1, "a"), (2, "b")]
    assert ran.findings[0].endswith("1 file not named as Parquet or CSV left out, such as c.txt")
    save(folder / "d.parquet", n=[4], t=["d"])
    assert "both Parquet and CSV" in bench.run(PLAN, dataset).refusal
    (tmp_path / "moved/back").symlink_to(folder)
    assert "links to a folder that holds it" in bench.run(PLAN, dataset).refusal


def test_a_parquet_folder_with_partitions(bench, tmp_path):
    folder = tmp_path / "table"
    save(folder / "t=a%2Fb/0.parquet", n=[1, 2])
    save(folder / "t=__HIVE_DEFAULT_PARTITION__/0.parquet", n=[None])
    save(folder / "_temporary/0.parquet", n=[9])
    rows = [(None, None), (1, "a/b"), (2, "a/b")]
    assert bench.run(PLAN, LocalFile(str(folder))).output.rows() == rows
    assert bench.run(plan_of({"t": "text"}), LocalFile(str(folder))).counts["output"] == 3
    save(folder / "t=c/0.parquet", n=[0.5])
    assert "and Float64 in t=c/0.parquet" in bench.run(PLAN, LocalFile(str(folder))).refusal


def test_types_with_no_word_in_a_plan_and_columns_that_it_leaves_out(bench, tmp_path):
    key, file = UUID(int=0xABC << 100), LocalFile(str(tmp_path / "it.parquet"))
    duckdb.sql(
        f"""COPY (
            SELECT [{{'a': 1, 'b': [2]}}] AS nested, INTERVAL 1 DAY AS span, '{key}'::uuid AS u,
                '{{"a": 1}}'::json AS j, TIME '10:20:00' AS whole, TIME '01:02:03.5' AS t,
                NULL::boolean AS nothing
        ) TO '{file.path}'"""
    )
    plan = plan_of(dict.fromkeys(("u", "j", "whole", "t"), "text") | {"nothing": "date"})
    right = (str(key), '{"a": 1}', "10:20:00", "01:02:03.5", None)
    assert bench.run(plan, file).output.rows() == [right]
    assert "is INTERVAL, not text" in bench.run(plan_of({"span": "text"}), file).refusal
    assert bench.run(plan_of({"t": "text"}), {"t": [time(0)]}).output.rows() == [("00:00:00",)]


def test_a_zone_that_is_an_offset(bench, tmp_path):
    moment, path = datetime(2024, 6, 1, 6, 30, tzinfo=UTC), tmp_path / "it.parquet"
    save(path, n=[1], t=pl.Series([moment]).dt.convert_time_zone("Israel"))
    schema = pl.read_parquet_metadata(path)["ARROW:schema"].encode()
    offset = base64.b64encode(base64.b64decode(schema).replace(b"Israel", b"+05:30"))
    assert offset != schema
    path.write_bytes(path.read_bytes().replace(schema, offset))
    for columns, row in (({"n": "int64"}, (1,)), ({"t": "timestamptz"}, (moment,))):
        assert bench.run(plan_of(columns), LocalFile(str(path))).output.rows() == [row]


def int96_file(path, stamps, codec=0, writer=b"parquet-mr"):
    """One required column, of each day and its nanoseconds."""
    page = b"".join(struct.pack("<qi", nanos, day.toordinal() + 1_721_425) for day, nanos in stamps)
    page += bytes(8 * writer.startswith(b"fastparquet"))
    body, rows = CODECS[codec](page), len(stamps)

    def numbers(*values):
        return {at: (I32, it) for at, it in enumerate(values, 1)}

    chunk = encoded(numbers(0, len(page), len(body)) | {5: (STRUCT, numbers(rows, 0, 3, 3))}) + body
    facts = {1: (I32, 3), 2: (LIST, (I32, [0])), 3: (LIST, (TEXT, [b"t"])), 4: (I32, codec)}
    facts |= {5: (I64, rows), 6: (I64, len(chunk)), 7: (I64, len(chunk)), 9: (I64, 4)}
    chunks = (LIST, (STRUCT, [{2: (I64, 4), 3: (STRUCT, facts)}]))
    schema = [{4: (TEXT, b"it"), 5: (I32, 1)}, {1: (I32, 3), 3: (I32, 0), 4: (TEXT, b"t")}]
    groups = (LIST, (STRUCT, [{1: chunks, 2: (I64, len(chunk)), 3: (I64, rows)}]))
    footer = encoded(
        {1: (I32, 1), 2: (LIST, (STRUCT, schema)), 3: (I64, rows), 4: groups, 6: (TEXT, writer)}
    )
    path.write_bytes(b"PAR1" + chunk + footer + struct.pack("<I", len(footer)) + b"PAR1")
    assert duckdb.sql(f"SELECT t::date FROM '{path}'").fetchall() == [(it,) for it, _ in stamps]
    return LocalFile(str(path))


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("writer", [b"parquet-mr", b"fastparquet-python"])
def test_int96_keeps_its_stored_value(bench, tmp_path, codec, writer):
    stamps = [(date(2024, 6, 1), 43_200 * 10**9), (date.max, 1000), (date.min, 0), (date.min, 1)]
    file = int96_file(tmp_path / "it.parquet", stamps, codec, writer)
    ran = bench.run(plan_of({"t": "timestamp"}), file)
    noon = datetime(2024, 6, 1, 12)
    assert ran.output["t"].to_list() == [noon, datetime(9999, 12, 31, microsecond=1), datetime.min]
    assert ran.quarantine["t"].to_list() == ["0001-01-01 00:00:00.000000001"]
    ran = bench.run(plan_of({"t": {"type": "timestamptz", "zone": "Europe/Paris"}}), file)
    assert ran.output["t"][0] == noon.replace(tzinfo=UTC)
