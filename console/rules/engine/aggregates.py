"""Aggregates with SQL's treatment of NULL, exact sums, and results in a fixed order."""

from collections.abc import Mapping

import polars as pl

from console.rules.engine.casts import polars_type
from console.rules.plans.compiled import EVERY_ROW, Stage
from console.rules.plans.format import Aggregate, Function
from console.rules.plans.types import Type
from console.rules.tally import sum_overflow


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
    # 0.0 and -0.0 tie, and which one wins would depend on the threads.
    signless = pl.when(column == 0).then(0.0).otherwise(column)
    extreme = signless.min() if function == "min" else signless.max()
    return pl.when(column.is_nan().any()).then(float("nan")).otherwise(extreme)


def _sum(column: pl.Expr, kind: Type) -> pl.Expr:
    if kind.family == "float64":
        # A running sum adds strictly in row order, which `sum` does not.
        return column.drop_nulls().cum_sum().last()
    wide = column.cast(pl.Int128) if kind.family == "integer" else column
    return pl.when(column.count() > 0).then(wide.sum())
