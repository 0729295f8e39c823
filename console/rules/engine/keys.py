"""The work on keys that precedes the pass: repeats in the input, and a lookup's index."""

from collections.abc import Callable

import polars as pl

from console.rules.engine.values.casts import cast_column, polars_type
from console.rules.engine.values.spellings import mending
from console.rules.plans.compiled import ROW, Stage
from console.rules.plans.format import Lookup
from console.rules.plans.row_fates import Keep, all_of
from console.rules.plans.tally import repeated_lookup_keys, unfit_lookup_values
from console.rules.sources.rows import Rows, raw_name

_ROW_SPAN = 1 << 32
_SLOTS_PER_KEY = 3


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
    hashed = _hashed(keys)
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
    def batch(at: pl.Series) -> pl.Series:
        # `Series.gather` plans a query for each batch, which takes four times as long.
        return pl.Series._from_pyseries(values._s.gather_with_series(at._s))

    return places.map_batches(batch, values.dtype, is_elementwise=True)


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
    return table.with_columns(comparable).drop_nulls(keys).rechunk()


class KeyIndex:
    """Finds a lookup's rows without a join, which would copy every column of the main input.

    It is a perfect hash: each small bucket of keys has a factor that sends them to slots of their
    own. Any other key also lands on some row, so a row is a candidate until its keys are compared.
    """

    def __init__(self, table: pl.DataFrame, keys: list[str]) -> None:
        self._table, self._keys = table, keys
        self._seed = 0
        while not self._build():
            self._seed += 1

    def _build(self) -> bool:
        """False if two keys could not be parted, as when they have the same hash."""
        self._factors = pl.zeros(self._table.height + 1, pl.UInt8, eager=True)
        self._rows = pl.repeat(
            None, _SLOTS_PER_KEY * len(self._factors), dtype=pl.UInt32, eager=True
        )
        hashed = _hashed([pl.col(it) for it in self._keys], self._seed)
        waiting = self._table.select(hash=hashed).with_row_index("row")
        waiting = waiting.with_columns(bucket=self._bucket(pl.col("hash")))
        for factor in range(1, 256, 2):
            tried = waiting.with_columns(slot=self._slot(pl.col("hash"), pl.lit(factor, pl.UInt8)))
            clashes = tried["slot"].is_duplicated() | self._rows.gather(tried["slot"]).is_not_null()
            again = tried["bucket"].is_in(tried["bucket"].filter(clashes).implode())
            placed, waiting = tried.filter(~again), waiting.filter(again)
            self._rows.scatter(placed["slot"], placed["row"])
            self._factors.scatter(placed["bucket"], factor)
            if waiting.is_empty():
                return True
        return False

    def _bucket(self, hashed: pl.Expr) -> pl.Expr:
        return (hashed % len(self._factors)).cast(pl.UInt32)

    def _slot(self, hashed: pl.Expr, factor: pl.Expr) -> pl.Expr:
        return (hashed * factor // _ROW_SPAN % len(self._rows)).cast(pl.UInt32)

    def rows(self, ours: list[pl.Expr], compute: Callable[[pl.Expr], pl.Expr]) -> pl.Expr:
        """NULL where no row has the key. `compute` makes a column of what is used twice."""
        hashed = compute(_hashed(ours, self._seed))
        factor = _gathered(self._factors, self._bucket(hashed))
        candidates = compute(_gathered(self._rows, self._slot(hashed, factor)))
        pairs = zip(self._keys, ours, strict=True)
        equal = all_of([self.values(theirs, candidates) == it for theirs, it in pairs])
        return compute(pl.when(equal).then(candidates))

    def values(self, name: str, rows: pl.Expr) -> pl.Expr:
        return _gathered(self._table[name], rows)


def _hashed(keys: list[pl.Expr], seed: int = 0) -> pl.Expr:
    return (pl.struct(keys) if keys[1:] else keys[0]).hash(seed)
