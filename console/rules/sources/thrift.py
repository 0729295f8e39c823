"""Enough of Thrift's compact protocol to read a Parquet footer, and to write it again."""

import io
from typing import Any

Struct = dict[int, tuple[int, Any]]
"""Each field's kind and value, by its number. A list is its items' kind, and the items."""
I32, I64, LIST, STRUCT = 5, 6, 9, 12
_INTEGERS, _BINARY, _SET = (4, I32, I64), 8, 10
_FIXED_BYTES = {1: 1, 2: 1, 3: 1, 7: 8}
DAMAGE = (LookupError, TypeError, ValueError, OverflowError, RecursionError)
"""What reading bad bytes, or looking into what they gave, can raise."""


class Decoder(io.BytesIO):
    def struct(self) -> Struct:
        fields, number = {}, 0
        while header := self.read(1)[0]:
            number = number + (header >> 4) if header >> 4 else self._integer()
            kind = header & 15
            fields[number] = kind, self._value(kind) if kind > 2 else None  # A Boolean is its kind.
        return fields

    def _value(self, kind: int) -> Any:
        if kind in _INTEGERS:
            return self._integer()
        if kind == STRUCT:
            return self.struct()
        if kind in (LIST, _SET):
            header = self.read(1)[0]
            length = header >> 4 if header >> 4 < 15 else self._varint()
            return header & 15, [self._value(header & 15) for _ in range(length)]
        length = self._varint() if kind == _BINARY else _FIXED_BYTES[kind]
        if len(data := self.read(length)) < length:
            raise ValueError
        return data

    def _integer(self) -> int:
        zigzag = self._varint()
        return (zigzag >> 1) ^ -(zigzag & 1)

    def _varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.read(1)[0]
            value |= (byte & 127) << shift
            if byte < 128:
                return value
        raise ValueError


def encoded(value: Any, kind: int = STRUCT) -> bytes:
    if kind in _INTEGERS:
        return varint(value * 2 if value >= 0 else -value * 2 - 1)
    if kind == STRUCT:
        fields = (
            bytes([of]) + encoded(number, I32) + (b"" if it is None else encoded(it, of))
            for number, (of, it) in sorted(value.items())
        )
        return b"".join(fields) + b"\0"
    if kind in (LIST, _SET):
        of, items = value
        listed = b"".join(encoded(it, of) for it in items)
        return bytes([0xF0 | (of or STRUCT)]) + varint(len(items)) + listed
    return (varint(len(value)) if kind == _BINARY else b"") + bytes(value)


def varint(number: int) -> bytes:
    data = bytearray()
    while number > 127:
        data.append(number & 127 | 128)
        number >>= 7
    return bytes([*data, number])
