"""Casts, conditions and measures as PostgreSQL expressions, or the reason why there is none."""

from collections.abc import Mapping
from dataclasses import dataclass

from console.rules.plans import conditions
from console.rules.plans.format import Column, Function, Mask, Ref
from console.rules.plans.formulas import Calculation
from console.rules.plans.row_fates import all_of, any_of
from console.rules.plans.tally import MASKED
from console.rules.plans.types import Schema, Type, type_of

MAX_ARGUMENTS = 32_000
_OPERATORS = {"eq": "=", "ne": "<>", "gt": ">", "ge": ">=", "lt": "<", "le": "<="}
_SIGNS = {"add": "+", "subtract": "-", "multiply": "*"}
_ROUNDINGS = {None: "round", "half_away_from_zero": "round", "toward_zero": "trunc"}
_EXACT_NUMBERS = ("int2", "int4", "int8", "numeric")
_SAME_AS = {"float64": ("float8",), "text": ("text", "varchar", "bpchar", "uuid")}


class Inexact(Exception):
    """SQL cannot give exactly what the worker would. The message says why."""


@dataclass(frozen=True)
class Sql:
    text: str

    def __str__(self) -> str:
        return self.text

    def __and__(self, other: "Sql") -> "Sql":
        return Sql(f"({self} AND {other})")

    def __or__(self, other: "Sql") -> "Sql":
        return Sql(f"({self} OR {other})")

    def __invert__(self) -> "Sql":
        return Sql(f"(NOT {self})")

    def is_null(self) -> "Sql":
        return Sql(f"({self} IS NULL)")


class Arguments(list[str | list[str]]):
    """A plan's constants travel beside the statement, never in it."""

    def mark(self, value: str | list[str], kind: str = "text") -> str:
        texts, array = (value, "[]") if isinstance(value, list) else ([value], "")
        if any("\0" in text for text in texts):
            raise Inexact("PostgreSQL text cannot hold a NUL character")
        if len(self) == MAX_ARGUMENTS:
            raise Inexact("the plan has more constants than one statement takes")
        self.append(value)
        return f"${len(self)}::text{array}::{kind}{array}"


def sql_type(kind: Type) -> str:
    if kind.family == "integer":
        return "numeric(20)" if kind.name == "uint64" else "int8"
    return "float8" if kind.family == "float64" else kind.name


def cast(raw: Sql, name: str, stored: str, column: Column) -> Sql:
    """The value as its declared type, or NULL where it does not fit."""
    kind = type_of(column)
    if kind.is_exact_number and stored in _EXACT_NUMBERS:
        if column.round not in _ROUNDINGS:
            raise Inexact(f"PostgreSQL has no {column.round} rounding")
        least, greatest = kind.bounds
        held = f"{_ROUNDINGS[column.round]}({raw}::numeric, {kind.scale})"
        if stored != "numeric":
            held = str(raw)
        fits = f"{held} BETWEEN {least:f} AND {greatest:f}"
        fits += "" if column.round else f" AND {held} = {raw}"
        return Sql(f"CASE WHEN {fits} THEN {held}::{sql_type(kind)} END")
    if stored not in _SAME_AS.get(kind.family, (kind.family,)):
        raise Inexact(f"SQL would convert the column {name!r} from {stored} by its own rules")
    if kind.family == "text":
        return Sql(f'{raw}::text COLLATE "C"')  # Byte order and byte equality, as in Polars.
    if kind.family in ("date", "timestamp", "timestamptz"):
        fits = f"{raw} >= '0001-01-01 00:00+00' AND {raw} < '10000-01-01 00:00+00'"
        return Sql(f"CASE WHEN {fits} THEN {raw} END")
    return raw


def condition(
    test: conditions.Test, columns: Mapping[str, Sql], schema: Schema, arguments: Arguments
) -> Sql:
    def known(name: str) -> str:
        is_float = schema[name].family == "float64"
        return f"nullif({columns[name]}, 'NaN')" if is_float else str(columns[name])

    match test:
        case conditions.Compare(operator, name, value):
            constant = arguments.mark(str(value), sql_type(schema[name]))
            return Sql(f"({known(name)} {_OPERATORS[operator]} {constant})")
        case conditions.CompareColumns(operator, left, right):
            if (schema[left].family == "float64") != (schema[right].family == "float64"):
                raise Inexact("PostgreSQL rounds an exact number to compare it with a float")
            return Sql(f"({known(left)} {_OPERATORS[operator]} {known(right)})")
        case conditions.OneOf(name, values):
            listed = arguments.mark([str(value) for value in values], sql_type(schema[name]))
            # Against an empty array, ANY is false even for NULL.
            return Sql(
                f"CASE WHEN {known(name)} IS NOT NULL THEN {known(name)} = ANY({listed}) END"
            )
        case conditions.Matches(name, pattern):
            return Sql(f"({columns[name]} ~ {arguments.mark(pattern)})")
        case conditions.IsNull(name):
            return columns[name].is_null()
        case conditions.Not(part):
            return ~condition(part, columns, schema, arguments)
        case conditions.Junction(word, parts):
            join = all_of if word == "and" else any_of
            return join([condition(part, columns, schema, arguments) for part in parts])


def calculated(formula: Calculation, columns: Mapping[str, Sql], arguments: Arguments) -> Sql:
    first, *others = (
        str(columns[it.value.column])
        if isinstance(it.value, Ref)
        else arguments.mark(str(it.value), sql_type(it.type))
        for it in formula.terms
    )
    kind = formula.terms[0].type
    match formula.function:
        case "length":
            return Sql(f"length({first})::int8")
        case "default":
            return Sql(f"coalesce({first}, {others[0]})")
        case "date" if kind.zone not in (None, "UTC"):
            raise Inexact(f"the server's rules for {kind.zone} may differ from the worker's")
        case "date" if kind.family == "timestamptz":
            return Sql(f"({first} AT TIME ZONE 'UTC')::date")
        case "date":
            return Sql(f"{first}::date")
    sign = _SIGNS[formula.function]
    return Sql(f"({first}::numeric {sign} {others[0]}::numeric)::{sql_type(formula.exact)}")


def mask(column: Sql, step: Mask) -> Sql:
    if step.policy == "hash":
        raise Inexact("the key of a hash mask is never sent to a server")
    shown = f"WHEN length({column}::text) > {step.keep} THEN "
    shown += f"'{MASKED}' || right({column}::text, {step.keep})"
    hidden = f"WHEN {column} IS NOT NULL THEN '{MASKED}'"
    return Sql(f'(CASE {shown if step.keep else ""} {hidden} END) COLLATE "C"')


def measure(function: Function, column: Sql, kind: Type, result: Type) -> Sql:
    if function in ("count", "count_distinct"):
        return Sql(f"count({'DISTINCT ' if function == 'count_distinct' else ''}{column})")
    if result.family == "float64":
        raise Inexact(f"PostgreSQL's {function} differs in its rounding, NaN or overflow")
    if function == "sum" and kind.name == "uint64":
        raise Inexact("PostgreSQL has no uint64 to bound a sum")
    if kind.family == "bool":
        return Sql(f"{'bool_and' if function == 'min' else 'bool_or'}({column})")
    return Sql(f"{function}({column})::{sql_type(result)}")
