"""The key checks that precede the pass: repeated keys in the input, and a lookup's keys."""

import polars as pl

from console.rules.engine.values.casts import cast_column, polars_type
from console.rules.engine.values.spellings import mending
from console.rules.plans.compiled import ROW, Stage
from console.rules.plans.format import Lookup
from console.rules.plans.row_fates import Keep
from console.rules.plans.tally import repeated_lookup_keys, unfit_lookup_values
from console.rules.sources.rows import Rows, raw_name

_ROW_SPAN = 1 << 32


def repeated_rows(
    frame: pl.LazyFrame, marks: pl.Series, keys: list[pl.Expr], keep: Keep, among: pl.Expr | None
) -> pl.Expr:
    """Narrow `suspect_rows` to those of `among` that share a key, less the one to keep."""
    if marks.any():
        suspects = frame.filter(_marked(marks))
        groups = (suspects if among is None else suspects.filter(among)).group_by(keys)
        row = pl.col(ROW)
        spans = groups.agg(first=row.min(), last=row.max())
        if keep == "none":
            spans = spans.filter(pl.col("first") == pl.col("last"))
        cleared = spans.select("last" if keep == "last" else "first").collect(engine="streaming")
        marks = marks.clone().scatter(cleared.to_series().sort(), False)
    return _marked(marks)


def suspect_rows(frame: pl.LazyFrame, row_count: int, keys: list[pl.Expr]) -> pl.Series:
    """One bit for each row number: whether another row's key has the same 32-bit hash.

    A hash table of every key would take 40 bytes a row or more. Sorting short hashes takes 8,
    and leaves few rows to compare by their real keys.
    """
    hashed = (pl.struct(keys) if keys[1:] else keys[0]).hash()
    packed = (hashed & pl.lit((_ROW_SPAN - 1) * _ROW_SPAN, pl.UInt64)) | pl.col(ROW).cast(pl.UInt64)
    ordered = frame.select(packed).collect(engine="streaming").to_series().rechunk().sort()
    pairs = pl.LazyFrame({"this": ordered[:-1], "next": ordered[1:]})
    alike = pairs.filter(pl.col("this").xor(pl.col("next")) < _ROW_SPAN)
    rows = alike.select((pl.all() % _ROW_SPAN).cast(pl.UInt32)).collect(engine="streaming")
    marks = pl.repeat(False, row_count + 1, eager=True)
    return marks.scatter(pl.concat(rows.get_columns()).sort(), True)


def _marked(marks: pl.Series) -> pl.Expr:
    return _gathered(marks, pl.col(ROW))


def _gathered(values: pl.Series, places: pl.Expr) -> pl.Expr:
    return places.map_batches(lambda at: values.gather(at), values.dtype, is_elementwise=True)


def lookup_table(stage: Stage, step: Lookup, rows: Rows, names: dict[str, str]) -> pl.DataFrame:
    """The lookup's rows with their types. Polars' own `validate` would hold the main input too."""
    raw = rows.frame.collect(engine="streaming")
    columns = []
    for at, (name, column) in enumerate(step.columns.items()):
        original = raw.to_series(at)
        cast = cast_column(pl.col(raw_name(at)), original.dtype, column, typed=name in rows.typed)
        values = raw.select(cast.alias(names[name])).to_series()
        unfit = values.null_count() - (original.null_count() if column.nullable else 0)
        if unfit:
            texts = original.filter(values.is_null())
            mend = None if name in rows.typed else mending(texts, column, step.null_words)
            raise unfit_lookup_values(stage.label, name, column, unfit, mend)
        columns.append(values)
    keys = [names[key] for key in step.their_keys]
    table = pl.DataFrame(columns).drop_nulls(keys)
    if repeats := table.height - table.n_unique(keys):
        raise repeated_lookup_keys(stage.label, repeats)
    # A key that the main input's type cannot hold can match nothing.
    comparable = (
        pl.col(theirs).cast(polars_type(stage.before[ours]), strict=False)
        for ours, theirs in zip(step.our_keys, keys, strict=True)
    )
    return table.with_columns(comparable).drop_nulls(keys)


def indexed_columns(table: pl.DataFrame, key: str, ours: pl.Expr) -> dict[str, pl.Expr] | None:
    """A lookup's other columns without a join, if its keys are serial numbers with few gaps.

    A join copies every column of the main input, which takes a fifth of a run's time.
    """
    keys = table[key]
    if not keys.dtype.is_integer() or keys.is_empty():
        return None
    low, high = table.select(low=pl.min(key), high=pl.max(key)).row(0)
    if high - low >= 2 * len(keys) or high >= 1 << 63:
        return None

    def place(number: pl.Expr) -> pl.Expr:
        wide = number.cast(pl.Int64, strict=False)
        return pl.when(wide.is_between(low, high)).then(wide - low).cast(pl.UInt32)

    rows = pl.repeat(None, high - low + 1, dtype=pl.UInt32, eager=True)
    rows.scatter(table.select(place(pl.col(key))).to_series(), pl.int_range(len(keys), eager=True))
    return {it.name: _gathered(it.gather(rows), place(ours)) for it in table.drop(key)}
