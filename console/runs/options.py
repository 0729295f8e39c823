"""A suite's options: described once, for the command line and the console's dialog alike."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import inspect

from console.base.documents import convert
from console.base.errors import BadInput
from console.base.text import parse_duration
from probes.records import Record

if TYPE_CHECKING:
    from console.runs.suite import Suite

Kind = Literal["text", "path", "integer", "number", "duration", "flag", "choice"]


class OptionField(Record):
    name: str
    kind: Kind
    description: str
    required: bool
    many: bool = False
    positional: bool = False
    default: str = ""
    choices: tuple[str, ...] = ()


class SuiteForm(Record):
    name: str
    summary: str
    fields: tuple[OptionField, ...]
    fault: str | None = None
    """Why a plugin's suite cannot be run."""


def is_private(option: str) -> bool:
    """Such an option is set by the suite, and is in no form and no bundle."""
    return option.startswith("_")


def form_of(name: str, suite: "type[Suite[Any]]") -> SuiteForm:
    described = inspect.type_info(suite.options_type)
    assert isinstance(described, inspect.StructType)
    return SuiteForm(
        name,
        suite.summary,
        tuple(_field(it) for it in described.fields if not is_private(it.encode_name)),
    )


def checked_options(name: str, suite: "type[Suite[Any]]", typed: dict[str, Any]) -> dict[str, Any]:
    """JSON values with absolute paths, from values that may still be as a person typed them."""
    fields = {field.name: field for field in form_of(name, suite).fields}
    if unknown := {it for it in typed if it not in fields and not is_private(it)}:
        raise BadInput(f"the {name} suite has no option {min(unknown)}")
    given = {
        key: value if is_private(key) else _value(fields[key], value)
        for key, value in typed.items()
        if value not in (None, "", (), [])
    }
    source = f"the {name} suite's options"
    return plain_options(convert(given, suite.options_type, source, folder=Path.cwd()))


def plain_options(options: msgspec.Struct) -> dict[str, Any]:
    plain: dict[str, Any] = msgspec.to_builtins(options, enc_hook=os.fspath)
    return plain


def _value(field: OptionField, typed: Any) -> Any:
    try:
        if not field.many:
            return _one_value(field, typed)
        items = shlex.split(typed) if isinstance(typed, str) else typed
        return [_one_value(field, item) for item in items]
    except ValueError as error:
        raise BadInput(f"{field.name}: {typed!r} is not a valid {field.kind} ({error})") from error


def _one_value(field: OptionField, typed: Any) -> Any:
    if not isinstance(typed, str):
        return os.fspath(typed) if isinstance(typed, Path) else typed
    if field.kind == "duration":
        seconds = parse_duration(typed)
        return int(seconds) if seconds.is_integer() else seconds
    if field.kind in ("integer", "number"):
        return int(typed) if field.kind == "integer" else float(typed)
    return typed


def _field(field: inspect.Field) -> OptionField:
    kind, many = field.type, False
    notes: dict[str, Any] = {}
    while True:
        if isinstance(kind, inspect.Metadata):
            notes |= {**(kind.extra_json_schema or {}), **(kind.extra or {})}
            kind = kind.type
        elif isinstance(kind, inspect.UnionType):
            kind = next(it for it in kind.types if not isinstance(it, inspect.NoneType))
        elif isinstance(kind, inspect.CollectionType):
            kind, many = kind.item_type, True
        else:
            break
    kinds: dict[type, Kind] = {
        inspect.BoolType: "flag",
        inspect.IntType: "integer",
        inspect.FloatType: "number",
        inspect.LiteralType: "choice",
        inspect.CustomType: "path",
    }
    has_default = field.default not in (msgspec.NODEFAULT, None, ()) and field.default is not False
    return OptionField(
        name=field.encode_name,
        kind="duration" if notes.get("duration") else kinds.get(type(kind), "text"),
        description=notes.get("description", ""),
        required=field.required,
        many=many,
        positional=notes.get("positional", False),
        default=str(field.default) if has_default else "",
        choices=tuple(map(str, kind.values)) if isinstance(kind, inspect.LiteralType) else (),
    )
