"""The ways in which people write values, and which of them would read some that did not fit.

Only words and options from the lists here are ever named, so no finding quotes a cell.
"""

import json
from collections.abc import Collection
from typing import Any

import polars as pl
from msgspec.structs import replace

from console.rules.engine.values.casts import cast_column
from console.rules.plans.format import Column
from console.rules.plans.types import type_of

Options = dict[str, Any]

SAMPLE_VALUES = 2000
NULL_WORDS = (
    *("NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NULL", "null", "Null", "None", "NaN", "nan"),
    *("NaT", "\\N", "-", "--", "?", ".", "0000-00-00", "0000-00-00 00:00:00"),
    *("0000-00-00 00:00:00Z", "n.a.", "N.A.", "(null)", "\u2013", "\u2014"),
)
MAX_STRAY_WORDS = 3
"""A column of numbers or dates with more words than this is not just spelling NULL its own way."""
MARKS: tuple[Options, ...] = (
    {},
    {"decimal_mark": ","},
    *({"grouping_mark": it} for it in ", '"),
    *({"decimal_mark": ",", "grouping_mark": it} for it in ". "),
)
_DAYS = (
    *(f"%{a}{gap}%{b}{gap}%{year}" for year in "Yy" for gap in "/.-" for a, b in ("dm", "md")),
    *("%d-%b-%Y", "%d-%b-%y", "%d %B %Y", "%B %d, %Y", "%B %Y", "%Y-%m", "%Y.%m.%d"),
)
_CLOCKS = (" %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p")
FORMATS = {
    "date": _DAYS,
    "timestamp": tuple(day + clock for day in _DAYS if "%d" in day for clock in _CLOCKS),
}
_COUNTS = ("epoch_seconds", "epoch_millis")


def fitting(texts: pl.Series, column: Column, *, typed: bool = False) -> int:
    cast = cast_column(pl.first(), texts.dtype, column, typed=typed)
    return int(texts.to_frame("it").select(cast.count()).item())


def mending(unfit: pl.Series, column: Column, dataset_words: Collection[str]) -> str | None:
    """What to add to a column so that it reads most of these values, if anything would."""
    if unfit.dtype != pl.String:
        return None
    texts = unfit.alias("it").drop_nulls().head(SAMPLE_VALUES).str.strip_chars()
    advice = []
    if words := [word for word in NULL_WORDS if word in texts]:
        known = column.words_for_null(dataset_words)
        advice.append(spelled({"null_words": [*known, *words]}))
    if len(rest := texts.filter(~texts.is_in(words))):
        counts = [(fitting(rest, replace(column, **it)), it) for it in _options(column)]
        most = max((count for count, _ in counts), default=0)
        best = [it for count, it in counts if count == most and 2 * count > len(rest)]
        simplest = [it for it in best if not any(other.items() < it.items() for other in best)]
        advice += filter(None, [", or else ".join(map(spelled, simplest[:3]))])
    mends = [f"to read them, give the column {' and '.join(advice)}"] if advice else []
    strays = stray_words(rest).n_unique()
    if 0 < strays <= MAX_STRAY_WORDS and column.type != "bool":
        mends.append('some hold a word; if it means no value, list it in "null_words"')
    return "; ".join(mends) or None


def stray_words(texts: pl.Series) -> pl.Series:
    """The values that no type but text could read."""
    return texts.filter(~texts.str.contains(r"(?i)\d|^(true|false|yes|no|[+-]?inf(inity)?)$"))


def spelled(options: Options) -> str:
    return json.dumps(options)[1:-1]


def _options(column: Column) -> list[Options]:
    family = type_of(column).family
    if family in ("integer", "decimal", "float64"):
        marks = [it for it in MARKS if it and (it.get("decimal_mark") or not column.decimal_mark)]
        return [it for it in marks if it.get("decimal_mark") != (column.grouping_mark or "none")]
    if family in ("date", "timestamp", "timestamptz"):
        formats = (*FORMATS["date"], *FORMATS["timestamp"], "%Y%m%d", *_COUNTS)
        return [{"format": it} for it in formats]
    return []
