"""An output against the rows that an example expects, compared as typed values."""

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
            found.append(f"{name!r} differs from what is expected, first in row {_first(unequal)}")
    return tuple(found)


def _first(marks: pl.Series) -> int:
    return int(marks.arg_true()[0]) + 1
