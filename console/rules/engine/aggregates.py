"""Aggregates with SQL's treatment of NULL, exact sums, and results in a fixed order."""

from collections.abc import Mapping

import polars as pl

from console.rules.engine.values.casts import polars_type
from console.rules.plans.compiled import EVERY_ROW, Stage
from console.rules.plans.format import Aggregate, Function
from console.rules.plans.tally import sum_overflow
from console.rules.plans.types import Type


def grouped(rows: pl.LazyFrame, stage: Stage, columns: Mapping[str, pl.Expr]) -> pl.LazyFrame:
    """The keys, then the values, in types wide enough for any sum."""
    step = stage.step
    assert isinstance(step, Aggregate)
    measures = [
        pl.len() if name == EVERY_ROW else _measure(function, columns[name], stage.before[name])
        for measure in step.values.values()
        for function, name in measure.items()
    ]
    values = [measure.alias(f"value {at}") for at, measure in enumerate(measures)]
    if not step.by:
        return rows.select(values)
    keys = [columns[key] for key in step.by]
    floats = (columns[key] for key in step.by if stage.before[key].family == "float64")
    rows = rows.with_columns(_one_spelling(key).alias(key.meta.output_name()) for key in floats)
    return rows.group_by(keys).agg(values).sort(keys, nulls_last=True)


def finished(groups: pl.DataFrame, stage: Stage) -> dict[str, pl.Series]:
    columns = {}
    for (name, kind), wide in zip(stage.after.items(), groups.get_columns(), strict=True):
        columns[name] = wide.cast(polars_type(kind), strict=False)
        if columns[name].null_count() > wide.null_count():
            raise sum_overflow(stage.label)
    return columns


def _measure(function: Function, column: pl.Expr, kind: Type) -> pl.Expr:
    match function:
        case "count":
            return column.count()
        case "count_distinct":
            return column.n_unique() - column.is_null().any().cast(pl.UInt32)
        case "sum":
            return _sum(column, kind)
        case "mean":
            return _sum(column, kind).cast(pl.Float64) / column.count()
    if kind.family != "float64":
        return column.min() if function == "min" else column.max()
    extreme = _one_spelling(column).min() if function == "min" else _one_spelling(column).max()
    return pl.when(column.is_nan().any()).then(float("nan")).otherwise(extreme)


def _one_spelling(floats: pl.Expr) -> pl.Expr:
    """0.0 and -0.0 tie, as all NaNs do, and which one wins would depend on the threads."""
    return pl.when(floats == 0).then(0.0).otherwise(floats.fill_nan(float("nan")))


def _sum(column: pl.Expr, kind: Type) -> pl.Expr:
    if kind.family == "float64":
        # A running sum adds strictly in row order, which `sum` does not.
        return column.drop_nulls().cum_sum().last()
    wide = column.cast(pl.Int128) if kind.family == "integer" else column
    return pl.when(column.count() > 0).then(wide.sum())
