"""Conditions checked against their columns' types, in a form that both back ends translate."""

import difflib
import math
import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import ROUND_FLOOR, Decimal
from typing import Literal
from zoneinfo import ZoneInfo

import msgspec

from console.base.errors import BadInput
from console.base.text import parse_duration
from console.rules.plans.format import Condition, Constant, Formula, Fresh, Operand, Ref
from console.rules.plans.patterns import portable_pattern
from console.rules.plans.types import MAX_PRECISION, NUMBER, WIDE, Schema, Type

Operator = Literal["eq", "ne", "gt", "ge", "lt", "le"]
Value = bool | int | float | Decimal | str | date | datetime
_MIRRORED: dict[Operator, Operator] = {
    "eq": "eq", "ne": "ne", "gt": "lt", "ge": "le", "lt": "gt", "le": "ge"
}  # fmt: skip


@dataclass(frozen=True)
class Compare:
    """A column against a value that its type holds exactly."""

    operator: Operator
    column: str
    value: Value


@dataclass(frozen=True)
class CompareColumns:
    operator: Operator
    left: str
    right: str


@dataclass(frozen=True)
class OneOf:
    """With no values it is false, yet still unknown for NULL."""

    column: str
    values: tuple[Value, ...]


@dataclass(frozen=True)
class Matches:
    column: str
    pattern: str


@dataclass(frozen=True)
class IsNull:
    column: str


@dataclass(frozen=True)
class Junction:
    operator: Literal["and", "or"]
    parts: "tuple[Test, ...]"


@dataclass(frozen=True)
class Not:
    part: "Test"


Test = Compare | CompareColumns | OneOf | Matches | IsNull | Junction | Not


def columns_of(test: Test) -> list[str]:
    match test:
        case Junction(_, parts):
            return [name for part in parts for name in columns_of(part)]
        case Not(part):
            return columns_of(part)
        case CompareColumns(_, left, right):
            return [left, right]
    return [test.column]


def recent(fresh: Fresh, schema: Schema) -> Test:
    """A value more than a day ahead is a stand-in for "never", and shows nothing to be fresh."""
    kind, now = column_type(fresh.column, schema), datetime.now(UTC)
    if kind.family not in ("date", "timestamp", "timestamptz"):
        raise BadInput(f"it needs a date or a timestamp, and {fresh.column!r} is {kind.name}")

    def end(operator: Operator, moment: datetime) -> Compare:
        plain = moment.date() if kind.family == "date" else moment.replace(tzinfo=None)
        return Compare(operator, fresh.column, moment if kind.family == "timestamptz" else plain)

    since = now - timedelta(seconds=parse_duration(fresh.within))
    return Junction("and", (end("ge", since), end("le", now + timedelta(days=1))))


def column_type(name: str, schema: Schema) -> Type:
    if name not in schema:
        lowered = {known.lower(): known for known in schema}
        close = difflib.get_close_matches(name.lower(), lowered, n=1)
        hint = f"; did you mean {lowered[close[0]]!r}?" if close else " at this step"
        raise BadInput(f"there is no column {name!r}{hint}")
    return schema[name]


def operator_of(
    condition: Condition | Formula,
    rule: str = "a condition has one operator",
    advice: str = "join them with and or or",
) -> str:
    fields = msgspec.structs.fields(condition)
    given = [field.encode_name for field in fields if getattr(condition, field.name) is not None]
    if len(given) != 1:
        raise BadInput(f"{rule}, not {len(given)}; {advice}")
    return given[0]


def resolve(condition: Condition, schema: Schema) -> Test:
    operator = operator_of(condition)
    match condition:
        case Condition(in_=(Ref(name), constants)):
            return _one_of(name, constants, column_type(name, schema))
        case Condition(between=(subject, low, high)):
            ends = _compare("ge", subject, low, schema), _compare("le", subject, high, schema)
            return Junction("and", ends)
        case Condition(matches=(Ref(name), pattern)):
            if column_type(name, schema).family != "text":
                raise BadInput(f"matches needs text, and {name!r} is {schema[name].name}")
            return Matches(name, portable_pattern(pattern))
        case Condition(is_null=Ref(name) | (Ref(name),)):
            column_type(name, schema)
            return IsNull(name)
        case Condition(not_=(Condition() as part) | (part,)):
            return Not(resolve(part, schema))
        case Condition(and_=(_, *_) as parts) | Condition(or_=(_, *_) as parts):
            resolved = tuple(resolve(part, schema) for part in parts)
            return Junction("and" if operator == "and" else "or", resolved)
    for comparison in _MIRRORED:
        if pair := getattr(condition, comparison):
            return _compare(comparison, pair[0], pair[1], schema)
    if operator == "unique":
        raise BadInput("unique can only be the whole check of an assert")
    raise BadInput(f"{operator} needs at least one condition")


