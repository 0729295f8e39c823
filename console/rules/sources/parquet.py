"""Parquet files, checked from their footer before any page is decompressed."""

import io
import os
from pathlib import Path
from typing import Any

import polars as pl

from console.base.errors import BadInput
from console.base.text import format_bytes
from console.rules.limits import MIB
from console.rules.sources.matching import Stored, typed_columns
from console.rules.sources.rows import Rows, Wanted, raw_name, scan_file

MAGIC = b"PAR1"
MAX_FOOTER_BYTES = 64 * MIB
# Field numbers in parquet.thrift.
_FILE_ROWS, _FILE_ROW_GROUPS, _GROUP_BYTES, _GROUP_ROWS = 3, 4, 2, 3


def read_parquet(path: Path, wanted: Wanted) -> Rows:
    count, largest_group = _measure(path)
    wanted.check_size(rows=count)
    if largest_group > (limit := wanted.limits.max_row_group_mib) * MIB:
        raise BadInput(
            f"a row group takes {format_bytes(largest_group)} decompressed, above the limit of "
            f"{limit} MiB (max_row_group_mib); write the file with smaller row groups"
        )
    frame = scan_file(path)
    try:
        schema = frame.collect_schema()
    except pl.exceptions.PolarsError as error:
        raise BadInput("its Parquet schema is damaged, or names a column twice") from error
    stored = {name: (_kind(dtype), str(dtype)) for name, dtype in schema.items()}
    typed = typed_columns(wanted.columns, stored)
    positions = {name: at for at, name in enumerate(schema)}
    columns = (
        pl.nth(positions[name]).alias(raw_name(at)) for at, name in enumerate(wanted.columns)
    )
    return Rows(frame.select(columns), count, typed)


def _kind(dtype: pl.DataType) -> Stored:
    if isinstance(dtype, pl.Datetime | pl.Date):
        return "instant" if getattr(dtype, "time_zone", None) else "local"
    if isinstance(dtype, pl.String | pl.Categorical | pl.Enum | pl.Null):
        return "text"
    if dtype.is_numeric():
        return "integer" if dtype.is_integer() else "float" if dtype.is_float() else "decimal"
    return "bool" if dtype == pl.Boolean else "other"


def _measure(path: Path) -> tuple[int, int]:
    """The rows, and the bytes of the largest row group. Polars does not tell the latter."""
    with path.open("rb") as stream:
        size = stream.seek(0, os.SEEK_END)
        stream.seek(max(0, size - 8))
        length, magic = int.from_bytes(stream.read(4), "little"), stream.read()
        if magic != MAGIC or length + 12 > size:
            raise BadInput("not a Parquet file, or one that was cut short")
        if length > MAX_FOOTER_BYTES:
            raise BadInput(f"its footer is above the limit of {format_bytes(MAX_FOOTER_BYTES)}")
        stream.seek(size - 8 - length)
        footer = _Thrift(stream.read(length))
    try:
        file = footer.struct(0)
        groups = file[_FILE_ROW_GROUPS]
        if sum(group[_GROUP_ROWS] for group in groups) != file[_FILE_ROWS]:
            raise ValueError
        return file[_FILE_ROWS], max((int(group[_GROUP_BYTES]) for group in groups), default=0)
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise BadInput("its Parquet footer is damaged") from error


class _Thrift(io.BytesIO):
    """Enough of Thrift's compact protocol for a footer. It keeps only the two outer levels."""

    def struct(self, depth: int) -> dict[int, Any]:
        fields, number = {}, 0
        while header := self.read(1)[0]:
            number = number + (header >> 4) if header >> 4 else self._integer()
            if (kind := header & 15) > 2:  # A Boolean field is all in its header.
                fields[number] = self._value(kind, depth)
        return fields if depth < 2 else {}

    def _value(self, kind: int, depth: int) -> Any:
        if kind in (4, 5, 6):
            return self._integer()
        if kind == 12:
            return self.struct(depth + 1)
        if kind in (9, 10):
            header = self.read(1)[0]
            length = header >> 4 if header >> 4 < 15 else self._varint()
            return [self._value(header & 15, depth) for _ in range(length)]
        length = self._varint() if kind == 8 else {1: 1, 2: 1, 3: 1, 7: 8}[kind]
        if len(self.read(length)) < length:
            raise ValueError
        return None

    def _integer(self) -> int:
        zigzag = self._varint()
        return (zigzag >> 1) ^ -(zigzag & 1)

    def _varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.read(1)[0]
            value |= (byte & 127) << shift
            if byte < 128:
                return value
        raise ValueError
