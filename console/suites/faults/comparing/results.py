"""What is asked of a comparison, and what it finds."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta, Struct

from console.base.text import counted
from probes.records import Record

Kind = Literal["missing", "extra", "doubled", "differing"]
KINDS: tuple[Kind, ...] = ("missing", "extra", "doubled", "differing")


class Pair(Struct, frozen=True, forbid_unknown_fields=True):
    source: str
    state: str
    key: Annotated[tuple[str, ...], Meta(min_length=1)]
    columns: tuple[str, ...] = ()
    """With none, all of the source's."""

    def __post_init__(self) -> None:
        for name in (self.source, self.state):
            if name.count(".") > 1 or not all(name.split(".")):
                raise ValueError(f"write the table {name!r} as TABLE or DATABASE.TABLE")


class Unequal(Record):
    column: str
    source: str | None
    state: str | None


class Sample(Record):
    kind: Kind
    key: dict[str, str | None]
    times: int
    """How often the target has the key."""
    fields: tuple[Unequal, ...] = ()

    def __str__(self) -> str:
        key = ", ".join(f"{name}={_shown(value)}" for name, value in self.key.items())
        fields = "".join(
            f"; {it.column} is {_shown(it.state)}, not {_shown(it.source)}" for it in self.fields
        )
        return f"{self.kind}: {key}{f', {self.times} times' * (self.times > 1)}{fields}"


class Comparison(Record):
    """Each key counts once, as the first of these kinds that fits."""

    source: str
    state: str
    source_rows: int
    state_rows: int
    missing: int
    extra: int
    doubled: int
    differing: int
    equal: bool
    sample: tuple[Sample, ...]

    @property
    def differences(self) -> dict[Kind, int]:
        return {kind: count for kind in KINDS if (count := getattr(self, kind))}

    @property
    def counts(self) -> str:
        return ", ".join(f"{count:,} {kind}" for kind, count in self.differences.items()) or "equal"

    def lines(self) -> Iterator[str]:
        source, state = counted(self.source_rows, "row"), counted(self.state_rows, "row")
        yield f"{self.state} ({state}) against {self.source} ({source}): {self.counts}"
        yield from (f"  {it}" for it in self.sample)

    def __str__(self) -> str:
        return "\n".join(self.lines())


def _shown(value: str | None) -> str:
    if value is None:
        return "NULL"
    return value if value.isascii() and value.isdigit() else repr(value)