def _compare(operator: Operator, left: Operand, right: Operand, schema: Schema) -> Test:
    if not isinstance(left, Ref):
        if not isinstance(right, Ref):
            raise BadInput(
                f'{operator} compares two constants; write a column as {{"column": ...}}'
            )
        return _compare(_MIRRORED[operator], right, left, schema)
    kind = column_type(left.column, schema)
    if isinstance(right, Ref):
        _check_comparable(kind, column_type(right.column, schema))
        return CompareColumns(operator, left.column, right.column)
    value = _value(right, left.column, kind)
    if isinstance(value, Decimal):
        return _compare_exactly(operator, left.column, value, kind)
    return Compare(operator, left.column, value)


def _check_comparable(left: Type, right: Type) -> None:
    if left.is_exact_number and right.is_exact_number:
        whole = max(kind.precision - kind.scale for kind in (left, right))
        comparable = whole + max(left.scale, right.scale) <= MAX_PRECISION
    else:
        families = {left.family, right.family}
        comparable = len(families) == 1 or families <= {"integer", "decimal", "float64"}
    if not comparable:
        raise BadInput(f"{left.name} and {right.name} cannot be compared exactly")


def _compare_exactly(operator: Operator, column: str, number: Decimal, kind: Type) -> Test:
    """Restate a comparison with a number that the type may not hold, so that none is rounded."""
    if (held := _held(number, kind)) is not None:
        return Compare(operator, column, held)
    never = OneOf(column, ())
    least, greatest = kind.bounds
    if operator in ("eq", "ne"):
        return never if operator == "eq" else Not(never)
    upward = operator in ("gt", "ge")
    if not least < number < greatest:
        return never if upward == (number > greatest) else Not(never)
    below = number.quantize(kind.unit, ROUND_FLOOR, WIDE)
    return _compare_exactly("gt" if upward else "le", column, below, kind)


def _held(number: Decimal, kind: Type) -> int | Decimal | None:
    least, greatest = kind.bounds
    if least <= number <= greatest and (held := number.quantize(kind.unit, context=WIDE)) == number:
        return int(held) if kind.family == "integer" else held
    return None


def _one_of(column: str, constants: tuple[Constant, ...], kind: Type) -> OneOf:
    if not constants:
        raise BadInput("in needs at least one value")
    values = (_value(constant, column, kind) for constant in constants)
    held = (_held(value, kind) if isinstance(value, Decimal) else value for value in values)
    return OneOf(column, tuple(value for value in held if value is not None))


def held_value(constant: Constant, column: str, kind: Type) -> Value:
    value = _value(constant, column, kind)
    held = _held(value, kind) if isinstance(value, Decimal) else value
    if held is None:
        raise BadInput(f"{column!r} is {kind.name}, which cannot hold {str(constant)[:80]}")
    return held


def _value(constant: Constant, column: str, kind: Type) -> Value:
    try:
        return _parsed(constant, kind)
    except (ValueError, OverflowError) as error:
        written = msgspec.json.encode(constant).decode()[:80]
        raise BadInput(f"{column!r} is {kind.name}, and {written} {error}") from error


def _parsed(constant: Constant, kind: Type) -> Value:
    if kind.family in ("bool", "text"):
        if not isinstance(constant, bool if kind.family == "bool" else str):
            raise ValueError("is not")
        return constant
    if kind.family in ("date", "timestamp", "timestamptz"):
        return _moment(str(constant), kind)
    if not re.fullmatch(NUMBER, str(constant)):
        raise ValueError("is not a number")
    if kind.is_exact_number:
        return Decimal(str(constant))
    if not math.isfinite(number := float(str(constant))):
        raise ValueError("is too large for it")
    return number


def _moment(text: str, kind: Type) -> date | datetime:
    clock = r"([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d(:?\d\d)?)?)?"
    if not re.fullmatch(r"\d{4}-\d\d-\d\d" + ("" if kind.family == "date" else clock), text):
        example = "2024-01-31" if kind.family == "date" else "2024-01-31 23:59:00"
        raise ValueError(f"is not written like {example}")
    try:
        moment = datetime.fromisoformat(text)
    except ValueError as error:
        raise ValueError(f"is not in the calendar: {error}") from error
    if kind.family != "timestamptz":
        if moment.tzinfo:
            raise ValueError("has an offset")
        return moment.date() if kind.family == "date" else moment
    if not moment.tzinfo:
        if kind.zone is None:
            raise ValueError("has no offset, while the column has no zone")
        moment = moment.replace(tzinfo=ZoneInfo(kind.zone))
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise ValueError(f"is skipped or repeated in {kind.zone}; add its offset")
    return moment.astimezone(UTC)
