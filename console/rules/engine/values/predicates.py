"""Conditions and formulas as Polars expressions. NULL and NaN make a comparison unknown."""

import operator
from collections.abc import Callable, Mapping
from decimal import Decimal

import polars as pl

from console.rules.engine.values.casts import polars_type
from console.rules.engine.values.moments import day_of
from console.rules.engine.values.texts import each_text
from console.rules.plans import conditions
from console.rules.plans.format import Ref
from console.rules.plans.formulas import Calculation
from console.rules.plans.row_fates import all_of, any_of
from console.rules.plans.types import MAX_PRECISION, Schema, Type

_ARITHMETIC = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}


def predicate(test: conditions.Test, columns: Mapping[str, pl.Expr], schema: Schema) -> pl.Expr:
    def unless_nan(truth: pl.Expr, name: str) -> pl.Expr:
        # Polars orders NaN above every number, which would let it pass a lower bound.
        is_float = schema[name].family == "float64"
        return pl.when(columns[name].is_not_nan()).then(truth) if is_float else truth

    match test:
        case conditions.Compare(comparison, name, value):
            constant = pl.lit(value).cast(polars_type(schema[name]))
            return unless_nan(getattr(operator, comparison)(columns[name], constant), name)
        case conditions.CompareColumns(comparison, left, right):
            sides = columns[left], schema[left], columns[right], schema[right]
            return unless_nan(unless_nan(_compared(comparison, *sides), left), right)
        case conditions.OneOf(name, ()):
            return pl.when(columns[name].is_not_null()).then(False)
        case conditions.OneOf(name, values):
            return unless_nan(columns[name].is_in(_series(values, schema[name]).implode()), name)
        case conditions.Matches(name, pattern):
            return columns[name].str.contains(pattern)
        case conditions.IsNull(name):
            return columns[name].is_null()
        case conditions.Not(part):
            return ~predicate(part, columns, schema)
        case conditions.Junction(word, parts):
            join = all_of if word == "and" else any_of
            return join([predicate(part, columns, schema) for part in parts])
    raise AssertionError(test)


def calculated(formula: Calculation, columns: Mapping[str, pl.Expr]) -> pl.Expr:
    first, *others = (
        columns[it.value.column]
        if isinstance(it.value, Ref)
        else pl.lit(it.value).cast(polars_type(it.type))
        for it in formula.terms
    )
    match formula.function:
        case "length":
            return first.str.len_chars().cast(pl.Int64)
        case "default":
            return first.fill_null(others[0])
        case "date":
            return day_of(first, formula.terms[0].type.zone)
    # Polars rounds a product to its operands' scale, so they are given the product's.
    exact = calculated_type(formula.exact)
    result: pl.Expr = _ARITHMETIC[formula.function](first.cast(exact), others[0].cast(exact))
    return result.cast(exact)


def calculated_type(exact: Type) -> pl.DataType:
    return pl.Int128() if exact.is_exact_number and not exact.scale else polars_type(exact)


def _series(values: tuple[conditions.Value, ...], kind: Type) -> pl.Series:
    if kind.family == "timestamptz":
        return pl.Series(values, dtype=pl.Datetime("us", "UTC")).cast(polars_type(kind))
    return pl.Series(values, dtype=polars_type(kind))


def _compared(comparison: str, left: pl.Expr, ours: Type, right: pl.Expr, theirs: Type) -> pl.Expr:
    compare: Callable[[pl.Expr, pl.Expr], pl.Expr] = getattr(operator, comparison)
    if ours == theirs:
        return compare(left, right)
    if ours.family == "timestamptz":
        return compare(left.to_physical(), right.to_physical())
    if {ours.family, theirs.family} == {"decimal", "float64"}:
        return compare(_sign_of_difference(left, right), pl.lit(0))
    if "float64" in (ours.family, theirs.family):
        # Large integers that differ can be equal as floats; such a float is a whole number.
        near, far = left.cast(pl.Float64), right.cast(pl.Float64)
        exactly = compare(left.cast(pl.Int128, strict=False), right.cast(pl.Int128, strict=False))
        return pl.when(near == far).then(exactly).otherwise(compare(near, far))
    wide = pl.Decimal(MAX_PRECISION, max(ours.scale, theirs.scale))
    return compare(left.cast(wide), right.cast(wide))


def _sign_of_difference(left: pl.Expr, right: pl.Expr) -> pl.Expr:
    """Beside a decimal, a float is its shortest spelling, as it is when cast to one."""
    texts = left.cast(pl.String), right.cast(pl.String)
    near, far = (text.cast(pl.Float64) for text in texts)
    tied = each_text(pl.when(near == far).then(pl.concat_str(texts, separator=" ")), _exact_sign)
    return tied.cast(pl.Float64).fill_null((near - far).sign())


def _exact_sign(pair: str) -> str:
    left, right = map(Decimal, pair.split())
    return str(left.compare(right))
