"""Values in the binary protocol: a prepared statement's parameters, and a query's attributes."""

import struct
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from console.suites.faults.relay.statements import Statement
from console.suites.faults.relay.wire import Fields, Unfollowable

_NUMBERS = {1: "b", 2: "h", 3: "i", 4: "f", 5: "d", 8: "q", 9: "i", 13: "h"}
_NULL, _TIME, _DATES = 6, 11, (7, 10, 12)
_UNSIGNED = 0x8000
_HAS_COUNT = 0x8
_KEPT_BYTES = 4096


@dataclass
class Prepared:
    statement: Statement
    count: int
    types: Sequence[int] = ()
    """A client sends them only when they change."""
    streamed: set[int] = field(default_factory=set)
    """Parameters whose values came ahead, in packets of their own."""

    def executed(self, packet: bytes, *, named: bool) -> Iterator[str]:
        """The values, for people to read. They are decoded only if someone does."""
        streamed, self.streamed = self.streamed, set()
        fields = Fields(packet, 10)
        has_count = named and (self.count or Fields(packet, 5).number(1) & _HAS_COUNT)
        count = fields.length() if has_count else self.count
        if not count:
            return iter(())
        nulls, types = _header(fields, count, named=named)
        self.types = types or self.types
        kept = Fields(packet[fields.at : fields.at + _KEPT_BYTES])
        return _as_far_as_kept(_values(kept, nulls, self.types[: self.count], streamed))


def after_attributes(query: bytes) -> int:
    """Where a query's text begins, for a client that may send attributes before it."""
    fields = Fields(query, 1)
    count, _ = fields.length(), fields.length()
    if count:
        for _value in _values(fields, *_header(fields, count, named=True), ()):
            pass
    return fields.at


def _header(fields: Fields, count: int, *, named: bool) -> tuple[bytes, list[int]]:
    nulls, types = fields.take((count + 7) // 8), []
    for _ in range(count if fields.number(1) else 0):
        types.append(fields.number(2))
        if named:
            fields.text()
    return nulls, types


def _as_far_as_kept(values: Iterator[str]) -> Iterator[str]:
    with suppress(Unfollowable):
        yield from values


def _values(
    fields: Fields, nulls: bytes, types: Sequence[int], streamed: Collection[int]
) -> Iterator[str]:
    for at, flagged in enumerate(types):
        kind = flagged & 0xFF
        if at in streamed:
            yield "(streamed)"
        elif Fields(nulls, at // 8).number(1) >> at % 8 & 1 or kind == _NULL:
            yield "NULL"
        elif code := _NUMBERS.get(kind):
            code = "<" + (code.upper() if flagged & _UNSIGNED and code not in "fd" else code)
            yield str(struct.unpack(code, fields.take(struct.calcsize(code)))[0])
        elif kind in _DATES:
            parts = struct.unpack("<H5BI", fields.text().ljust(11, b"\0")[:11])
            yield "'{:04}-{:02}-{:02} {:02}:{:02}:{:02}.{:06}'".format(*parts)
        elif kind == _TIME:
            minus, days, hours, *rest = struct.unpack("<?I3BI", fields.text().ljust(12, b"\0")[:12])
            yield "'{}{}:{:02}:{:02}.{:06}'".format("-" * minus, 24 * days + hours, *rest)
        else:
            yield f"'{fields.text().decode(errors='replace')}'"
