"""One job from start to end, inside the worker: read, check keys, run the pass, hash."""

import errno
import os
import re
from collections.abc import Callable
from pathlib import Path

import polars as pl
from msgspec.structs import replace

from console.base.errors import BadInput, as_lab_error
from console.base.hashing import sha256_bytes, sha256_file
from console.rules.engine import aggregates
from console.rules.engine.comparison import differences
from console.rules.engine.order import (
    OUTPUT_NAME,
    QUARANTINE_NAME,
    Outcome,
    Phase,
    ResultFile,
    WorkOrder,
)
from console.rules.engine.pipeline import Pipeline
from console.rules.engine.texts import masked_column
from console.rules.plans.compiled import CompiledPlan, Stage, compile_plan, schema_hash
from console.rules.plans.format import Lookup, Mask
from console.rules.plans.tally import RulesBroken, Tally, faults, notes
from console.rules.sources.opening import open_dataset
from console.rules.sources.rows import Rows, Wanted, scan_file
from probes.records import ProbeError

# Fixed, because the file's digest must not depend on how the stream happened to be cut.
ROW_GROUP_ROWS, ROW_GROUP_CELLS = 50_000, 2_000_000
ZSTD_LEVEL = 1  # The default, 3, slows a whole run by a sixth to save a twentieth of the size.


def work(order: WorkOrder, enter: Callable[[Phase], None]) -> Outcome:
    try:
        return _work(order, enter)
    except RulesBroken as error:
        return Outcome("rules", (str(error),))
    except BadInput as error:
        return Outcome("input", (str(error),))
    except ProbeError as error:
        return Outcome("source", (str(error),))
    except (OSError, pl.exceptions.PolarsError) as error:
        if explained := _explained(error):
            return explained
        raise


def _explained(error: Exception) -> Outcome | None:
    """The failures that Polars words itself. Its messages may quote cells, so none is passed on."""
    message = str(error)
    if getattr(error, "errno", None) == errno.ENOMEM or re.search("[Aa]lloca|memory", message):
        return None
    if "overflow in decimal" in message:
        return Outcome("rules", ("a sum has more than 38 digits",))
    for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        if os.strerror(code) in message:
            return Outcome("crash", (f"the worker could not write: {os.strerror(code)}",))
    if "regex" in message:
        return Outcome("input", ("a pattern of matches is too large to compile",))
    if isinstance(error, OSError) and error.filename:
        return Outcome("input", (str(as_lab_error(error)),))
    if re.search("(?i)parquet|corrupt|compress|frame descriptor|out-of-spec", message):
        return Outcome("input", ("a Parquet input is damaged: its pages cannot be decoded",))
    return None


def _work(order: WorkOrder, enter: Callable[[Phase], None]) -> Outcome:
    compiled, folder = compile_plan(order.plan), Path(order.folder)
    if compiled.needs_mask_key and not order.mask_key:
        raise BadInput("the plan has a hash mask, and no mask key is set")
    enter("reading")
    rows, lookups = _read(order, compiled)
    enter("checking keys")
    pipeline = Pipeline(compiled, rows, lookups, order.mask_key)
    enter("running")
    tally = _run(pipeline, compiled.closing_stages, order)
    remarks = [note for read in (rows, *lookups.values()) for note in read.notes]
    remarks += notes(order.plan, tally)
    if broken := faults(order.plan, tally):
        return Outcome("rules", (*broken, *remarks), tally)
    enter("hashing")
    output = _described(folder / OUTPUT_NAME, schema_hash(compiled.output))
    quarantine = _described(folder / QUARANTINE_NAME)
    counts = tally.counts
    assert counts.input == rows.count and counts.quarantined == quarantine.rows
    assert compiled.closing_stages or counts.output == output.rows
    outcome = Outcome(None, tuple(remarks), tally, output, quarantine)
    if order.expected is None:
        return outcome
    found = differences(Path(output.path), Path(order.expected), compiled.output, order.limits)
    return replace(outcome, differences=found)


def _read(order: WorkOrder, compiled: CompiledPlan) -> tuple[Rows, dict[int, Rows]]:
    if unbound := [name for name in compiled.datasets if name not in order.datasets]:
        raise BadInput(f"the dataset {unbound[0]!r} is not bound to any data")

    def read(name: str, wanted: Wanted) -> Rows:
        return open_dataset(name, order.datasets[name], wanted)

    folder, main = Path(order.folder), order.plan.input
    lookups = {
        stage.number: read(
            stage.step.dataset,
            Wanted(
                stage.step.columns, order.limits, folder / f"step-{stage.number}", ordered=False
            ),
        )
        for stage in compiled.stages
        if isinstance(stage.step, Lookup)
    }
    return read(main.dataset, Wanted(main.columns, order.limits, folder / "input")), lookups


def _run(pipeline: Pipeline, closing: tuple[Stage, ...], order: WorkOrder) -> Tally:
    """The one pass."""
    folder = Path(order.folder)
    if closing:
        result = aggregates.grouped(pipeline.kept(), closing[0], pipeline.columns)
    else:
        result = _sink(pipeline.output(), folder / OUTPUT_NAME)
    quarantine = _sink(pipeline.quarantined(), folder / QUARANTINE_NAME)
    groups, _, totals, sample = pl.collect_all(
        [result, quarantine, pipeline.totals(), pipeline.sample()], engine="streaming"
    )
    if closing:
        columns = aggregates.finished(groups, closing[0])
        for step in (stage.step for stage in closing if isinstance(stage.step, Mask)):
            column = columns[step.column].to_frame("it").lazy()
            hidden = column.select(masked_column(pl.col("it"), step, order.mask_key))
            columns[step.column] = hidden.collect().to_series()
        _sink(pl.LazyFrame(columns), folder / OUTPUT_NAME).collect(engine="streaming")
    return pipeline.tally(totals.row(0), sample.rows())


def _sink(frame: pl.LazyFrame, path: Path) -> pl.LazyFrame:
    rows = min(ROW_GROUP_ROWS, ROW_GROUP_CELLS // len(frame.collect_schema()))
    return frame.sink_parquet(path, compression_level=ZSTD_LEVEL, row_group_size=rows, lazy=True)


def _described(path: Path, schema: str | None = None) -> ResultFile:
    frame = scan_file(path)
    return ResultFile(
        path=str(path),
        sha256=sha256_file(path),
        size=path.stat().st_size,
        rows=frame.select(pl.len()).collect().item(),
        schema_hash=schema or sha256_bytes(repr(list(frame.collect_schema().items())).encode()),
    )
