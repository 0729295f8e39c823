"""Stored values as their declared types. One that does not fit exactly becomes NULL here, and
the pipeline then quarantines its row."""

import decimal
from decimal import Decimal
from functools import partial

import polars as pl

from console.rules.engine.values.moments import cast_moment
from console.rules.engine.values.texts import each_text
from console.rules.plans.format import Column, Rounding
from console.rules.plans.types import MAX_PRECISION, NUMBER, WIDE, Type, type_of

_ROUNDINGS: dict[Rounding | None, str] = {
    "half_away_from_zero": decimal.ROUND_HALF_UP,
    "half_even": decimal.ROUND_HALF_EVEN,
    "toward_zero": decimal.ROUND_DOWN,
}
_TRUE, _FALSE = ["true", "t", "yes", "y", "1"], ["false", "f", "no", "n", "0"]
_GROUPING_MARKS = {" ": "[ \xa0\u202f]", "'": "['\u2019]"}
_LAST_DENSE_FLOAT = 2.0**53


def polars_type(kind: Type) -> pl.DataType:
    if kind.family == "integer":
        sized: type[pl.DataType] = getattr(pl, kind.name.replace("u", "U").replace("int", "Int"))
        return sized()
    if kind.family == "decimal":
        return pl.Decimal(kind.precision, kind.scale)
    if kind.family == "timestamptz":
        return pl.Datetime("us", kind.zone or "UTC")
    return {
        "float64": pl.Float64(),
        "bool": pl.Boolean(),
        "text": pl.String(),
        "date": pl.Date(),
        "timestamp": pl.Datetime("us"),
    }[kind.family]


def cast_column(raw: pl.Expr, stored: pl.DataType, column: Column, *, typed: bool) -> pl.Expr:
    """`raw` itself where there is nothing to do.

    `typed` values come from a typed column, so the plan's ways of reading text do not apply.
    """
    kind = type_of(column)
    target = polars_type(kind)
    if stored == pl.Null:
        return raw.cast(target)
    if kind.family in ("date", "timestamp", "timestamptz"):
        return cast_moment(raw, stored, kind, None if typed else column.format)
    if stored == target:
        return raw
    if kind.family == "text" or _casts_exactly(stored, kind):
        return raw.cast(target, strict=False)
    text = raw.cast(pl.String).str.strip_chars()
    if kind.family == "bool":
        word = text.str.to_lowercase()
        return pl.when(word.is_in(_TRUE)).then(True).when(word.is_in(_FALSE)).then(False)
    if column.grouping_mark and not typed:
        text = _ungrouped(text, column.grouping_mark, column.decimal_mark or ".")
    if column.decimal_mark == "," and not typed:
        text = text.str.replace_many([",", "."], [".", ","])
    if kind.family == "float64":
        return _float(text)
    if stored == pl.Float64 and kind.family == "integer":
        # From here on a float's shortest spelling is not its exact value.
        whole = raw.cast(pl.Int128, strict=False).cast(pl.String)
        text = pl.when(raw == raw.floor()).then(whole).otherwise(text)
    return _exact_number(text, kind, column.round)


def _casts_exactly(stored: pl.DataType, kind: Type) -> bool:
    if isinstance(stored, pl.Decimal):
        return kind.family == "decimal" and stored.scale <= kind.scale
    if stored.is_integer():
        return kind.is_exact_number
    return False  # A short float counts as its shortest spelling, as it does from a table.


def grouping_pattern(mark: str) -> str:
    return _GROUPING_MARKS.get(mark, f"[{mark}]")


def _ungrouped(text: pl.Expr, grouping_mark: str, decimal_mark: str) -> pl.Expr:
    """Only marks where groups end are removed, so that 1,5 is never fifteen."""
    mark = grouping_pattern(grouping_mark)
    whole = rf"[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{2,3}})*{mark}[0-9]{{3}}"
    is_grouped = text.str.contains(rf"^[+-]?{whole}(?:[{decimal_mark}][0-9]*)?$")
    return pl.when(is_grouped).then(text.str.replace_all(mark, "")).otherwise(text)


def _exact_number(text: pl.Expr, kind: Type, rounding: Rounding | None) -> pl.Expr:
    """Polars rounds silently, so it is given only text that needs no rounding."""
    fraction = rf"(?:\.[0-9]{{0,{kind.scale}}})?" if kind.scale else ""
    plain = text.str.contains(rf"^-?[1-9][0-9]*{fraction}$|^0{fraction}$")
    unusual = pl.when(~plain & text.str.contains(f"^{NUMBER}$")).then(text)
    respelled = each_text(unusual, partial(_respelled, kind, kind.unit, _ROUNDINGS.get(rounding)))
    return pl.when(plain).then(text).otherwise(respelled).cast(polars_type(kind), strict=False)


def _respelled(kind: Type, unit: Decimal, rounding: str | None, text: str) -> str | None:
    number = Decimal(text)
    if number and number.adjusted() >= MAX_PRECISION:
        return None
    held = number.quantize(unit, rounding, WIDE)
    if rounding is None and held != number:
        return None
    return f"{held:f}" if kind.scale else str(int(held))


def _float(text: pl.Expr) -> pl.Expr:
    """The nearest float, unless that is an overflow, an underflow or another whole number."""
    number = text.cast(pl.Float64, strict=False)
    doubtful = pl.when((number == 0) | (number.abs() >= _LAST_DENSE_FLOAT)).then(text)
    overflowed = number.is_infinite() & doubtful.str.contains("[0-9]")
    underflowed = (number == 0) & doubtful.str.contains("^[^eE]*[1-9]")
    written = doubtful.str.replace(r"\.0*$", "").cast(pl.Int128, strict=False)
    moved = written != number.cast(pl.Int128, strict=False)
    return pl.when(~(overflowed | underflowed | moved).fill_null(False)).then(number)
