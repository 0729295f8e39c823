"""Whether a source has the plan's columns, in types that can become the declared ones."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal
from unicodedata import normalize

from console.base.errors import BadInput
from console.rules.plans.compiled import EVERY_ROW, ROW, RULES
from console.rules.plans.format import Column
from console.rules.plans.types import EPOCH_DIGITS, Family, Schema, type_of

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


_NEAREST: dict[Stored, str] = {
    "text": "text",
    "integer": "int64",
    "decimal": "decimal(38,0)",
    "float": "float64",
    "bool": "bool",
    "local": "timestamp",
    "instant": "timestamptz",
}


@dataclass(frozen=True)
class Matched:
    columns: dict[str, Column]
    names: dict[str, str]
    """Each column's name in the source."""
    typed: frozenset[str]
    """The columns to which a plan's ways of reading text do not apply."""
    notes: tuple[str, ...]


def loosely(name: str) -> str:
    return " ".join(
        normalize("NFC", name).casefold().replace("\ufeff", "").replace("_", " ").split()
    )


def locate(wanted: Mapping[str, Column], present: Sequence[str], place: str = "") -> dict[str, str]:
    """Each column's name in the source: the same, else the one that differs in case or spacing."""
    sought = {name: column.source or name for name, column in wanted.items()}
    counts, taken, alike = Counter(present), set(sought.values()), defaultdict(list)
    for name in present:
        if name not in taken:
            alike[loosely(name)].append(name)
    rivals = Counter(loosely(it) for it in taken if it not in counts)
    found, missing = {}, []
    for name, source in sought.items():
        matches = [source] * counts[source] or alike[loosely(source)]
        if len(set(matches)) > 1:
            both = f"both {matches[0]!r} and {matches[-1]!r}"
            raise BadInput(f'{place}{both} are like {source!r}; give the column one as "source"')
        if matches[1:]:
            raise BadInput(f"{place}there is the column {matches[0]!r} twice")
        if matches and (source in counts or rivals[loosely(source)] == 1):
            found[name] = matches[0]
        else:
            missing.append(repr(source))
    if missing:
        advice = 'if it has another name there, give the column that as "source"'
        raise BadInput(f"{place}there is no column {', '.join(missing[:10])}; {advice}")
    return found


def plan_names(present: Sequence[str]) -> dict[str, str]:
    """A name that a plan can have, for each of a source's."""
    names: dict[str, str] = {}
    for source in present:
        name = " ".join(source.replace("\0", "").split())[:190]
        if name in ("", ROW, RULES, EVERY_ROW):
            name = f"column {name}".strip()
        while name in names or (name != source and name in present):
            name += "_"
        names[name] = source
    return names


def is_readable(kind: Stored, column: Column) -> bool:
    if column.format in EPOCH_DIGITS and kind in _NUMBERS:
        return True
    return kind == "text" or kind in _READABLE_AS[type_of(column).family]


def match(wanted: Mapping[str, Column], stored: Mapping[str, tuple[Stored, str]]) -> Matched:
    """Check a source's kinds and type names against the plan. With none wanted, take them all."""
    others = [f"{name!r} ({it})" for name, (kind, it) in stored.items() if kind == "other"]
    notes = (f"no plan can read {', '.join(others)}",) if others and not wanted else ()
    columns = dict(wanted) or _nearest(stored)
    names, typed = locate(columns, list(stored)), set()
    for name, column in columns.items():
        (kind, spelled), declared = stored[names[name]], type_of(column)
        if not is_readable(kind, column):
            hint = "; declare it as timestamptz" if kind == "instant" else ""
            if kind in _NUMBERS and _STORED_AS[declared.family] in ("local", "instant"):
                hint = '; if it counts from 1970, add "format": "epoch_seconds" or "epoch_millis"'
            raise BadInput(f"the column {name!r} is {spelled}, not {declared.name}{hint}")
        if (kind, declared.family, declared.zone) == ("local", "timestamptz", None):
            raise BadInput(f"the column {name!r} is {spelled}, so the plan must give it a zone")
        if kind != "text" and not (kind in _NUMBERS and column.format):
            typed.add(name)
    return Matched(columns, names, frozenset(typed), notes)


def _nearest(stored: Mapping[str, tuple[Stored, str]]) -> dict[str, Column]:
    columns = {}
    for name, source in plan_names(list(stored)).items():
        kind, spelled = stored[source]
        if kind != "other":
            nearest = "date" if spelled.lower() == "date" else _NEAREST[kind]
            columns[name] = Column(nearest, source=source)
    if not columns:
        raise BadInput("it has no column that a plan can read")
    return columns


def check_order(order_by: tuple[str, ...], present: Collection[str]) -> None:
    if missing := [name for name in order_by if name not in present]:
        raise BadInput(f"order_by: there is no column {missing[0]!r}")


def tie_notes(order_by: tuple[str, ...]) -> tuple[str, ...]:
    note = f"order_by ({', '.join(order_by)}) is not unique, so rows that tie go by their values"
    return (note,) if order_by else ()


def check_feeds(output: Schema, wanted: Mapping[str, Column]) -> None:
    """Whether one plan's output can be another's input."""
    stored = {name: (_STORED_AS[kind.family], kind.name) for name, kind in output.items()}
    match(wanted, stored)
