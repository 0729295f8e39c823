"""Parquet files, checked from their footer before any page is decompressed."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path

import polars as pl

from console.base.errors import BadInput
from console.base.files import private_folder
from console.base.text import format_bytes
from console.rules.limits import MIB
from console.rules.plans.format import Column
from console.rules.sources.matching import Stored, is_readable, locate, match
from console.rules.sources.parquet_footer import UNREADABLE, Field, Footer
from console.rules.sources.rows import Rows, Wanted, raw_name, scan_file

_JULIAN_1970 = 2_440_588
_FIRST_DAY, _LAST_DAY = ((it - date(1970, 1, 1)).days for it in (date.min, date.max))
_DAY_NANOS = 86_400 * 10**9


def read_parquet(path: Path, wanted: Wanted, partition: Mapping[str, str | None]) -> Rows:
    """`partition` has the columns that the names of its folders give."""
    footer = Footer(path)
    wanted.check_size(rows=footer.rows)
    inside = {field.name: field for field in footer.fields}
    outside = {name: value for name, value in partition.items() if name not in inside}
    present = [*(field.name for field in footer.fields), *outside]
    names = locate(wanted.columns or {it: Column("text") for it in present}, present)
    fields = [inside[it] for it in dict.fromkeys(names.values()) if it in inside]
    if (largest := footer.largest_group(fields)) > (limit := wanted.limits.max_row_group_mib) * MIB:
        raise BadInput(
            f"a row group takes {format_bytes(largest)} decompressed, above the limit of "
            f"{limit} MiB (max_row_group_mib); write the file with smaller row groups"
        )
    frame, places = _scanned(path, footer, fields, wanted)
    dtypes = frame.collect_schema().dtypes()
    values = {name: pl.lit(value, pl.String) for name, value in outside.items()}
    stored: dict[str, tuple[Stored, str]] = dict.fromkeys(outside, ("text", "text"))
    for field in fields:
        column = next((wanted.columns.get(it) for it in names if names[it] == field.name), None)
        if field.special in UNREADABLE:
            stored[field.name] = "other", str(field.special)
            continue
        raw, dtype = pl.nth(places[field.name]), dtypes[places[field.name]]
        values[field.name], kind = _decoded(raw, dtype, field, column)
        if column and not is_readable(kind, column) and _is_all_null(frame, raw):
            values[field.name], kind = pl.lit(None), "text"
        stored[field.name] = kind, field.special or str(dtype)
    found = match(wanted.columns, {it: stored[it] for it in present if it in stored})
    columns = {raw_name(at): values[it] for at, it in enumerate(found.names.values())}
    frame = frame.with_columns(**columns).select(list(columns))  # Literals alone would be one row.
    return Rows(frame, footer.rows, found.typed, found.notes, found.columns)


def _scanned(
    path: Path, footer: Footer, fields: list[Field], wanted: Wanted
) -> tuple[pl.LazyFrame, dict[str, int]]:
    """The file as Polars can read it, and the place of each field there."""
    listed = footer.fields
    if not footer.is_plain or any(field.special == "INT96" for field in fields):
        listed = [field for field in fields if field.special not in UNREADABLE]
        footer.write_plain(listed, path := private_folder(wanted.scratch) / "plain.parquet")
    frame = scan_file(path) if listed else pl.LazyFrame(height=footer.rows)
    try:
        if len(frame.collect_schema()) != len(listed):
            raise pl.exceptions.SchemaError
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise BadInput("its Parquet schema is damaged") from error
    return frame, {field.name: at for at, field in enumerate(listed)}


def _is_all_null(frame: pl.LazyFrame, raw: pl.Expr) -> bool:
    return not frame.select(raw.count()).collect(engine="streaming").item()


def _decoded(
    raw: pl.Expr, dtype: pl.DataType, field: Field, column: Column | None
) -> tuple[pl.Expr, Stored]:
    """Types that a plan has no word for become the text that PostgreSQL would give."""
    if field.special == "INT96":
        # Its writers mean UTC, and a plan may also take that as a wall-clock time.
        is_local = column is not None and column.type in ("date", "timestamp")
        return (_int96(raw), "local") if is_local else (_int96(raw) + "Z", "instant")
    if field.special == "UUID":
        groups = "(.{8})(.{4})(.{4})(.{4})"
        return raw.bin.encode("hex").str.replace(groups, "${1}-${2}-${3}-${4}-"), "text"
    if field.special == "JSON":
        return raw.cast(pl.String), "text"
    if dtype == pl.Time:
        return raw.dt.to_string("%H:%M:%S%.9f").str.replace(r"\.?0*$", ""), "text"
    return raw, _kind(dtype)


def _int96(raw: pl.Expr) -> pl.Expr:
    """As text, which has room for both the year 9999 and a nanosecond."""
    nanos = raw.bin.slice(0, 8).bin.reinterpret(dtype=pl.Int64)
    julian = raw.bin.slice(8, 4).bin.reinterpret(dtype=pl.Int32).cast(pl.Int64)
    day, nanos = julian - _JULIAN_1970 + nanos // _DAY_NANOS, nanos % _DAY_NANOS
    known = pl.when(day.is_between(_FIRST_DAY, _LAST_DAY)).then(day).cast(pl.Int32).cast(pl.Date)
    text = known.cast(pl.String) + nanos.cast(pl.Time).dt.to_string(" %H:%M:%S%.f")
    return text.fill_null("Julian day " + julian.cast(pl.String))


def _kind(dtype: pl.DataType) -> Stored:
    if isinstance(dtype, pl.Datetime | pl.Date):
        return "instant" if getattr(dtype, "time_zone", None) else "local"
    if isinstance(dtype, pl.String | pl.Categorical | pl.Enum | pl.Null):
        return "text"
    if dtype.is_numeric():
        return "integer" if dtype.is_integer() else "float" if dtype.is_float() else "decimal"
    return "bool" if dtype == pl.Boolean else "other"
