"""Derived columns checked against their operands' types, in a form that both back ends take."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from console.base.errors import BadInput
from console.rules.plans.conditions import Value, column_type, held_value, operator_of
from console.rules.plans.format import Column, Derive, Formula, Operand, Pair, Ref
from console.rules.plans.types import MAX_PRECISION, NUMBER, Schema, Type, type_named, type_of

Function = Literal["add", "subtract", "multiply", "length", "default", "date"]
ARITHMETIC: tuple[Function, ...] = ("add", "subtract", "multiply")


@dataclass(frozen=True)
class Term:
    value: Ref | Value
    type: Type


@dataclass(frozen=True)
class Calculation:
    function: Function
    terms: tuple[Term, ...]
    exact: Type
    """Holds every result, so that the calculation itself never rounds or overflows."""
    stored_as: Column | None = None
    """The type that a result must then fit, if it may not."""

    @property
    def columns(self) -> list[str]:
        return [term.value.column for term in self.terms if isinstance(term.value, Ref)]

    @property
    def type(self) -> Type:
        return type_of(self.stored_as) if self.stored_as else self.exact


def calculation(step: Derive, schema: Schema) -> Calculation:
    operator_of(step.value, "a value has one function", "derive a column for each")
    for function in ARITHMETIC:
        if pair := getattr(step.value, function):
            return _arithmetic(function, pair, step, schema)
    if step.type or step.round:
        raise BadInput("type and round are for add, subtract and multiply")
    match step.value:
        case Formula(length=Ref() as text):
            return Calculation("length", (_of(text, schema, "text"),), type_named("int64"))
        case Formula(date=Ref() as moment):
            term = _of(moment, schema, "timestamp", "timestamptz")
            return Calculation("date", (term,), type_named("date"), Column("date"))
    assert step.value.default
    return _default(*step.value.default, schema)


def _of(ref: Ref, schema: Schema, *families: str) -> Term:
    kind = column_type(ref.column, schema)
    if kind.family not in families:
        raise BadInput(f"it needs {' or '.join(families)}, and {ref.column!r} is {kind.name}")
    return Term(ref, kind)


def _default(first: Ref, other: Operand, schema: Schema) -> Calculation:
    kind = column_type(first.column, schema)
    if not isinstance(other, Ref):
        fallback = Term(held_value(other, first.column, kind), kind)
    elif (fallback := Term(other, column_type(other.column, schema))).type != kind:
        raise BadInput(f"{first.column!r} and {other.column!r} need the same type and zone")
    return Calculation("default", (Term(first, kind), fallback), kind)


def _arithmetic(function: Function, pair: Pair, step: Derive, schema: Schema) -> Calculation:
    if not any(isinstance(it, Ref) for it in pair):
        raise BadInput(f'{function} has two constants; write a column as {{"column": ...}}')
    terms = tuple(
        _of(it, schema, "integer", "decimal") if isinstance(it, Ref) else _number(str(it))
        for it in pair
    )
    left, right = (term.type for term in terms)
    if function == "multiply":
        digits, scale = left.precision + right.precision, left.scale + right.scale
    else:
        scale = max(left.scale, right.scale)
        digits = max(it.precision - it.scale for it in (left, right)) + 1 + scale
    if digits > MAX_PRECISION:
        raise BadInput(
            f"{left.name} and {right.name} can give {digits} digits, and a number has at most "
            f"{MAX_PRECISION}; declare narrower types"
        )
    name = step.type or (None if scale else "int64")
    if step.round and not step.type:
        raise BadInput("round needs the type to round to")
    stored_as = Column(name, round=step.round) if name else None
    if stored_as and not type_of(stored_as).is_exact_number:
        raise BadInput(f"{function} gives an integer or a decimal, not {name}")
    return Calculation(function, terms, type_named(f"decimal({digits},{scale})"), stored_as)


def _number(text: str) -> Term:
    if not re.fullmatch(NUMBER, text):
        raise BadInput(f"{text[:80]!r} is not a number")
    plain = f"{Decimal(text):f}"
    whole, _, fraction = plain.lstrip("-0").partition(".")
    fraction = fraction.rstrip("0")
    if (digits := len(whole + fraction) or 1) > MAX_PRECISION:
        raise BadInput(f"{text[:80]} has more than {MAX_PRECISION} digits")
    return Term(Decimal(plain), type_named(f"decimal({digits},{len(fraction)})"))
