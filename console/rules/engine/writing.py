"""Result files, written so that the same rows give the same bytes."""

from pathlib import Path
from typing import IO

import polars as pl

from console.base.hashing import sha256_bytes, sha256_file
from console.rules.engine.order import ResultFile
from console.rules.sources.rows import scan_file

# Fixed, because the file's digest must not depend on how the stream happened to be cut.
ROW_GROUP_ROWS, ROW_GROUP_CELLS = 50_000, 2_000_000
ZSTD_LEVEL = 1  # The default, 3, slows a whole run by a sixth to save a twentieth of the size.


def sink(frame: pl.LazyFrame, to: Path | IO[bytes]) -> pl.LazyFrame:
    rows = min(ROW_GROUP_ROWS, ROW_GROUP_CELLS // len(frame.collect_schema()))
    return frame.sink_parquet(to, compression_level=ZSTD_LEVEL, row_group_size=rows, lazy=True)


def rows_in(path: Path) -> int:
    return int(scan_file(path).select(pl.len()).collect().item())


def described(path: Path, schema: str | None = None, sha256: str | None = None) -> ResultFile:
    stored = scan_file(path).collect_schema()
    return ResultFile(
        path=str(path),
        sha256=sha256 or sha256_file(path),
        size=path.stat().st_size,
        rows=rows_in(path),
        schema_hash=schema or sha256_bytes(repr(list(stored.items())).encode()),
    )
