"""`NAME.examples.json`: small inputs with the rows and counts that a plan must make of them."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import field
from msgspec.structs import replace

from console.base.documents import convert, parse_json, read_text
from console.base.errors import BadInput, Unknown
from console.base.hashing import sha256_bytes
from console.rules.engine.execute import execute
from console.rules.engine.order import Outcome, WorkOrder
from console.rules.limits import Limits
from console.rules.plans.compiled import ROW, CompiledPlan
from console.rules.plans.format import NO_REQUIREMENTS, Closed, Lookup, Plan
from console.rules.sources.datasets import Dataset, LocalFile
from probes.records import Record

MAX_EXAMPLES_BYTES = 1 << 20
MAX_CASES = 100
EXAMPLE_MASK_KEY = "example"

Row = dict[str, bool | int | str | None]
CountName = Literal["input", "output", "filtered", "rejected", "quarantined", "deduplicated"]


class Expected(Closed):
    output: tuple[Row, ...] | None = None
    counts: dict[CountName, int] = field(default_factory=dict)
    fails: bool = False


class Case(Closed):
    name: str
    data: dict[str, tuple[Row, ...]]
    expect: Expected


class Examples(Closed):
    version: Literal[1]
    cases: tuple[Case, ...]


class ExamplesResult(Record):
    sha256: str
    cases: int
    failures: tuple[str, ...]


def examples_path(plan_path: Path) -> Path:
    return plan_path.with_suffix(".examples.json")


async def run_examples(
    compiled: CompiledPlan, path: Path, limits: Limits | None = None
) -> ExamplesResult:
    """Run each case in a real worker."""
    if not path.exists():
        raise BadInput(f"{path} is missing, and a plan needs at least one example")
    text = read_text(path, MAX_EXAMPLES_BYTES)
    # Numbers keep their spelling, and go through the same casts as a CSV file's.
    cases = convert(parse_json(text, str(path), parse_float=str), Examples, str(path)).cases
    if not 1 <= len(cases) <= MAX_CASES:
        raise BadInput(f"{path}: there must be 1 to {MAX_CASES} cases")
    for case in cases:
        if problem := _problem(case, compiled):
            raise BadInput(f"{path}: case {case.name!r}: {problem}")
    failures: list[str] = []
    for case in cases:
        with tempfile.TemporaryDirectory(prefix="labdeck-example-") as folder:
            outcome = await execute(_job(case, compiled, Path(folder), limits or Limits()))
        failures += (f"example {case.name!r}: {it}" for it in _differences(case.expect, outcome))
    return ExamplesResult(sha256_bytes(text.encode()), len(cases), tuple(failures))


def _columns(compiled: CompiledPlan, dataset: str) -> list[str]:
    readers = (reader for reader in compiled.readers if reader.dataset == dataset)
    names = (it.source or name for reader in readers for name, it in reader.columns.items())
    return list(dict.fromkeys(names))


def _for_examples(plan: Plan) -> Plan:
    """Their rows are few and made up, and labdeck writes their files."""
    steps = (
        replace(it, quoting="double", encoding=None) if isinstance(it, Lookup) else it
        for it in plan.steps
    )
    main = replace(plan.input, quoting="double", encoding=None)
    return replace(plan, input=main, steps=tuple(steps), require=NO_REQUIREMENTS)


def _problem(case: Case, compiled: CompiledPlan) -> str | None:
    if set(case.data) != set(compiled.datasets):
        return f"data must have exactly the plan's datasets: {', '.join(compiled.datasets)}"
    if case.expect.fails == (case.expect.output is not None):
        return 'expect needs either "output" with the rows, or "fails": true'
    tables = [(name, rows, _columns(compiled, name)) for name, rows in case.data.items()]
    for name, rows, columns in (*tables, ("output", case.expect.output, list(compiled.output))):
        if unknown := {column for row in rows or () for column in row} - set(columns):
            return f"{name} has no column {min(unknown)!r}; it has {', '.join(columns)}"
    return None


def _job(case: Case, compiled: CompiledPlan, folder: Path, limits: Limits) -> WorkOrder:
    def written(number: int, rows: tuple[Row, ...], columns: list[str]) -> str:
        path = folder / f"{number}.csv"
        # With its number, a row of NULLs is not an empty line, and none repeats the header.
        numbered = ([*map(row.get, columns), at] for at, row in enumerate(rows, 1))
        lines: tuple[Sequence[bool | int | str | None], ...] = (
            [*columns, f"{ROW} of an example"],
            *numbered,
        )
        path.write_text("".join(",".join(map(_field, it)) + "\n" for it in lines), "utf-8")
        return str(path)

    datasets: dict[str, Dataset] = {
        name: LocalFile(written(number, rows, _columns(compiled, name)))
        for number, (name, rows) in enumerate(case.data.items(), 1)
    }
    output = case.expect.output
    expected = None if output is None else written(0, output, list(compiled.output))
    return WorkOrder(
        _for_examples(compiled.plan), datasets, str(folder), limits, EXAMPLE_MASK_KEY, expected
    )


def _field(value: bool | int | str | None) -> str:
    if isinstance(value, str):
        return '"' + value.replace('"', '""') + '"'
    return "" if value is None else msgspec.json.encode(value).decode()


def _differences(expected: Expected, outcome: Outcome) -> list[str]:
    if outcome.failure not in (None, "rules", "input"):
        raise Unknown(f"an example could not be run: {outcome.findings[0]}")
    if outcome.failure == "input" or (outcome.failure and not expected.fails):
        return [f"the run failed: {outcome.findings[0]}"]
    if expected.fails and not outcome.failure:
        return ["the run should fail, and it passed"]
    if outcome.tally is None:
        return ["the run stopped before any row was counted"] if expected.counts else []
    counts = msgspec.structs.asdict(outcome.tally.counts)
    wrong = [
        f"{name} is {counts[name]}, not {number}"
        for name, number in expected.counts.items()
        if counts[name] != number
    ]
    return [*wrong, *outcome.differences]
