"""A plan as it is written. These closed types also make the format's JSON Schema."""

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
OnFail = Literal["fail", "reject", "quarantine"]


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
    on: Keys
    columns: Columns


class Assert(Closed, tag_field="op", tag="assert"):
    """A named rule. It holds only where its check is true."""

    name: Name
    check: Condition
    on_fail: OnFail = "fail"
    fail_above_percent: Annotated[float, Meta(ge=0, le=100)] | None = None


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


Step = Normalize | Filter | Lookup | Assert | Deduplicate | Mask | Aggregate


class Input(Closed):
    dataset: Name
    columns: Columns
    min_rows: Annotated[int, Meta(ge=0)] = 0


class Plan(Closed):
    """A labdeck rule plan."""

    version: Literal[1]
    name: Name
    input: Input
    steps: Annotated[tuple[Step, ...], Meta(max_length=MAX_STEPS)]
