"""A plan as it is written. These closed types also make the format's JSON Schema.

A digest covers the fields that differ from their defaults, in order, so a new one needs a default.
"""

from collections.abc import Collection
from typing import Annotated, Literal, dataclass_transform

import msgspec
from msgspec import Meta, field

MAX_COLUMNS = 1000
MAX_STEPS = 200

Name = Annotated[str, Meta(min_length=1, max_length=100)]
ColumnName = Annotated[str, Meta(min_length=1, max_length=200)]
Keys = Annotated[tuple[ColumnName, ...], Meta(min_length=1)]
Normalizer = Literal["trim", "lower", "upper", "collapse_spaces", "nfc", "empty_to_null"]
Rounding = Literal["half_away_from_zero", "half_even", "toward_zero"]
OnFail = Literal["fail", "reject", "quarantine", "warn"]
Percent = Annotated[float, Meta(ge=0, le=100)]
NullWords = Annotated[tuple[Name, ...], Meta(max_length=100)]
Quoting = Literal["double", "single", "none"]
GroupingMark = Literal[",", ".", " ", "'"]


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Closed(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Column(Closed):
    """A column's type, and how text becomes that type."""

    type: str
    nullable: bool = True
    zone: str | None = None
    round: Rounding | None = None
    format: str | None = None
    decimal_mark: Literal[".", ","] | None = None
    grouping_mark: GroupingMark | None = None
    null_words: NullWords | None = None
    """In place of its dataset's."""
    source: Annotated[str, Meta(min_length=1, max_length=10_000)] | None = None
    """Its name in the source, where that is another."""

    def words_for_null(self, of_its_dataset: Collection[str]) -> Collection[str]:
        return of_its_dataset if self.null_words is None else self.null_words


Columns = Annotated[dict[ColumnName, Column], Meta(min_length=1, max_length=MAX_COLUMNS)]


class Ref(Closed):
    """The value of a column."""

    column: ColumnName


Constant = bool | int | float | str
Operand = Ref | Constant
Pair = tuple[Operand, Operand]


class Condition(Closed):
    """Exactly one operator."""

    eq: Pair | None = None
    ne: Pair | None = None
    gt: Pair | None = None
    ge: Pair | None = None
    lt: Pair | None = None
    le: Pair | None = None
    in_: tuple[Ref, tuple[Constant, ...]] | None = field(default=None, name="in")
    between: tuple[Operand, Operand, Operand] | None = None
    matches: tuple[Ref, str] | None = None
    is_null: Ref | tuple[Ref] | None = None
    and_: "tuple[Condition, ...] | None" = field(default=None, name="and")
    or_: "tuple[Condition, ...] | None" = field(default=None, name="or")
    not_: "Condition | tuple[Condition] | None" = field(default=None, name="not")
    unique: Keys | None = None


class Normalize(Closed, tag_field="op", tag="normalize"):
    """Rewrite a text column."""

    column: ColumnName
    apply: Annotated[tuple[Normalizer, ...], Meta(min_length=1, max_length=20)]


class Filter(Closed, tag_field="op", tag="filter"):
    """Keep the rows where the condition is true."""

    where: Condition


class Lookup(Closed, tag_field="op", tag="lookup"):
    """Add columns from another dataset, whose keys must be unique."""

    dataset: Name
    on: Keys | Annotated[dict[ColumnName, ColumnName], Meta(min_length=1)]
    columns: Columns
    null_words: NullWords = ()
    quoting: Quoting | None = None
    encoding: Name | None = None

    @property
    def our_keys(self) -> tuple[str, ...]:
        return tuple(self.on)

    @property
    def their_keys(self) -> tuple[str, ...]:
        return tuple(self.on.values() if isinstance(self.on, dict) else self.on)


class Assert(Closed, tag_field="op", tag="assert"):
    """A named rule. It holds only where its check is true."""

    name: Name
    check: Condition
    on_fail: OnFail = "fail"
    fail_above_percent: Percent | None = None


class Deduplicate(Closed, tag_field="op", tag="deduplicate"):
    """Keep one row for each key."""

    keys: Keys
    keep: Literal["first", "last"] = "first"


class Mask(Closed, tag_field="op", tag="mask"):
    """Hide a column's values. The column becomes text."""

    column: ColumnName
    policy: Literal["redact", "keep_last", "hash"]
    keep: Annotated[int, Meta(ge=1, le=64)] | None = None


Function = Literal["sum", "mean", "min", "max", "count", "count_distinct"]
Measure = Annotated[dict[Function, ColumnName], Meta(min_length=1, max_length=1)]


class Aggregate(Closed, tag_field="op", tag="aggregate"):
    """One row for each group, sorted by key."""

    by: tuple[ColumnName, ...]
    values: Annotated[dict[ColumnName, Measure], Meta(min_length=1, max_length=MAX_COLUMNS)]


class Rename(Closed, tag_field="op", tag="rename"):
    """Give columns new names. They keep their places."""

    columns: Annotated[dict[ColumnName, ColumnName], Meta(min_length=1)]


class Drop(Closed, tag_field="op", tag="drop"):
    """Leave columns out from here on."""

    columns: Keys


class Formula(Closed):
    """Exactly one function."""

    add: Pair | None = None
    subtract: Pair | None = None
    multiply: Pair | None = None
    length: Ref | None = None
    default: tuple[Ref, Operand] | None = None
    date: Ref | None = None


class Derive(Closed, tag_field="op", tag="derive"):
    """Add a column, or replace one."""

    column: ColumnName
    value: Formula
    type: str | None = None
    round: Rounding | None = None


Step = (
    Normalize | Filter | Lookup | Assert | Deduplicate | Mask | Aggregate | Rename | Drop | Derive
)


class Input(Closed):
    dataset: Name
    columns: Columns
    min_rows: Annotated[int, Meta(ge=0)] = 0
    null_words: NullWords = ()
    quoting: Quoting | None = None
    encoding: Name | None = None


Reader = Input | Lookup


class Fresh(Closed):
    """Some kept row has a recent value in this column of the input."""

    column: ColumnName
    within: str


class Require(Closed):
    """What a run as a whole must meet. Examples need not."""

    max_unfit_percent: Percent = 50.0
    max_quarantined_percent: Percent | None = None
    min_output_rows: Annotated[int, Meta(ge=0)] = 0
    fresh: Fresh | None = None


NO_REQUIREMENTS = Require(max_unfit_percent=100.0)


class Plan(Closed):
    """A labdeck rule plan."""

    version: Literal[1]
    name: Name
    input: Input
    steps: Annotated[tuple[Step, ...], Meta(max_length=MAX_STEPS)]
    require: Require = Require()
