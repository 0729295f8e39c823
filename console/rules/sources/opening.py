"""Opens a dataset of any kind. Each driver loads only when it is used."""

import asyncio
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from console.base.errors import BadInput
from console.rules.sources.datasets import Dataset, LocalFile, S3Object, Table
from console.rules.sources.files import read_file, read_files
from console.rules.sources.rows import Rows, Wanted
from probes.records import LoginRefused, ProbeError


def open_dataset(name: str, dataset: Dataset, wanted: Wanted) -> Rows:
    place = f"dataset {name} ({_location(dataset)})"
    try:
        rows = _open(dataset, wanted)
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from error
    except LoginRefused as error:
        raise LoginRefused(f"{place}: {error}") from error
    except ProbeError as error:
        raise ProbeError(f"{place}: {error}") from error
    notes = tuple(f"dataset {name}: {note}" for note in rows.notes)
    return replace(rows, frame=rows.frame.with_columns(_nulled(rows, wanted)), notes=notes)


def without_words(text: pl.Expr, null_words: Collection[str]) -> pl.Expr:
    bare = [word.strip() for word in null_words]
    return pl.when(~text.str.strip_chars().is_in(bare)).then(text)


def _nulled(rows: Rows, wanted: Wanted) -> Iterator[pl.Expr]:
    schema = rows.frame.collect_schema()
    for (raw, dtype), column in zip(schema.items(), rows.columns.values(), strict=True):
        words = column.words_for_null(wanted.null_words)
        if words and isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
            yield without_words(pl.col(raw).cast(pl.String), words).alias(raw)


def _location(dataset: Dataset) -> str:
    if isinstance(dataset, Table):
        return f"table {dataset.table} at {dataset.address!r}"
    return dataset.path if isinstance(dataset, LocalFile) else repr(dataset)


def _open(dataset: Dataset, wanted: Wanted) -> Rows:
    match dataset:
        case LocalFile():
            return read_files(Path(dataset.path).absolute(), dataset.sha256, wanted)
        case S3Object():
            from console.rules.sources.s3 import download

            path = asyncio.run(download(dataset, wanted))
            return read_file(path, dataset.key, dataset.sha256, wanted)
        case Table(engine="postgresql"):
            from console.rules.sources.postgres import read_postgres

            return asyncio.run(read_postgres(dataset, wanted))
    from console.rules.sources.mysql import read_mysql

    return asyncio.run(read_mysql(dataset, wanted))
