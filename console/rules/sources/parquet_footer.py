"""A Parquet file's footer: what it says of the columns, and a plainer one where Polars needs it."""

import base64
import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal

import zstandard

from console.base.errors import BadInput
from console.base.text import format_bytes
from console.rules.limits import MIB
from console.rules.plans.types import MAX_PRECISION
from console.rules.sources import thrift
from console.rules.sources.thrift import I32, I64, LIST, STRUCT, Struct

MAGIC = b"PAR1"
MAX_FOOTER_BYTES = 64 * MIB
Special = Literal["INT96", "UUID", "JSON", "nested", "INTERVAL", "a decimal past 38 digits"]
UNREADABLE: tuple[Special, ...] = ("nested", "INTERVAL", "a decimal past 38 digits")

# Field numbers and enumerations in parquet.thrift.
_VERSION, _SCHEMA, _ROWS, _ROW_GROUPS, _KEY_VALUES, _WRITER = 1, 2, 3, 4, 5, 6
_TYPE, _LENGTH, _REPETITION, _NAME, _CHILDREN, _CONVERTED = 1, 2, 3, 4, 5, 6
_PRECISION, _LOGICAL = 8, 10
_CHUNKS, _GROUP_BYTES, _GROUP_ROWS, _CHUNK_AT, _CHUNK_FACTS = 1, 2, 3, 2, 3
_CODEC, _CHUNK_BYTES, _STORED_BYTES, _DATA_AT, _DICTIONARY_AT, _STATISTICS = 4, 6, 7, 9, 11, 12
_PAGE_BYTES, _PAGE_STORED, _DATA_PAGE_V1 = 2, 3, 0
_UNCOMPRESSED, _SNAPPY, _READ_AS_STREAMS, _ZSTD = 0, 1, (2, 4), 6
_INT96, _FIXED_BYTES, _REPEATED = 3, 7, 2
_CONVERTED_TO: dict[int, Special] = {19: "JSON", 21: "INTERVAL"}
_LOGICALLY: dict[int, Special] = {12: "JSON", 14: "UUID"}


@dataclass(frozen=True)
class Field:
    name: str
    special: Special | None
    element: Struct
    chunks: range
    """Its places in each row group."""


class Footer:
    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as stream:
            size = stream.seek(0, os.SEEK_END)
            stream.seek(max(0, size - 8))
            length, magic = int.from_bytes(stream.read(4), "little"), stream.read()
            if magic != MAGIC or length + 12 > size:
                raise BadInput("not a Parquet file, or one that was cut short")
            if length > MAX_FOOTER_BYTES:
                raise BadInput(f"its footer is above the limit of {format_bytes(MAX_FOOTER_BYTES)}")
            self._start = stream.seek(size - 8 - length)
            decoder = thrift.Decoder(stream.read(length))
        with _undamaged():
            self._file = decoder.struct()
            self.rows: int = _value(self._file, _ROWS)
            self._groups = _items(self._file, _ROW_GROUPS)
            if sum(_value(group, _GROUP_ROWS) for group in self._groups) != self.rows:
                raise ValueError
            self.fields = list(_fields(_items(self._file, _SCHEMA)))

    def largest_group(self, fields: Collection[Field]) -> int:
        """In bytes of these fields, decompressed."""

        def size(group: Struct) -> int:
            chunks = (_items(group, _CHUNKS)[at] for field in fields for at in field.chunks)
            return sum(_value(_value(it, _CHUNK_FACTS), _CHUNK_BYTES) for it in chunks)

        with _undamaged():
            return max(map(size, self._groups), default=0)

    @property
    def is_plain(self) -> bool:
        """Whether Polars surely takes it. One odd column, even unread, can make Polars panic."""
        names = {field.name for field in self.fields}
        if len(names) < len(self.fields) or any(it.special in UNREADABLE for it in self.fields):
            return False
        with _undamaged():
            pairs = _items(self._file, _KEY_VALUES) if _KEY_VALUES in self._file else []
            arrow = [_value(it, 2) for it in pairs if _value(it, 1) == b"ARROW:schema"]
            return not any(_may_be_odd(base64.b64decode(it)) for it in arrow)

    def write_plain(self, fields: Collection[Field], target: Path) -> None:
        """Copy the file, with a footer that has only these fields and Parquet's own types.

        An INT96 becomes its twelve bytes, since Polars bends what is not in the years 1677 to 2262.
        """
        shutil.copyfile(self._path, target)
        with _undamaged(), self._path.open("rb") as source, target.open("r+b") as stream:
            stream.truncate(stream.seek(self._start))
            groups = []
            for group in self._groups:
                chunks = [self._plain_chunk(group, field, source, stream) for field in fields]
                sizes = {number: group[number] for number in (_GROUP_BYTES, _GROUP_ROWS)}
                groups.append(sizes | {_CHUNKS: (LIST, (STRUCT, chunks))})
            root = _items(self._file, _SCHEMA)[0] | {_CHILDREN: (I32, len(fields))}
            footer = thrift.encoded(
                {
                    _VERSION: self._file[_VERSION],
                    _SCHEMA: (LIST, (STRUCT, [root, *map(_plain_element, fields)])),
                    _ROWS: self._file[_ROWS],
                    _ROW_GROUPS: (LIST, (STRUCT, groups)),
                }
            )
            stream.write(footer + len(footer).to_bytes(4, "little") + MAGIC)

    def _plain_chunk(self, group: Struct, field: Field, source: BinaryIO, copy: BinaryIO) -> Struct:
        chunk = _items(group, _CHUNKS)[field.chunks[0]]
        facts = {at: it for at, it in _value(chunk, _CHUNK_FACTS).items() if at < _STATISTICS}
        facts[_TYPE] = _plain_element(field)[_TYPE]
        is_padded = (_value(self._file, _WRITER) or b"").startswith(b"fastparquet")
        if field.special == "INT96" and is_padded and _DICTIONARY_AT not in facts:
            source.seek(_value(facts, _DATA_AT))
            pages = _evened(source.read(_value(facts, _STORED_BYTES)), _value(facts, _CODEC))
            facts |= {_DATA_AT: (I64, copy.tell()), _STORED_BYTES: (I64, len(pages))}
            copy.write(pages)
        return {_CHUNK_AT: chunk[_CHUNK_AT], _CHUNK_FACTS: (STRUCT, facts)}


