"""What a plan's steps mean for each row's fate, stated once for Polars and for SQL.

No step removes a row. Each adds columns that mark rows, and the outputs filter on the marks.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, Generic, Literal, Protocol, Self, TypeVar

from console.rules.plans.compiled import CompiledPlan, Stage
from console.rules.plans.conditions import Junction, Test, columns_of, recent
from console.rules.plans.format import (
    Assert,
    Column,
    Deduplicate,
    Derive,
    Drop,
    Filter,
    Lookup,
    Mask,
    Normalize,
    OnFail,
    Rename,
)
from console.rules.plans.formulas import Calculation, calculation
from console.rules.plans.tally import (
    Counts,
    RuleCount,
    Share,
    Tally,
    Violation,
    null_rule,
    type_rule,
)
from console.rules.plans.types import Schema, Type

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
        self._unread: dict[str, E] = {}
        """For a column, the rows where it is NULL because a value was unfit."""
        self._unfit: list[E] = []
        self._kept: E | None = None
        """The rows that every filter surely keeps, quarantined ones among them."""
        self._maybe_kept: E | None = None
        """Those, and the rows that a filter could not read."""
        self._check_types(compiled, casts)
        fresh = compiled.plan.require.fresh
        self._fresh: E | None = None
        if fresh:
            self._fresh = self._compute(self._holds(recent(fresh, compiled.input), compiled.input))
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

    @abstractmethod
    def _calculated(self, formula: Calculation) -> E: ...

    @abstractmethod
    def _fitted(self, value: E, exact: Type, column: Column) -> E:
        """NULL where the value does not fit."""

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
        self._unread = {name: marks[type_rule(name)] for name in casts}
        self._unfit = list(self._unread.values())

    def _add(self, stage: Stage) -> None:
        match step := stage.step:
            case Normalize(column=name) | Mask(column=name):
                self.columns[name] = self._compute(self._rewritten(self.columns[name], step))
            case Lookup():
                added = self._joined(stage, step)
                self.columns |= added
                self._inherit(added, self._unread_in(step.our_keys))
            case Filter():
                self._filter(stage)
            case Deduplicate():
                self._drop("deduplicated", self._sharing(step.keys, step.keep, self.alive))
            case Assert():
                self._assert(stage, step)
            case Rename(columns=names):
                self.columns = {names.get(name, name): it for name, it in self.columns.items()}
                self._unread = {names.get(name, name): it for name, it in self._unread.items()}
            case Drop():
                self.columns = {name: self.columns[name] for name in stage.after}
                self._inherit(step.columns, None)
            case Derive():
                self._derive(stage, step)

    def _filter(self, stage: Stage) -> None:
        """A quarantined row keeps its fate, but counts for later rules only if it passes too."""
        assert stage.test
        sure = self._compute(self._verdict(stage.test, stage.before, unread=False))
        maybe = sure
        if self._unread_in(columns_of(stage.test)) is not None:
            maybe = self._verdict(stage.test, stage.before, unread=True)
        self._drop("filtered", self._among(self.alive, ~sure), leaving=sure)
        self._kept = self._among(self._kept, sure)
        self._maybe_kept = self._among(self._maybe_kept, maybe)

    def _assert(self, stage: Stage, step: Assert) -> None:
        # A quarantined row meets the later quarantine rules too, so that it names all it broke.
        checked = self._present if step.on_fail == "quarantine" else self.alive
        if step.check.unique:
            broke = self._sharing(step.check.unique, "none", checked)
        else:
            assert stage.test
            broke = self._among(checked, ~self._holds(stage.test, stage.before))
        if step.on_fail == "fail" and (unread := self._cannot_read(stage, step)) is not None:
            checked = None if checked is None else self._compute(checked | unread)
            broke = self._compute(broke | unread)
        self.rules[step.name] = Rule(step.on_fail, checked, broke)
        if step.on_fail == "reject":
            self._drop("rejected", broke)
        elif step.on_fail == "quarantine":
            self._quarantine(broke)

    def _cannot_read(self, stage: Stage, step: Assert) -> E | None:
        """The rows where an unfit value keeps a check from being known to hold."""
        unread = self._unread_in(columns_of(stage.test) if stage.test else step.check.unique or ())
        if unread is None:
            return None
        if stage.test:
            unread = unread & ~self._verdict(stage.test, stage.before, unread=False)
        return self._among(self._maybe_kept, unread)

    def _verdict(self, test: Test, schema: Schema, *, unread: bool) -> E:
        """Whether it holds, where a part that meets an unfit value counts as `unread`."""
        doubt = self._unread_in(columns_of(test))
        if doubt is None:
            return self._holds(test, schema)
        if isinstance(test, Junction):
            join = all_of if test.operator == "and" else any_of
            return join([self._verdict(part, schema, unread=unread) for part in test.parts])
        holds = self._holds(test, schema)
        return holds | doubt if unread else holds & ~doubt

    def _derive(self, stage: Stage, step: Derive) -> None:
        formula = calculation(step, stage.before)
        value, unread = self._compute(self._calculated(formula)), self._unread_in(formula.columns)
        if formula.stored_as:
            exact, value = (
                value,
                self._compute(self._fitted(value, formula.exact, formula.stored_as)),
            )
            unfit = self._among(self._present, ~exact.is_null() & value.is_null())
            name = f"{type_rule(step.column)} (step {stage.number})"
            self.rules[name] = Rule("quarantine", self._present, unfit, always_listed=False)
            self._quarantine(unfit)
            self._unfit.append(unfit)
            unread = unfit if unread is None else unread | unfit
        self.columns[step.column] = value
        self._inherit([step.column], unread)

    def _unread_in(self, names: Iterable[str]) -> E | None:
        marks = [self._unread[name] for name in dict.fromkeys(names) if name in self._unread]
        return any_of(marks) if marks else None

    def _inherit(self, names: Collection[str], unread: E | None) -> None:
        self._unread = {name: it for name, it in self._unread.items() if name not in names}
        if unread is not None:
            self._unread |= dict.fromkeys(names, self._compute(unread))

    def _quarantine(self, mark: E) -> None:
        self.aside = mark if self.aside is None else self._compute(self.aside | mark)

    def _sharing(self, keys: tuple[str, ...], keep: Keep, among: E | None) -> E:
        return self._among(among, self._repeated([self.columns[key] for key in keys], keep, among))

    def _among(self, rows: E | None, mark: E) -> E:
        return self._compute(_both(rows, mark))

    def _drop(self, fate: str, mark: E, leaving: E | None = None) -> None:
        self._dropped[fate] = self._dropped[fate] | mark if fate in self._dropped else mark
        self._present = self._among(self._present, ~mark if leaving is None else leaving)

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

    def set_aside(self, fatal: Collection[str] = ()) -> E | None:
        """The quarantined rows, and those that broke the rules for which the run fails."""
        marks = [it.broke for name, it in self.rules.items() if name in fatal]
        marks += [] if self.aside is None else [self.aside]
        return any_of(marks) if marks else None

    def counted_sets(self) -> dict[str, E | None]:
        """The sets of rows whose sizes `tally` needs."""
        sets = {"input": None, "output": self.alive, **self._dropped}
        if self.aside is not None:
            sets["quarantined"] = self.aside
        for name, rule in self.rules.items():
            sets |= {f"checked {name}": rule.checked, f"failed {name}": rule.broke}
        if self._fresh is not None:
            sets["fresh"] = _both(self.alive, self._fresh)
        sets["kept"] = self._kept
        unfit = any_of(self._unfit) if self._unfit else None
        for name, rows in (("unfit", unfit), ("aside", self.aside)):
            if rows is not None:
                sets[f"kept {name}"] = _both(self._kept, rows)
                sets[f"maybe kept {name}"] = _both(self._maybe_kept, rows)
        return sets

    def tally(self, sizes: Sequence[int], sample: Iterable[Sequence[Any]]) -> Tally:
        """A sampled row has its number, its broken rules, then whether each original is NULL."""
        size = defaultdict(int, zip(self.counted_sets(), sizes, strict=True))

        def shares(name: str) -> tuple[Share, Share]:
            # A value that a filter could not read is weighed against all that the filter read.
            surely = Share(size[f"kept {name}"], size["kept"])
            return surely, Share(size[f"maybe kept {name}"], size["input"])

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
            shares("unfit"),
            shares("aside"),
            size["fresh"],
        )


def _both(rows: E | None, mark: E) -> E:
    return mark if rows is None else rows & mark


def any_of(parts: Sequence[E]) -> E:
    """A shallow tree, since both back ends recurse over a long chain."""
    half = len(parts) // 2
    return any_of(parts[:half]) | any_of(parts[half:]) if half else parts[0]


def all_of(parts: Sequence[E]) -> E:
    half = len(parts) // 2
    return all_of(parts[:half]) & all_of(parts[half:]) if half else parts[0]
