"""An output against the rows that an example expects, compared as typed values."""

import json
from pathlib import Path

import polars as pl

from console.base.text import counted
from console.rules.engine.values.casts import cast_column
from console.rules.limits import Limits
from console.rules.plans.format import Column
from console.rules.plans.types import Schema
from console.rules.sources.csv_files import read_csv
from console.rules.sources.rows import Wanted, raw_name, scan_file


def differences(output: Path, expected: Path, schema: Schema, limits: Limits) -> tuple[str, ...]:
    columns = {name: Column(kind.name, zone=kind.zone) for name, kind in schema.items()}
    wanted = Wanted(columns, limits, output.parent / "expected", quoting="double")
    written = read_csv(expected.open("rb"), wanted).frame.collect()
    actual = scan_file(output).collect()
    if actual.height != written.height:
        return (f"the output has {counted(actual.height, 'row')}, not {written.height}",)
    found = []
    for at, (name, column) in enumerate(columns.items()):
        cast = cast_column(pl.col(raw_name(at)), pl.String(), column, typed=False)
        values = written.select(cast).to_series()
        unfit = values.is_null() & written.to_series(at).is_not_null()
        if unfit.any():
            found.append(f"the expected {name!r} of row {_first(unfit)} is not {column.type}")
        elif (unequal := values.ne_missing(actual.to_series(at))).any():
            row = _first(unequal)
            ours, theirs = (_spelled(it, row) for it in (actual.to_series(at), values))
            found.append(f"{name!r} of row {row} is {ours}, not {theirs}")
    return tuple(found)


def _spelled(values: pl.Series, row: int) -> str:
    """Unlike a run's, these values may be shown: they all come from the examples file."""
    return json.dumps(values.slice(row - 1, 1).cast(pl.String).item(), ensure_ascii=False)[:200]


def _first(marks: pl.Series) -> int:
    return int(marks.arg_true()[0]) + 1
