"""What a plan's steps mean for each row's fate, stated once for Polars and for SQL.

No step removes a row. Each adds columns that mark rows, and the outputs filter on the marks.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, Generic, Literal, Protocol, Self, TypeVar

from console.rules.plans.compiled import CompiledPlan, Stage
from console.rules.plans.conditions import Test
from console.rules.plans.format import Assert, Deduplicate, Filter, Lookup, Mask, Normalize, OnFail
from console.rules.plans.tally import Counts, RuleCount, Tally, Violation, null_rule, type_rule
from console.rules.plans.types import Schema

Keep = Literal["first", "last", "none"]


class Expression(Protocol):
    def __and__(self, other: Self) -> Self: ...
    def __or__(self, other: Self) -> Self: ...
    def __invert__(self) -> Self: ...
    def is_null(self) -> Self: ...


E = TypeVar("E", bound=Expression)


@dataclass(frozen=True)
class Rule(Generic[E]):
    on_fail: OnFail
    checked: E | None
    broke: E
    always_listed: bool = True


class RowFates(ABC, Generic[E]):
    """A set of rows is a Boolean column that is never NULL, or None for all rows."""

    def __init__(
        self, compiled: CompiledPlan, originals: dict[str, E], casts: dict[str, E]
    ) -> None:
        """`casts` has the columns that are not yet of their type: NULL where a value is unfit."""
        self._numbers = count()
        self.originals = originals
        self.columns = originals | self._computed(casts)
        self.rules: dict[str, Rule[E]] = {}
        self.aside: E | None = None
        """The quarantined rows. Here None means that there can be none."""
        self._present: E | None = None
        """The rows that no step has dropped, quarantined ones among them."""
        self._dropped: dict[str, E] = {}
        self._check_types(compiled, casts)
        for stage in compiled.row_stages:
            self._add(stage)

    @abstractmethod
    def _add_columns(self, expressions: dict[str, E]) -> list[E]:
        """Compute new columns under these names, and refer to them."""

    @abstractmethod
    def _holds(self, test: Test, schema: Schema) -> E:
        """True or false, never unknown."""

    @abstractmethod
    def _repeated(self, keys: list[E], keep: Keep, among: E | None) -> E:
        """Of the rows `among`, those that share a key and are not the one to keep."""

    @abstractmethod
    def _rewritten(self, column: E, step: Normalize | Mask) -> E: ...

    @abstractmethod
    def _joined(self, stage: Stage, step: Lookup) -> dict[str, E]:
        """The columns that a lookup adds."""

    @property
    def alive(self) -> E | None:
        """The rows still bound for the output."""
        if self.aside is None:
            return self._present
        return ~self.aside if self._present is None else self._present & ~self.aside

    def _check_types(self, compiled: CompiledPlan, casts: dict[str, E]) -> None:
        breaks: dict[str, E] = {}
        for name, column in compiled.plan.input.columns.items():
            if name in casts:
                breaks[type_rule(name)] = (
                    ~self.originals[name].is_null() & self.columns[name].is_null()
                )
            if not column.nullable:
                breaks[null_rule(name)] = self.originals[name].is_null()
        if marks := self._computed(breaks):
            self.aside = self._compute(any_of(list(marks.values())))
        for name, mark in marks.items():
            # Which columns need a cast depends on the source, and the tally must not.
            self.rules[name] = Rule("quarantine", None, mark, not name.startswith(type_rule("")))

    def _add(self, stage: Stage) -> None:
        match step := stage.step:
            case Normalize(column=name) | Mask(column=name):
                self.columns[name] = self._compute(self._rewritten(self.columns[name], step))
            case Lookup():
                self.columns |= self._joined(stage, step)
            case Filter():
                self._drop("filtered", self._failing(stage, self.alive))
            case Deduplicate():
                self._drop("deduplicated", self._sharing(step.keys, step.keep, self.alive))
            case Assert():
                self._assert(stage, step)

    def _assert(self, stage: Stage, step: Assert) -> None:
        # A quarantined row meets the later quarantine rules too, so that it names all it broke.
        checked = self._present if step.on_fail == "quarantine" else self.alive
        if step.check.unique:
            broke = self._sharing(step.check.unique, "none", checked)
        else:
            broke = self._failing(stage, checked)
        self.rules[step.name] = Rule(step.on_fail, checked, broke)
        if step.on_fail == "reject":
            self._drop("rejected", broke)
        elif step.on_fail == "quarantine":
            self.aside = broke if self.aside is None else self._compute(self.aside | broke)

    def _failing(self, stage: Stage, among: E | None) -> E:
        assert stage.test
        return self._among(among, ~self._holds(stage.test, stage.before))

    def _sharing(self, keys: tuple[str, ...], keep: Keep, among: E | None) -> E:
        return self._among(among, self._repeated([self.columns[key] for key in keys], keep, among))

    def _among(self, rows: E | None, mark: E) -> E:
        return self._compute(mark if rows is None else rows & mark)

    def _drop(self, fate: str, mark: E) -> None:
        self._dropped[fate] = self._dropped[fate] | mark if fate in self._dropped else mark
        self._present = self._among(self._present, ~mark)

    def _fresh_name(self) -> str:
        """Columns go by names made here: both back ends give some users' names a meaning."""
        return f"c{next(self._numbers)}"

    def _compute(self, expression: E) -> E:
        return self._add_columns({self._fresh_name(): expression})[0]

    def _computed(self, expressions: dict[str, E]) -> dict[str, E]:
        if not expressions:
            return {}
        added = self._add_columns({self._fresh_name(): it for it in expressions.values()})
        return dict(zip(expressions, added, strict=True))

    def counted_sets(self) -> dict[str, E | None]:
        """The sets of rows whose sizes `tally` needs."""
        sets = {"input": None, "output": self.alive, **self._dropped}
        if self.aside is not None:
            sets["quarantined"] = self.aside
        for name, rule in self.rules.items():
            sets |= {f"checked {name}": rule.checked, f"failed {name}": rule.broke}
        return sets

    def tally(self, sizes: Sequence[int], sample: Iterable[Sequence[Any]]) -> Tally:
        """A sampled row has its number, its broken rules, then whether each original is NULL."""
        size = defaultdict(int, zip(self.counted_sets(), sizes, strict=True))
        return Tally(
            Counts(*(size[name] for name in Counts.__struct_fields__)),
            tuple(
                RuleCount(name, rule.on_fail, size[f"checked {name}"], size[f"failed {name}"])
                for name, rule in self.rules.items()
                if rule.always_listed or size[f"failed {name}"]
            ),
            tuple(
                Violation.of(row, names, dict(zip(self.originals, nulls, strict=True)))
                for row, names, *nulls in sample
            ),
        )


def any_of(parts: Sequence[E]) -> E:
    """A shallow tree, since both back ends recurse over a long chain."""
    half = len(parts) // 2
    return any_of(parts[:half]) | any_of(parts[half:]) if half else parts[0]


def all_of(parts: Sequence[E]) -> E:
    half = len(parts) // 2
    return all_of(parts[:half]) & all_of(parts[half:]) if half else parts[0]
