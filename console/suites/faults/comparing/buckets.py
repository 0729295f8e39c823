"""Comparing two tables of text in bounded memory: by key into files, then a file at a time."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from console.base.redaction import SECRETS
from console.suites.faults.comparing.results import KINDS, Kind, Sample, Unequal

BUCKET_BYTES = 16 << 20
SAMPLE_ROWS = 5
_SHOWN_CHARACTERS = 120
_SHOWN_FIELDS = 8
_TIMES = "times"
_OF_STATE = "_state"


class RepeatedKey(Exception):
    """The source has a key twice."""


class Buckets:
    """The first `key_size` of the columns are the key. Batches have them in the same order."""

    def __init__(self, folder: Path, columns: Sequence[str], key_size: int, size: int) -> None:
        self._folder, self._count = folder, max(1, math.ceil(size / BUCKET_BYTES))
        self._names = {f"c{at}": name for at, name in enumerate(columns)}
        self._key, self._fields = list(self._names)[:key_size], list(self._names)[key_size:]
        self.counts: Counter[Kind] = Counter()
        self._samples: dict[Kind, list[Sample]] = {kind: [] for kind in KINDS}

    @property
    def sample(self) -> tuple[Sample, ...]:
        return tuple(it for kind in KINDS for it in self._samples[kind])

    def add(self, side: str, batch: pl.DataFrame) -> None:
        batch.columns = list(self._names)
        # Folded at once, so that a million rows with one key cannot overfill their bucket.
        folded = self._folded(batch.with_columns(pl.lit(1, pl.Int64).alias(_TIMES)))
        numbered = folded.with_columns(bucket=pl.struct(self._key).hash() % self._count)
        parts = numbered.partition_by("bucket", as_dict=True, include_key=False)
        for (number,), part in parts.items():
            data = part.write_ipc(None, compression="lz4").getvalue()
            with (self._folder / f"{side}-{number}").open("ab") as file:
                file.write(len(data).to_bytes(8) + data)

    def compare_each(self) -> Iterator[None]:
        """Yields after each bucket, so that its caller can be stopped. Raises RepeatedKey."""
        for number in range(self._count):
            source, state = (self._bucket(side, number) for side in ("source", "state"))
            for row in source.filter(pl.col(_TIMES) > 1).head(1).iter_rows(named=True):
                raise RepeatedKey(", ".join(f"{self._names[it]}={row[it]}" for it in self._key))
            both = source.join(
                state, self._key, "full", suffix=_OF_STATE, coalesce=True, nulls_equal=True
            )
            wrong = both.with_columns(kind=self._kind()).drop_nulls("kind")
            for kind in KINDS:
                self._note(kind, wrong.filter(pl.col("kind") == kind))
            yield

    def _folded(self, rows: pl.DataFrame) -> pl.DataFrame:
        firsts = (pl.col(it).first() for it in self._fields)
        return rows.group_by(self._key).agg(*firsts, pl.col(_TIMES).sum())

    def _bucket(self, side: str, number: int) -> pl.DataFrame:
        parts = [pl.DataFrame(schema={**dict.fromkeys(self._names, pl.String), _TIMES: pl.Int64})]
        if os.path.lexists(path := self._folder / f"{side}-{number}"):
            with path.open("rb") as file:
                while size := int.from_bytes(file.read(8)):
                    parts.append(pl.read_ipc(file.read(size)))
        return self._folded(pl.concat(parts))

    def _kind(self) -> pl.Expr:
        times = pl.col(_TIMES + _OF_STATE)
        unequal = (pl.col(it).ne_missing(pl.col(it + _OF_STATE)) for it in self._fields)
        return (
            pl.when(times.is_null())
            .then(pl.lit("missing"))
            .when(pl.col(_TIMES).is_null())
            .then(pl.lit("extra"))
            .when(times > 1)
            .then(pl.lit("doubled"))
            .when(pl.any_horizontal(pl.lit(False), *unequal))
            .then(pl.lit("differing"))
        )

    def _note(self, kind: Kind, rows: pl.DataFrame) -> None:
        """The sample is of the lowest keys. Shorter ones come first, which orders numbers."""
        if rows.is_empty():
            return
        self.counts[kind] += rows.height
        texts = (pl.col(it).fill_null("") for it in self._key)
        order = [term for text in texts for term in (text.str.len_chars(), text)]
        found = self._samples[kind]
        for row in rows.sort(order).head(SAMPLE_ROWS).iter_rows(named=True):
            key = {self._names[it]: _shown(row[it]) for it in self._key}
            fields = [
                _unequal(self._names[it], row[it], row[it + _OF_STATE])
                for it in self._fields
                if kind == "differing" and row[it] != row[it + _OF_STATE]
            ]
            times = row[_TIMES + _OF_STATE] or 0
            found.append(Sample(kind, key, times, tuple(fields[:_SHOWN_FIELDS])))
        found.sort(key=lambda sample: [(len(it or ""), it or "") for it in sample.key.values()])
        del found[SAMPLE_ROWS:]


def _unequal(column: str, source: str | None, state: str | None) -> Unequal:
    """Of long values, the part where they begin to differ."""
    source, state = (it and SECRETS.text(it) for it in (source, state))
    same = len(os.path.commonprefix([source or "", state or ""]))  # noqa: RUF071 (these are not paths)
    start = same - 20 if same > _SHOWN_CHARACTERS - 20 else 0
    return Unequal(column, _shown(source, start), _shown(state, start))


def _shown(value: str | None, start: int = 0) -> str | None:
    if value is None:
        return None
    value, end = SECRETS.text(value), start + _SHOWN_CHARACTERS
    return "…" * (start > 0) + value[start:end] + "…" * (len(value) > end)
