"""One job from start to end, inside the worker: read, check keys, run the pass, hash."""

import errno
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import IO, cast

import polars as pl
from msgspec.structs import replace

from console.base.errors import BadInput, as_lab_error
from console.base.files import CHUNK_BYTES, append
from console.base.hashing import Digesting
from console.rules.engine import aggregates
from console.rules.engine.comparison import differences
from console.rules.engine.copying import copy
from console.rules.engine.drafting import draft
from console.rules.engine.order import (
    OUTPUT_NAME,
    QUARANTINE_NAME,
    CopyOrder,
    Order,
    Outcome,
    Phase,
    WorkOrder,
)
from console.rules.engine.pipeline import Pipeline
from console.rules.engine.values.spellings import SAMPLE_VALUES, mending
from console.rules.engine.values.texts import masked_column
from console.rules.engine.writing import described, rows_in, sink
from console.rules.plans.compiled import RULES, CompiledPlan, Stage, compile_plan, schema_hash
from console.rules.plans.format import Input, Lookup, Mask, Reader
from console.rules.plans.tally import RulesBroken, Tally, fatal_rules, faults, notes, type_rule
from console.rules.sources.opening import open_dataset
from console.rules.sources.rows import Rows, Wanted, scan_file
from probes.records import LoginRefused, ProbeError

MAX_MENDS = 20


def work(order: Order, enter: Callable[[Phase], None]) -> Outcome:
    try:
        if isinstance(order, WorkOrder):
            return _work(order, enter)
        enter("reading")
        return copy(order) if isinstance(order, CopyOrder) else draft(order)
    except RulesBroken as error:
        return Outcome("rules", (str(error),))
    except BadInput as error:
        return Outcome("input", (str(error),))
    except LoginRefused as error:
        return Outcome("login", (str(error),))
    except ProbeError as error:
        return Outcome("source", (str(error),))
    except (OSError, pl.exceptions.PolarsError) as error:
        if explained := _explained(_hidden_by(error, Path(order.folder)) or error):
            return explained
        raise


def _hidden_by(error: Exception, scratch: Path) -> OSError | None:
    """Polars has the same words for a damaged header, and for one that it could not write."""
    try:
        for path in scratch.glob("*.parquet") if "transport error" in str(error) else ():
            append(path, bytes(CHUNK_BYTES))
    except OSError as refusal:
        return refusal
    return None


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
    with (folder / OUTPUT_NAME).open("wb") as stream:
        written = Digesting(stream)  # Hashing it afterwards would leave all cores but one idle.
        tally = _run(pipeline, compiled.closing_stages, order, cast(IO[bytes], written))
    remarks = [note for read in (rows, *lookups.values()) for note in read.notes]
    aside = folder / QUARANTINE_NAME
    remarks += notes(order.plan, tally, _mends(order.plan.input, rows, tally, aside))
    if broken := faults(order.plan, tally, rows_in(folder / OUTPUT_NAME)):
        fatal = fatal_rules(order.plan, tally)
        if any(it.name in fatal and it.on_fail != "quarantine" for it in tally.rules):
            sink(pipeline.quarantined(fatal), aside).collect(engine="streaming")
        offending = described(aside) if rows_in(aside) else None
        return Outcome("rules", (*broken, *remarks), tally, quarantine=offending)
    enter("hashing")
    output = described(folder / OUTPUT_NAME, schema_hash(compiled.output), written.sha256)
    quarantine = described(aside)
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

    def read(reader: Reader, scratch: str) -> Rows:
        place, is_main = Path(order.folder) / scratch, isinstance(reader, Input)
        spelling = reader.null_words, reader.quoting, reader.encoding
        wanted = Wanted(reader.columns, order.limits, place, is_main, *spelling)
        return open_dataset(reader.dataset, order.datasets[reader.dataset], wanted)

    lookups = {
        stage.number: read(stage.step, f"step-{stage.number}")
        for stage in compiled.stages
        if isinstance(stage.step, Lookup)
    }
    return read(order.plan.input, "input"), lookups


def _mends(main: Input, rows: Rows, tally: Tally, quarantine: Path) -> dict[str, str]:
    """For the columns of text with the most unfit values, the options that would read them."""
    failed = {rule.name: rule.failed for rule in tally.rules}
    names = [it for it in main.columns if type_rule(it) in failed and it not in rows.typed]
    mends = {}
    for name in sorted(names, key=lambda it: -failed[type_rule(it)])[:MAX_MENDS]:
        unfit = scan_file(quarantine).filter(pl.col(RULES).list.contains(type_rule(name)))
        values = unfit.select(pl.nth(list(main.columns).index(name))).head(SAMPLE_VALUES)
        texts = values.collect(engine="streaming").to_series()
        if mend := mending(texts, main.columns[name], main.null_words):
            mends[name] = mend
    return mends


def _run(
    pipeline: Pipeline, closing: tuple[Stage, ...], order: WorkOrder, output: IO[bytes]
) -> Tally:
    """The one pass."""
    folder = Path(order.folder)
    if closing:
        result = aggregates.grouped(pipeline.kept(), closing[0], pipeline.columns)
    else:
        result = sink(pipeline.output(), output)
    quarantine = sink(pipeline.quarantined(), folder / QUARANTINE_NAME)
    groups, _, totals, sample = pl.collect_all(
        [result, quarantine, pipeline.totals(), pipeline.sample()], engine="streaming"
    )
    if closing:
        columns = aggregates.finished(groups, closing[0])
        for step in (stage.step for stage in closing if isinstance(stage.step, Mask)):
            column = columns[step.column].to_frame("it").lazy()
            hidden = column.select(masked_column(pl.col("it"), step, order.mask_key))
            columns[step.column] = hidden.collect().to_series()
        sink(pl.LazyFrame(columns), output).collect(engine="streaming")
    return pipeline.tally(totals.row(0), sample.rows())
