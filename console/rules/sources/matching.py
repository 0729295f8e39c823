"""Whether a source has the plan's columns, in types that can become the declared ones."""

from collections.abc import Collection, Iterable, Mapping
from typing import Literal

from console.base.errors import BadInput
from console.rules.plans.format import Column
from console.rules.plans.types import Family, Schema, type_of

Stored = Literal["text", "integer", "decimal", "float", "bool", "local", "instant", "other"]
"""`local` is a date or a time without a zone; an `instant` has one."""

_STORED_AS: dict[Family, Stored] = {
    "text": "text",
    "integer": "integer",
    "decimal": "decimal",
    "float64": "float",
    "bool": "bool",
    "date": "local",
    "timestamp": "local",
    "timestamptz": "instant",
}
_NUMBERS: tuple[Stored, ...] = ("integer", "decimal", "float")
_READABLE_AS: dict[Family, tuple[Stored, ...]] = {
    "integer": _NUMBERS,
    "decimal": _NUMBERS,
    "float64": _NUMBERS,
    "bool": ("bool", "integer"),
    "text": ("integer", "decimal"),
    "date": ("local",),
    "timestamp": ("local",),
    "timestamptz": ("local", "instant"),
}


def missing_columns(wanted: Iterable[str], present: Collection[str]) -> str | None:
    alike = {name.strip().casefold(): name for name in present}
    missing = [
        f"{name!r} (it has {alike[key]!r}, and names must match exactly)"
        if (key := name.strip().casefold()) in alike
        else repr(name)
        for name in wanted
        if name not in present
    ]
    return f"there is no column {', '.join(missing[:10])}" if missing else None


def typed_columns(
    wanted: Mapping[str, Column], stored: Mapping[str, tuple[Stored, str]]
) -> frozenset[str]:
    """Check a source's kinds and type names against the plan. Gives the columns not of text."""
    if missing := missing_columns(wanted, stored):
        raise BadInput(missing)
    for name, column in wanted.items():
        (kind, spelled), declared = stored[name], type_of(column)
        if kind != "text" and kind not in _READABLE_AS[declared.family]:
            hint = "; declare it as timestamptz" if kind == "instant" else ""
            raise BadInput(f"the column {name!r} is {spelled}, not {declared.name}{hint}")
        if (kind, declared.family, declared.zone) == ("local", "timestamptz", None):
            raise BadInput(f"the column {name!r} is {spelled}, so the plan must give it a zone")
    return frozenset(name for name in wanted if stored[name][0] != "text")


def check_order(order_by: tuple[str, ...], present: Collection[str]) -> None:
    if not order_by:
        raise BadInput("a table needs order_by: columns that are unique together")
    if missing := missing_columns(order_by, present):
        raise BadInput(f"order_by: {missing}")


def order_not_unique(order_by: tuple[str, ...]) -> BadInput:
    return BadInput(f"order_by ({', '.join(order_by)}) is not unique, so the rows have no order")


def check_feeds(output: Schema, wanted: Mapping[str, Column]) -> None:
    """Whether one plan's output can be another's input."""
    stored = {name: (_STORED_AS[kind.family], kind.name) for name, kind in output.items()}
    typed_columns(wanted, stored)
