"""Parquet inputs, local and in S3, are checked before their pages are read."""

import io
import random

import polars as pl
import pytest
from msgspec.structs import replace

from console.base.hashing import sha256_bytes
from console.rules.limits import Limits
from console.rules.sources.datasets import LocalFile, S3Object
from tests.support.rule_plans import plan_of

PLAN = plan_of({"n": "int64"})


def parquet(rows=3, **options):
    buffer = io.BytesIO()
    pl.DataFrame({"n": range(rows)}).write_parquet(buffer, **options)
    return buffer.getvalue()


def without_pages(content):
    footer = int.from_bytes(content[-8:-4], "little") + 8
    return content[:4] + b"\xff" * (len(content) - footer - 4) + content[-footer:]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="it.parquet", sha256=None):
        (tmp_path / name).write_bytes(content)
        return LocalFile(str(tmp_path / name), sha256)

    return save


@pytest.mark.parametrize(
    ("plan", "limits", "cause"),
    [
        (PLAN, Limits(max_rows=299_999), "(max_rows)"),
        (PLAN, Limits(max_row_group_mib=1), "a row group takes 2 MiB decompressed"),
        (plan_of({"m": "int64"}), Limits(), "no column 'm'"),
        (PLAN, Limits(), "its pages cannot be decoded"),
    ],
)
def test_the_footer_is_checked_before_any_page(bench, saved, plan, limits, cause):
    content = without_pages(parquet(300_000, row_group_size=300_000))
    assert cause in bench.run(plan, saved(content), limits).refusal


def test_an_artifacts_digest(bench, saved):
    content = parquet()
    assert bench.run(PLAN, saved(content, sha256=sha256_bytes(content))).counts["input"] == 3
    assert "digest" in bench.run(PLAN, saved(parquet(4), sha256=sha256_bytes(content))).refusal


@pytest.mark.parametrize("name", ["[1]*.parquet", "n=5.parquet", "no extension"])
def test_a_files_name_is_only_a_name(bench, saved, name):
    assert bench.run(PLAN, saved(parquet(), name)).output["n"].to_list() == [0, 1, 2]


def test_what_is_not_a_whole_parquet_file(bench, saved, tmp_path):
    for content in (b"", b"n\n1\n", parquet()[:-1]):
        assert "cut short" in bench.run(PLAN, saved(content)).refusal
    assert "not a regular file" in bench.run(PLAN, LocalFile("/dev/null")).refusal
    assert "No such file" in bench.run(PLAN, LocalFile(str(tmp_path / "gone"))).refusal


def test_a_damaged_file_is_refused_or_read_and_never_crashes(bench, saved):
    generator, failures = random.Random(1), set()
    for _ in range(60):
        content = bytearray(parquet())
        content[generator.randrange(len(content))] = generator.randrange(256)
        failures.add(bench.run(PLAN, saved(content)).failure)
    assert failures == {None, "input"}


def test_s3_objects(bench, minio):
    bucket, content = minio.new_bucket(), parquet()
    minio.put(bucket, "a b/it.parquet", content)
    minio.put(bucket, "it.csv", b"n,pad\n" + (b"1," + b"x" * 2000 + b"\n") * 600)
    stored = S3Object(bucket, "a b/it.parquet", sha256_bytes(content))
    assert bench.run(PLAN, stored).output["n"].to_list() == [0, 1, 2]
    assert bench.run(PLAN, S3Object(bucket, "it.csv")).counts["output"] == 600
    assert "digest" in bench.run(PLAN, replace(stored, sha256="0" * 64)).refusal
    assert "NoSuchKey" in bench.run(PLAN, S3Object(bucket, "gone")).refusal
    small = Limits(max_input_mib=1)
    assert "(max_input_mib)" in bench.run(PLAN, S3Object(bucket, "it.csv"), small).refusal
    assert (
        bench.run(PLAN, S3Object(replace(bucket, secret_key="wrong"), "it.csv")).failure == "source"
    )
