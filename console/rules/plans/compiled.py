"""Reading a plan, and checking each step against the columns that reach it."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from itertools import takewhile
from pathlib import Path
from typing import Any, get_args
from unicodedata import category

import msgspec

from console.base.documents import convert, parse_json, read_text
from console.base.errors import BadInput
from console.base.hashing import sha256_bytes
from console.rules.plans.conditions import Test, column_type, operator_of, recent, resolve
from console.rules.plans.format import (
    Aggregate,
    Assert,
    Column,
    Deduplicate,
    Derive,
    Drop,
    Filter,
    Function,
    Lookup,
    Mask,
    Normalize,
    Plan,
    Reader,
    Rename,
    Step,
)
from console.rules.plans.formulas import calculation
from console.rules.plans.tally import null_rule, type_rule
from console.rules.plans.types import MAX_PRECISION, Schema, Type, type_named, type_of

MAX_PLAN_BYTES = 1 << 20
ROW, RULES = "_row", "_rules"
"""The columns that labdeck adds to quarantined rows."""
EVERY_ROW = "*"


@dataclass(frozen=True)
class Stage:
    """A step, with what checking it found out."""

    number: int
    step: Step
    before: Schema
    after: Schema
    test: Test | None
    """The condition of a filter, or of an assert other than `unique`."""

    @property
    def label(self) -> str:
        return _label(self.number, self.step)


@dataclass(frozen=True)
class CompiledPlan:
    plan: Plan
    input: Schema
    stages: tuple[Stage, ...]

    @property
    def output(self) -> Schema:
        return self.stages[-1].after if self.stages else self.input

    @property
    def row_stages(self) -> tuple[Stage, ...]:
        """The stages before any aggregate."""
        return tuple(takewhile(lambda stage: not isinstance(stage.step, Aggregate), self.stages))

    @property
    def closing_stages(self) -> tuple[Stage, ...]:
        """The aggregate, if there is one, and the masks after it."""
        return self.stages[len(self.row_stages) :]

    @property
    def digest(self) -> str:
        """The same whatever the file's spacing and key order. Column order counts."""
        return sha256_bytes(msgspec.json.encode(self.plan))

    @property
    def readers(self) -> tuple[Reader, ...]:
        """The parts that read a dataset, the main input first."""
        return (self.plan.input, *(step for step in self.plan.steps if isinstance(step, Lookup)))

    @property
    def lookups(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(reader.dataset for reader in self.readers[1:]))

    @property
    def datasets(self) -> tuple[str, ...]:
        """Every name that needs a binding, the main input first."""
        return tuple(dict.fromkeys(reader.dataset for reader in self.readers))

    @property
    def needs_mask_key(self) -> bool:
        return any(isinstance(step, Mask) and step.policy == "hash" for step in self.plan.steps)


def schema_hash(schema: Schema) -> str:
    described = [(name, kind.name, kind.zone) for name, kind in schema.items()]
    return sha256_bytes(json.dumps(described).encode())


def load_plan(path: Path) -> CompiledPlan:
    return parse_plan(read_text(path, MAX_PLAN_BYTES), str(path))


def parse_plan(text: str, source: str) -> CompiledPlan:
    document = parse_json(text, source, parse_float=_exact_number)
    if isinstance(document, dict):
        document.pop("$schema", None)  # Where an editor finds the JSON Schema.
    try:
        plan = convert(document, Plan, source)
    except BadInput as error:
        if at := re.search(r"at `(key` in `)?\$\.steps\[(\d+)\]", str(error)):
            cause = str(error).removeprefix(f"{source}: ")
            if cause.endswith(".op`"):
                cause += f"; use {', '.join(it.__struct_config__.tag for it in get_args(Step))}"
            raise BadInput(f"{source}: step {int(at[2]) + 1}: {cause}") from error
        raise
    with _within(source):
        return compile_plan(plan)


def compile_plan(plan: Plan) -> CompiledPlan:
    check_name(plan.name)
    with _within("input"):
        schema = first = _read_by(plan.input)
    if plan.require.fresh:
        with _within("require: fresh"):
            recent(plan.require.fresh, first)
    stages: list[Stage] = []
    never_null = {name for name, it in plan.input.columns.items() if not it.nullable}
    for number, step in enumerate(plan.steps, 1):
        with _within(_label(number, step)):
            _check_place(step, plan.steps[: number - 1])
            never_null = _never_null(step, never_null)
            test = _test(step, schema)
            stages.append(Stage(number, step, schema, schema := _after(step, schema), test))
    return CompiledPlan(plan, first, tuple(stages))


def check_encoding(name: str | None) -> None:
    try:
        "a".encode(name or "utf-8")
    except (LookupError, ValueError) as error:
        raise BadInput(f"{name!r} is not an encoding; name one like cp1252 or utf-16") from error


def _read_by(reader: Reader) -> Schema:
    check_name(reader.dataset)
    check_encoding(reader.encoding)
    return declared(reader.columns)


def declared(columns: dict[str, Column]) -> Schema:
    schema = {}
    for name, column in columns.items():
        with _within(f"column {name!r}"):
            _check_new(name, {})
            schema[name] = type_of(column)
    return schema


