"""Column types, and the values that each can hold."""

import re
from decimal import Context, Decimal
from functools import cache
from typing import Literal, cast
from zoneinfo import available_timezones

from console.base.errors import BadInput
from console.rules.plans.format import Column
from probes.records import Record

Family = Literal[
    "integer", "decimal", "float64", "bool", "text", "date", "timestamp", "timestamptz"
]

MAX_PRECISION = 38
# Python's default context would round at 28 digits.
WIDE = Context(prec=2 * MAX_PRECISION + 4)
NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?"
_PLAIN = ("float64", "bool", "text", "date", "timestamp", "timestamptz")
_INTEGER = re.compile(r"(u?)int(8|16|32|64)")
_DECIMAL = re.compile(r"decimal\( *([0-9]{1,3}) *, *([0-9]{1,3}) *\)")
_DATE_FORMAT = re.compile(r"(?:[^%]|%[YymdbBaAHIMSpz]|%\.f)+")
EPOCH_DIGITS = {"epoch_seconds": 6, "epoch_millis": 3, "epoch_micros": 0}
"""The formats that count from 1970 in UTC, each with its decimal places down to a microsecond."""


class Type(Record):
    name: str
    family: Family
    precision: int = 0
    """The most digits that an integer or a decimal has."""
    scale: int = 0
    zone: str | None = None

    @property
    def is_exact_number(self) -> bool:
        return self.family in ("integer", "decimal")

    @property
    def unit(self) -> Decimal:
        """The distance between neighbouring values of an integer or a decimal."""
        return Decimal(1).scaleb(-self.scale)

    @property
    def bounds(self) -> tuple[Decimal, Decimal]:
        """The least and the greatest value of an integer or a decimal."""
        if sized := _INTEGER.fullmatch(self.name):
            span = 2 ** int(sized[2])
            least = 0 if sized[1] else -span // 2
            return Decimal(least), Decimal(least + span - 1)
        greatest = Decimal(10**self.precision - 1).scaleb(-self.scale, WIDE)
        return greatest.copy_negate(), greatest


Schema = dict[str, Type]


def type_named(name: str, zone: str | None = None) -> Type:
    if name in _PLAIN:
        return Type(name, cast(Family, name), zone=zone)
    if sized := _INTEGER.fullmatch(name):
        return Type(name, "integer", len(str(2 ** (int(sized[2]) - (not sized[1])))))
    if decimal := _DECIMAL.fullmatch(name):
        precision, scale = int(decimal[1]), int(decimal[2])
        if not 1 <= precision <= MAX_PRECISION or scale > precision:
            raise BadInput(f"{name}: precision is 1 to {MAX_PRECISION}, and scale at most that")
        return Type(f"decimal({precision},{scale})", "decimal", precision, scale)
    raise BadInput(
        f"{name!r} is not a type; use int8 to int64, uint8 to uint64, decimal(p,s), "
        + ", ".join(_PLAIN)
    )


def type_of(column: Column) -> Type:
    """A declared column's type, once its options are known to suit it."""
    kind = type_named(column.type, column.zone)
    options = (
        ("zone", column.zone is not None, ("timestamptz",)),
        ("round", column.round is not None, ("integer", "decimal")),
        ("format", column.format is not None, ("date", "timestamp", "timestamptz")),
        ("decimal_mark", column.decimal_mark is not None, ("integer", "decimal", "float64")),
        ("grouping_mark", column.grouping_mark is not None, ("integer", "decimal", "float64")),
    )
    for option, given, families in options:
        if given and kind.family not in families:
            raise BadInput(f"{option} is for {', '.join(families)} columns, not {kind.name}")
    if column.zone is not None and column.zone not in _zones():
        raise BadInput(f"{column.zone!r} is not a time zone; name one like Europe/Paris")
    if column.format is not None:
        _check_format(column.format, kind)
    if column.grouping_mark == (column.decimal_mark or "."):
        raise BadInput("grouping_mark is the same as decimal_mark, which is '.' unless given")
    return kind


@cache
def _zones() -> set[str]:
    return available_timezones() - {"localtime", "Factory"}  # Polars knows neither.


def _check_format(spelling: str, kind: Type) -> None:
    if spelling in EPOCH_DIGITS:
        return
    used = set(re.findall(r"%(\w)", spelling))
    clock = used & set("HIMSp")
    has_month = len(used & set("Yy")) == 1 and used & set("mbB")
    whole_clock = clock - set("MS") in ({"H"}, {"I", "p"}) and ("M" in clock or "S" not in clock)
    sound_clock = whole_clock and "d" in used if clock else "z" not in used
    if not (_DATE_FORMAT.fullmatch(spelling) and has_month and sound_clock):
        raise BadInput(
            f"the format {spelling!r} needs %Y or %y and one of %m %b %B, and may add %d, then %H "
            f"or %I with %p, then %M, %S, %.f and %z; or it is one of {', '.join(EPOCH_DIGITS)}"
        )
    if "z" in used and kind.family != "timestamptz":
        raise BadInput(f"%z is for timestamptz columns, not {kind.name}")
