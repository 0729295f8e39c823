"""A stored result as a file for people: Parquet, or CSV that a spreadsheet will not run."""

import re
import shutil
from pathlib import Path

import polars as pl

from console.rules.engine.order import COPY_NAME, CopyOrder, Outcome
from console.rules.engine.values.casts import cast_column
from console.rules.engine.writing import sink
from console.rules.plans.compiled import ROW, RULES
from console.rules.plans.format import Column
from console.rules.plans.types import NUMBER
from console.rules.sources.datasets import LocalFile
from console.rules.sources.opening import open_dataset
from console.rules.sources.rows import Wanted, raw_name, scan_file

_FORMULA = r"^\s*[=+\-@＝＋－＠]|^[\t\r]"
_ARRAY_ITEM = r'"(?:[^"\\]|\\.)*"|[^{},]+'


def copy(order: CopyOrder) -> Outcome:
    target = Path(order.folder) / COPY_NAME
    if not isinstance(order.dataset, LocalFile):
        frame = _staged(order)
    elif order.as_csv:
        frame = scan_file(Path(order.dataset.path))
    else:
        shutil.copyfile(order.dataset.path, target)
        return Outcome(None)
    if order.as_csv:
        _write_csv(frame, target)
    else:
        sink(frame, target).collect(engine="streaming")
    return Outcome(None)


def _staged(order: CopyOrder) -> pl.LazyFrame:
    """An output has the plan's types. A quarantine has its values as the table spells them."""
    wanted = Wanted(order.columns, order.limits, Path(order.folder) / "table")
    rows = open_dataset("results", order.dataset, wanted)
    columns = []
    for at, (name, column) in enumerate(rows.columns.items()):
        name, value = column.source or name, pl.col(raw_name(at))
        if name == RULES:
            item = pl.element().str.replace(r'^"(.*)"$', "$1").str.replace_all(r"\\(.)", "$1")
            value = value.str.extract_all(_ARRAY_ITEM).list.eval(item)
        elif order.columns or name == ROW:
            kind = column if order.columns else Column("int64")
            value = cast_column(value, pl.String(), kind, typed=True)
        columns.append(value.alias(name))
    return rows.frame.select(columns)


def _write_csv(frame: pl.LazyFrame, target: Path) -> None:
    schema, columns = frame.collect_schema(), []
    taken = set(schema)
    for at, (name, dtype) in enumerate(schema.items()):
        value = pl.nth(at)
        if isinstance(dtype, pl.List):
            value = _inert(value.list.join("; "))
        elif isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
            value = _inert(value.cast(pl.String))
        elif getattr(dtype, "time_zone", None):
            value = value.dt.convert_time_zone("UTC").dt.to_string("%Y-%m-%d %H:%M:%S%.fZ")
        heading = name
        if re.search(_FORMULA, name):
            while heading in taken:
                heading = f"'{heading}"
            taken.add(heading)
        columns.append(value.alias(heading))
    frame.select(columns).sink_csv(
        target, include_bom=True, quote_style="non_numeric", datetime_format="%Y-%m-%d %H:%M:%S%.f"
    )


def _inert(text: pl.Expr) -> pl.Expr:
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(f"^{NUMBER}$")
    return pl.when(is_formula).then("'" + text).otherwise(text)
