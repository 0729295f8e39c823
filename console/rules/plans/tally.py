"""The account of a plan's rows, and the judgement of it. Both back ends share them."""

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from typing import Literal

from console.base.errors import LabError
from console.base.text import counted
from console.rules.plans.format import Assert, Column, OnFail, Plan, Require
from probes.records import Record

MAX_SAMPLE_ROWS = 100
MASKED = "***"


class RulesBroken(LabError):
    """The rows are such that the plan cannot go on."""


class Counts(Record):
    """`input` is the sum of the others. `output` is counted before any aggregate."""

    input: int
    output: int
    filtered: int
    rejected: int
    quarantined: int
    deduplicated: int


class RuleCount(Record):
    name: str
    """An assert's name, `type:COLUMN` or `not-null:COLUMN`."""
    on_fail: OnFail
    checked: int
    failed: int


class Violation(Record):
    row: int
    """Its place in the input, from 1."""
    rules: tuple[str, ...]
    fields: dict[str, Literal["***"] | None]
    """Only whether each input value was NULL."""

    @classmethod
    def of(cls, row: int, rules: Iterable[str], is_null: dict[str, bool]) -> "Violation":
        return cls(row, tuple(rules), {name: None if it else "***" for name, it in is_null.items()})


class Share(Record):
    rows: int
    of: int

    def is_above(self, percent: float) -> bool:
        return self.rows * 100 > Fraction(str(percent)) * self.of


class Tally(Record):
    counts: Counts
    rules: tuple[RuleCount, ...]
    sample: tuple[Violation, ...]
    unfit: tuple[Share, ...]
    """Rows with an unfit value, counted in each way that a bound must hold for."""
    quarantined: tuple[Share, ...]
    fresh: int


def masked(sample: tuple[Violation, ...]) -> tuple[Violation, ...]:
    """A sample made safe again, for the place where evidence is written."""
    return tuple(
        Violation.of(it.row, it.rules, {name: field is None for name, field in it.fields.items()})
        for it in sample[:MAX_SAMPLE_ROWS]
    )


def repeated_lookup_keys(label: str, repeats: int) -> RulesBroken:
    rows = counted(repeats, "row")
    return RulesBroken(f"{label}: duplicate keys in the lookup: {rows} with an earlier row's key")


def unfit_lookup_values(
    label: str, name: str, column: Column, count: int, mend: str | None = None
) -> RulesBroken:
    wanted = column.type + ("" if column.nullable else ", not null")
    values = counted(count, "value")
    advice = f"; {mend}" if mend else ""
    return RulesBroken(f"{label}: the column {name!r} has {values} that cannot be {wanted}{advice}")


def sum_overflow(label: str) -> RulesBroken:
    return RulesBroken(f"{label}: a sum is too large for its type")


def type_rule(column: str) -> str:
    return f"type:{column}"


def null_rule(column: str) -> str:
    return f"not-null:{column}"


def fatal_rules(plan: Plan, tally: Tally) -> dict[str, str]:
    """The rules for which the run fails, each with its finding."""
    found = {}
    steps = {step.name: step for step in plan.steps if isinstance(step, Assert)}
    for rule in tally.rules:
        percent = steps[rule.name].fail_above_percent if rule.name in steps else None
        breach = _breach(rule, tally)
        if rule.on_fail == "fail" and rule.failed:
            found[rule.name] = f"{breach}, which fails the run"
        elif percent is not None and Share(rule.failed, rule.checked).is_above(percent):
            found[rule.name] = f"{breach}, which is above {percent:g}% and fails the run"
    return found


def faults(plan: Plan, tally: Tally, written: int) -> list[str]:
    """Why the run fails, if it does. `written` is counted after any aggregate."""
    found = []
    if tally.counts.input < plan.input.min_rows:
        rows = counted(tally.counts.input, "row")
        found.append(f"the input has {rows}, and the plan needs at least {plan.input.min_rows}")
    return [*found, *fatal_rules(plan, tally).values(), *_unmet(plan.require, tally, written)]


def _unmet(require: Require, tally: Tally, written: int) -> Iterator[str]:
    for key, shares, what in (
        ("max_unfit_percent", tally.unfit, "had a value that does not fit its type"),
        ("max_quarantined_percent", tally.quarantined, "went to quarantine"),
    ):
        percent = getattr(require, key)
        if above := [it for it in shares if percent is not None and it.is_above(percent)]:
            rows = f"{above[0].rows} of {counted(above[0].of, 'row')}"
            yield f"{rows} {what}, which is above {percent:g}% (require.{key})"
    if written < require.min_output_rows:
        least = f"at least {require.min_output_rows} (require.min_output_rows)"
        yield f"the output has {counted(written, 'row')}, and the plan needs {least}"
    if (fresh := require.fresh) and not tally.fresh:
        yield f"no kept row has a {fresh.column!r} in the last {fresh.within} (require.fresh)"


def notes(plan: Plan, tally: Tally, mends: Mapping[str, str]) -> list[str]:
    """What a person should know even of a run that passed. `mends` goes by column."""
    if tally.counts.input == 0:
        return ["0 rows checked: the input is empty"]
    advice = {
        type_rule(name): f"; {mends.get(name) or _spelling(column)}"
        for name, column in plan.input.columns.items()
    }
    found = []
    for rule in tally.rules:
        if rule.checked == 0:
            found.append(f"{rule.name}: 0 rows checked, since none reached it")
        elif rule.failed and rule.on_fail != "fail":
            fate = {"reject": "rejected", "warn": "kept"}.get(rule.on_fail, "quarantined")
            found.append(f"{_breach(rule, tally)}, {fate}{advice.get(rule.name, '')}")
    return found


def _breach(rule: RuleCount, tally: Tally) -> str:
    first = next((row.row for row in tally.sample if rule.name in row.rules), None)
    where = f" (first at row {first})" if first else ""
    return f"{rule.name}: {rule.failed} of {counted(rule.checked, 'row')} broke it{where}"


def _spelling(column: Column) -> str:
    if column.type.startswith(("date", "timestamp")):
        day = "2024-01-31" if column.type == "date" else "2024-01-31 23:59:00"
        wanted = f"as {column.format}" if column.format else f"like {day}, unless it has a format"
        if column.type == "timestamptz":
            once = f"a time that occurs once in {column.zone}" if column.zone else "a zone"
            wanted += f", and needs an offset or {once}"
    elif column.type == "bool":
        wanted = "as true/false, t/f, yes/no or 1/0"
    else:
        mark = column.decimal_mark or "."
        wanted = f"with {mark!r} as decimal_mark, no units, and no grouping but its grouping_mark"
        if column.type != "float64" and not column.round:
            wanted += "; it must be in range, and extra decimal places need round"
    return f"this {column.type} column is written {wanted}"


Death = Literal["memory", "timeout", "cancelled", "crash"]
Failure = Literal["rules", "input", "source", "login"] | Death
"""`rules`: the rows broke the plan. `input`: a dataset is refused. `source`: it is out of reach.

`login`: its server refused the password.
"""