@contextmanager
def _undamaged() -> Iterator[None]:
    try:
        yield
    except (*thrift.DAMAGE, AttributeError) as error:
        raise BadInput("its Parquet footer is damaged") from error


def _value(struct: Struct, number: int) -> Any:
    return struct[number][1] if number in struct else None


def _items(struct: Struct, number: int) -> list[Struct]:
    return list(struct[number][1][1])


def _may_be_odd(arrow_schema: bytes) -> bool:
    """Whether it may name an offset as a zone, or a type of some library's own."""
    return bool(re.search(rb"[+-][0-9]{2}:?[0-9]{2}\0|ARROW:extension", arrow_schema))


def _fields(elements: list[Struct]) -> Iterator[Field]:
    """The schema is a tree in depth-first order, with a chunk for each leaf."""
    at, leaves = 1, 0
    while at < len(elements):
        top, first, pending = elements[at], leaves, 1
        while pending > 0:
            children = _value(elements[at], _CHILDREN) or 0
            leaves += not children and _TYPE in elements[at]
            at, pending = at + 1, pending + children - 1
        yield Field(_value(top, _NAME).decode(), _special(top), top, range(first, leaves))


def _special(element: Struct) -> Special | None:
    if (
        _TYPE not in element
        or _value(element, _CHILDREN)
        or _value(element, _REPETITION) == _REPEATED
    ):
        return "nested"
    if (_value(element, _PRECISION) or 0) > MAX_PRECISION:
        return "a decimal past 38 digits"
    if _value(element, _TYPE) == _INT96:
        return "INT96"
    logical = next(iter(_value(element, _LOGICAL) or ()), 0)
    return _LOGICALLY.get(logical) or _CONVERTED_TO.get(_value(element, _CONVERTED))


def _plain_element(field: Field) -> Struct:
    if field.special != "INT96":
        return field.element
    kept = {number: field.element[number] for number in (_REPETITION, _NAME)}
    return kept | {_TYPE: (I32, _FIXED_BYTES), _LENGTH: (I32, 12)}


def _evened(chunk: bytes, codec: int) -> bytes:
    """fastparquet ends a page with 8 spare bytes, and Polars takes only whole values of 12."""
    decoder, pages = thrift.Decoder(chunk), []
    while decoder.tell() < len(chunk):
        header = decoder.struct()
        body, size = decoder.read(_value(header, _PAGE_STORED)), _value(header, _PAGE_BYTES)
        if _value(header, _TYPE) == _DATA_PAGE_V1:
            size += -8 if codec in _READ_AS_STREAMS else 4
            if codec in (_UNCOMPRESSED, _ZSTD):
                body += zstandard.compress(bytes(4)) if codec == _ZSTD else bytes(4)
            elif codec == _SNAPPY:  # Its length, its old content, and a literal of four bytes.
                content = body[len(thrift.varint(size - 4)) :]
                body = thrift.varint(size) + content + bytes([3 << 2, 0, 0, 0, 0])
        sizes = {_PAGE_BYTES: (I32, size), _PAGE_STORED: (I32, len(body))}
        pages += [thrift.encoded(header | sizes), body]
    return b"".join(pages)
