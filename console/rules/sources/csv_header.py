"""Finding a CSV file's header and delimiter, by the plan's columns or else by the rows' shape."""

import csv
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, TextIO

from console.base.errors import BadInput
from console.rules.plans.format import Column, Quoting
from console.rules.sources.matching import locate, loosely

DELIMITERS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 20
MAX_HEADER_CHARACTERS = 1 << 20
QUOTES: dict[Quoting | None, str | None] = {None: '"', "double": '"', "single": "'", "none": None}
_MAX_HEADER_LINES = 16
_SHAPE_RECORDS = 60


@dataclass(frozen=True)
class Header:
    fields: list[str]
    delimiter: str
    lines_above: int
    lines: int
    """Its own, since a name may hold line breaks."""


def dialect(delimiter: str, quoting: Quoting | None) -> dict[str, Any]:
    quote = QUOTES[quoting]
    style = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    return {"delimiter": delimiter, "quotechar": quote, "quoting": style}


def find_header(stream: TextIO, columns: Mapping[str, Column], quoting: Quoting | None) -> Header:
    """Leaves the stream just after it."""
    if not columns:
        return _by_shape(stream, quoting)
    names = {column.source or name for name, column in columns.items()}
    alike = set(map(loosely, names))
    closest: list[str] = []
    closest_score = 0
    # One word that is only like the plan's one column may be a title.
    for may_be_alone in (False, True):
        for header in _possible_headers(stream, quoting):
            score = len(alike & set(map(loosely, header.fields)))
            is_sure = may_be_alone or header.fields[1:] or names <= set(header.fields)
            if score == len(alike) and is_sure:
                return header
            if score > closest_score or (not closest and header.fields[1:]):
                closest, closest_score = header.fields, score
    if not closest_score and names & {field.strip("'") for field in closest}:
        raise BadInput('its header is in single quotes; add "quoting": "single" beside columns')
    locate(columns, closest, "in the header ")
    raise AssertionError("a header with every column was passed over")


def _by_shape(stream: TextIO, quoting: Quoting | None) -> Header:
    """The first full line that is as wide as most rows are, under the steadiest delimiter."""
    shapes = {}
    for delimiter in DELIMITERS:
        stream.seek(0)
        records = csv.reader(_lines(stream, _SHAPE_RECORDS), **dialect(delimiter, quoting))
        widths = Counter(len(fields) for fields in records if any(fields))
        if wide := [(count, width) for width, count in widths.items() if width > 1]:
            shapes[delimiter] = max(wide)
    ranked = sorted(shapes, key=shapes.__getitem__, reverse=True)
    for delimiter, width in (*((it, shapes[it][1]) for it in ranked), (",", 1)):
        for header in _possible_headers(stream, quoting):
            named = sum(bool(field.strip()) for field in header.fields)
            is_full = named > 1 and 2 * named >= width if width > 2 else named > 0
            if header.delimiter == delimiter and len(header.fields) == width and is_full:
                return header
    raise BadInput(f"none of its first {MAX_LINES_ABOVE_HEADER + 1} lines can be a header")


def _possible_headers(stream: TextIO, quoting: Quoting | None) -> Iterator[Header]:
    stream.seek(0)
    for above in range(MAX_LINES_ABOVE_HEADER + 1):
        start = stream.tell()
        line = stream.readline(MAX_HEADER_CHARACTERS)
        if "\0" in line:
            raise UnicodeError
        if not line and not above:
            raise BadInput("the file is empty; a CSV file starts with a header")
        if len(line) == MAX_HEADER_CHARACTERS:
            raise BadInput(f"line {above + 1} is too long to be a header")
        after = stream.tell()
        for delimiter in DELIMITERS:
            stream.seek(start)
            reader = csv.reader(_lines(stream, _MAX_HEADER_LINES), **dialect(delimiter, quoting))
            yield Header(next(reader, []), delimiter, above, reader.line_num)
        stream.seek(after)


def _lines(stream: TextIO, count: int) -> Iterator[str]:
    return islice(iter(partial(stream.readline, MAX_HEADER_CHARACTERS), ""), count)
