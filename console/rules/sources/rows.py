"""What every source is asked for and gives back, and the spool for those that arrive as text."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from console.base.errors import BadInput
from console.base.files import private_folder
from console.rules.limits import MIB, Limits
from console.rules.plans.format import Column, Quoting

BATCH_BYTES = 4 * MIB


@dataclass(frozen=True)
class Wanted:
    columns: dict[str, Column]
    """With none, every column that a plan could read."""
    limits: Limits
    scratch: Path
    ordered: bool = True
    null_words: tuple[str, ...] = ()
    quoting: Quoting | None = None
    encoding: str | None = None

    def check_size(self, *, rows: int = 0, size: int = 0) -> None:
        if rows > self.limits.max_rows:
            raise BadInput(f"more rows than the limit of {self.limits.max_rows} (max_rows)")
        if size > self.limits.max_input_mib * MIB:
            limit = self.limits.max_input_mib
            raise BadInput(f"larger than the limit of {limit} MiB (max_input_mib)")


@dataclass(frozen=True)
class Rows:
    frame: pl.LazyFrame
    """The wanted columns as they are stored, in the plan's order and under `raw_name`s."""
    count: int
    typed: frozenset[str] = frozenset()
    """Columns that have a type other than text in the source."""
    notes: tuple[str, ...] = ()
    columns: dict[str, Column] = field(default_factory=dict)
    """Those wanted; else all, each with the type nearest to its stored one."""
    delimiter: str | None = None
    """Of a CSV file."""


def raw_name(position: int) -> str:
    return f"r{position}"


def scan_file(path: Path | list[Path]) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


class Spool:
    """Keeps batches of text on disk, so that a source is read once and memory stays flat."""

    def __init__(self, wanted: Wanted) -> None:
        self._wanted = wanted
        self.parts: list[Path] = []
        self.size = 0
        self.count = 0
        self.schema = {raw_name(at): pl.String for at in range(len(wanted.columns))}

    def add(self, batch: pl.DataFrame) -> None:
        self.count += batch.height
        self.size += int(batch.estimated_size())
        self._wanted.check_size(rows=self.count, size=self.size)
        self.parts.append(private_folder(self._wanted.scratch) / f"{len(self.parts)}.parquet")
        batch.write_parquet(self.parts[-1], compression="lz4", statistics=False)

    def rows(self, typed: frozenset[str] = frozenset(), notes: tuple[str, ...] = ()) -> Rows:
        frame = scan_file(self.parts) if self.parts else pl.LazyFrame(schema=self.schema)
        return Rows(frame, self.count, typed, notes, self._wanted.columns)