def json_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(Plan)
    schema["$defs"]["Plan"]["properties"]["$schema"] = {"type": "string"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _exact_number(text: str) -> float | str:
    """A number with more digits than a float has stays text, which comparisons also take."""
    number = float(text)
    return number if len(text) < 100 and Decimal(repr(number)) == _decimal(text) else text


def _decimal(text: str) -> Decimal | None:
    try:
        return Decimal(text)
    except ArithmeticError:
        return None


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from error


def _label(number: int, step: Step) -> str:
    subject = getattr(step, "name", None) or getattr(step, "dataset", "")
    return f"step {number} ({f'{step.__struct_config__.tag} {subject}'.strip()})"


def check_name(name: str) -> None:
    """Plans and datasets are named in keys, folders and `--data NAME=FILE`."""
    plain = all(category(it)[0] in "LMN" or it in "_-. " for it in name)
    if not plain or name[0] in "-. " or name[-1] == " ":
        raise BadInput(f"{name!r} is not a name: use letters and digits, with _ - . or a space")


def _check_place(step: Step, earlier: tuple[Step, ...]) -> None:
    if not isinstance(step, Mask) and any(isinstance(other, Aggregate) for other in earlier):
        raise BadInput("only masks may follow an aggregate; put this step in a flow's next node")
    if isinstance(step, Assert):
        if not step.name.isprintable() or step.name.startswith((type_rule(""), null_rule(""))):
            raise BadInput("a name is printable, and does not start with type: or not-null:")
        if any(isinstance(other, Assert) and other.name == step.name for other in earlier):
            raise BadInput("an earlier assert has the same name")
        if step.on_fail == "fail" and step.fail_above_percent is not None:
            raise BadInput("fail_above_percent needs on_fail to be reject, quarantine or warn")


def _never_null(step: Step, before: set[str]) -> set[str]:
    """The columns declared not nullable, under their names after this step."""
    match step:
        case Normalize(column=name) if name in before and "empty_to_null" in step.apply:
            raise BadInput(f"{name!r} is not nullable; assert that it is not empty instead")
        case Rename():
            return {step.columns.get(name, name) for name in before}
        case Drop():
            return before - set(step.columns)
    return before


def _test(step: Step, schema: Schema) -> Test | None:
    if isinstance(step, Filter):
        return resolve(step.where, schema)
    if isinstance(step, Assert) and operator_of(step.check) != "unique":
        return resolve(step.check, schema)
    return None


def _after(step: Step, schema: Schema) -> Schema:
    match step:
        case Normalize(column=name) if column_type(name, schema).family != "text":
            raise BadInput(f"normalize needs text, and {name!r} is {schema[name].name}")
        case Deduplicate():
            _key_types(step.keys, schema)
        case Assert() if step.check.unique:
            _key_types(step.check.unique, schema)
        case Lookup():
            return schema | _looked_up(step, schema)
        case Mask():
            _check_mask(step, column_type(step.column, schema))
            return schema | {step.column: type_named("text")}
        case Aggregate():
            return _aggregated(step, schema)
        case Rename():
            return _renamed(step, schema)
        case Drop():
            return _without(step, schema)
        case Derive():
            _check_new(step.column, {})
            return schema | {step.column: calculation(step, schema).type}
    return schema


def _renamed(step: Rename, schema: Schema) -> Schema:
    _key_types(tuple(step.columns), schema)
    result: Schema = {}
    for name, kind in schema.items():
        _check_new(new := step.columns.get(name, name), result)
        result[new] = kind
    return result


def _without(step: Drop, schema: Schema) -> Schema:
    if len(_key_types(step.columns, schema)) == len(schema):
        raise BadInput("no column would be left")
    return {name: kind for name, kind in schema.items() if name not in step.columns}


def _check_new(name: str, schema: Schema, advice: str = "") -> None:
    if name in (ROW, RULES, EVERY_ROW) or "\0" in name:
        raise BadInput(f"the column name {name!r} is reserved")
    if name in schema:
        raise BadInput(f"there is already a column {name!r}{advice}")


def _key_types(keys: tuple[str, ...], schema: Schema) -> Schema:
    if len(set(keys)) < len(keys):
        raise BadInput("a column is named twice")
    return {key: column_type(key, schema) for key in keys}


def _looked_up(step: Lookup, schema: Schema) -> Schema:
    added = _read_by(step)
    for key, ours in zip(step.their_keys, _key_types(step.our_keys, schema).values(), strict=True):
        theirs = added.pop(key, None)
        if theirs is None:
            raise BadInput(
                f"the key {key!r} is missing from the lookup's columns, or used twice; where its "
                'name differs there, write "on": {"NAME HERE": "NAME THERE"}'
            )
        if (ours.family, ours.scale) != (theirs.family, theirs.scale):
            raise BadInput(f"the key {key!r} is {ours.name} here and {theirs.name} in the lookup")
    for name in added:
        _check_new(name, schema, f'; declare it under another name, with "source": "{name}"')
    return added


def _check_mask(step: Mask, kind: Type) -> None:
    if (step.policy == "keep_last") != (step.keep is not None):
        raise BadInput("keep_last needs keep, the number of characters, and no other policy has it")
    if step.policy != "redact" and kind.family not in ("text", "integer"):
        raise BadInput(f"{step.policy} needs text or an integer, not {kind.name}")


def _aggregated(step: Aggregate, schema: Schema) -> Schema:
    result = _key_types(step.by, schema)
    for name, measure in step.values.items():
        _check_new(name, result)
        ((function, column),) = measure.items()
        result[name] = _measure_type(function, column, schema)
    return result


def _measure_type(function: Function, column: str, schema: Schema) -> Type:
    if (function, column) == ("count", EVERY_ROW):
        return type_named("int64")
    kind = column_type(column, schema)
    if function in ("count", "count_distinct"):
        return type_named("int64")
    if function in ("min", "max"):
        return kind
    if not kind.is_exact_number and kind.family != "float64":
        raise BadInput(f"{function} needs a number, and {column!r} is {kind.name}")
    if function == "mean" or kind.family == "float64":
        return type_named("float64")
    if kind.family == "decimal":
        return type_named(f"decimal({MAX_PRECISION},{kind.scale})")
    return kind if kind.name == "uint64" else type_named("int64")
