"""The filter language: every word must match, and `!word` must not. Case is ignored."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from math import isfinite
from typing import Any, TypeVar

from console.base.errors import BadInput
from console.base.text import parse_duration

Row = TypeVar("Row")

_OF_COLUMN = re.compile(r"(\w+)([:<>])(.*)")


def matching(
    rows: Iterable[Row],
    query: str,
    text_of: Callable[[Row], str],
    texts: Mapping[str, Callable[[Row], str]] | None = None,
    values: Mapping[str, Callable[[Row], Any]] | None = None,
) -> list[Row]:
    """`texts` and `values` serve `column:word` and `column>number`, by lowercase column name."""
    kept = list(rows)
    for word in query.lower().split():
        if term := word.removeprefix("!"):
            test = _test(term, text_of, texts or {}, values or {})
            wanted = term == word
            kept = [row for row in kept if test(row) is wanted]
    return kept


def _test(
    term: str,
    text_of: Callable[[Row], str],
    texts: Mapping[str, Callable[[Row], str]],
    values: Mapping[str, Callable[[Row], Any]],
) -> Callable[[Row], bool]:
    found = _OF_COLUMN.fullmatch(term)
    name, sign, wanted = found.groups() if found else ("", "", "")
    if sign == ":" and name in texts:
        return lambda row: wanted in texts[name](row).lower()
    if sign in ("<", ">") and name in values and (limit := _number(wanted)) is not None:
        compare, value_of = operator.lt if sign == "<" else operator.gt, values[name]
        return lambda row: _is_quantity(value := value_of(row)) and compare(value, limit)
    return lambda row: term in text_of(row).lower()


def _is_quantity(value: object) -> bool:
    return isinstance(value, int | float) and isfinite(value)


def _number(text: str) -> float | None:
    try:
        return float(text) if text.isdecimal() else parse_duration(text)
    except BadInput:
        return None
