"""A plan as one lazy frame, and the outputs that draw on it."""

from collections.abc import Collection

import polars as pl

from console.rules.engine.keys import KeyIndex, lookup_table, repeated_rows, suspect_rows
from console.rules.engine.values.casts import cast_column
from console.rules.engine.values.predicates import calculated, calculated_type, predicate
from console.rules.engine.values.texts import masked_column, normalized
from console.rules.plans.compiled import ROW, RULES, CompiledPlan, Stage
from console.rules.plans.conditions import Test
from console.rules.plans.format import Column, Lookup, Mask, Normalize
from console.rules.plans.formulas import Calculation
from console.rules.plans.row_fates import Keep, RowFates, any_of
from console.rules.plans.tally import MAX_SAMPLE_ROWS
from console.rules.plans.types import Schema, Type
from console.rules.sources.rows import Rows, raw_name


class Pipeline(RowFates[pl.Expr]):
    """Making one runs the key checks. `lookups` goes by step number."""

    def __init__(
        self, compiled: CompiledPlan, rows: Rows, lookups: dict[int, Rows], mask_key: str | None
    ) -> None:
        self._row_count, self._lookups, self._mask_key = rows.count, lookups, mask_key
        self._frame = rows.frame.with_row_index(ROW, offset=1)
        declared, stored = compiled.plan.input.columns, rows.frame.collect_schema().dtypes()
        originals = {name: pl.col(raw_name(at)) for at, name in enumerate(declared)}
        casts = {
            name: cast_column(originals[name], dtype, column, typed=name in rows.typed)
            for (name, column), dtype in zip(declared.items(), stored, strict=True)
        }
        needed = {name: cast for name, cast in casts.items() if cast is not originals[name]}
        super().__init__(compiled, originals, needed)
        # No Python may run after the cache: a slow output would be queued without bound.
        self._thinned = None if self.alive is None else self._compute(_thinned(self.alive))
        self._frame = self._frame.cache()  # All outputs share one reading of the input.

    def _add_columns(self, expressions: dict[str, pl.Expr]) -> list[pl.Expr]:
        self._frame = self._frame.with_columns(**expressions)
        return [pl.col(name) for name in expressions]

    def _holds(self, test: Test, schema: Schema) -> pl.Expr:
        return predicate(test, self.columns, schema).fill_null(False)

    def _repeated(self, keys: list[pl.Expr], keep: Keep, among: pl.Expr | None) -> pl.Expr:
        suspects = suspect_rows(self._frame, self._row_count, keys)
        return repeated_rows(self._frame, suspects, keys, keep, among)

    def _rewritten(self, column: pl.Expr, step: Normalize | Mask) -> pl.Expr:
        if isinstance(step, Mask):
            return masked_column(column, step, self._mask_key)
        return normalized(column, step.apply)

    def _joined(self, stage: Stage, step: Lookup) -> dict[str, pl.Expr]:
        names = {name: self._fresh_name() for name in step.columns}
        table = lookup_table(stage, step, self._lookups[stage.number], names)
        index = KeyIndex(table, [names[key] for key in step.their_keys])
        ours = [self.columns[key] for key in step.our_keys]
        rows = index.rows(ours, self._compute)
        added = (name for name in names if name not in step.their_keys)
        return self._computed({name: index.values(names[name], rows) for name in added})

    def _calculated(self, formula: Calculation) -> pl.Expr:
        return calculated(formula, self.columns)

    def _fitted(self, value: pl.Expr, exact: Type, column: Column) -> pl.Expr:
        return cast_column(value, calculated_type(exact), column, typed=True)

    def kept(self) -> pl.LazyFrame:
        return self._frame if (alive := self.alive) is None else self._frame.filter(alive)

    def output(self) -> pl.LazyFrame:
        rows = self.kept()
        if self._thinned is not None:
            texts = pl.col(pl.String)
            copies = pl.when(self._thinned).then(_copied(texts)).otherwise(texts)
            rows = rows.with_columns(copies)
        return rows.select(column.alias(name) for name, column in self.columns.items())

    def quarantined(self, fatal: Collection[str] = ()) -> pl.LazyFrame:
        aside = self.set_aside(fatal)
        rows = self._frame.clear() if aside is None else self._frame.filter(aside)
        originals = (column.alias(name) for name, column in self.originals.items())
        rows = rows.with_columns(_copied(pl.col(pl.String)))
        return rows.select(*originals, pl.col(ROW).cast(pl.Int64), self._broken_rules())

    def sample(self) -> pl.LazyFrame:
        marks = [rule.broke for rule in self.rules.values()]
        rows = self._frame.filter(any_of(marks)) if marks else self._frame.clear()
        nulls = (column.is_null() for column in self.originals.values())
        return rows.head(MAX_SAMPLE_ROWS).select(ROW, self._broken_rules(), *nulls)

    def _broken_rules(self) -> pl.Expr:
        names = [pl.when(rule.broke).then(pl.lit(name)) for name, rule in self.rules.items()]
        return pl.concat_list(names or pl.lit(None, pl.String)).list.drop_nulls().alias(RULES)

    def totals(self) -> pl.LazyFrame:
        return self._frame.select(
            (pl.len() if rows is None else rows.sum()).alias(name)
            for name, rows in self.counted_sets().items()
        )


def _copied(text: pl.Expr) -> pl.Expr:
    """Filtered text points into the input's buffers, and holds them until a row group is full."""
    return text + ""


def _thinned(kept: pl.Expr) -> pl.Expr:
    """True from the first batch that keeps under half of its rows. Until then a copy saves little
    memory, and it takes a tenth of a run's time."""
    seen = False

    def batch(marks: pl.Series) -> pl.Series:
        nonlocal seen
        if 2 * marks.sum() < len(marks):
            seen = True
        return pl.Series([seen]).new_from_index(0, len(marks))

    return kept.map_batches(batch, pl.Boolean, is_elementwise=True)
