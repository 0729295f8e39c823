"""CSV files in UTF-8. Every value is text here; an unquoted empty field is NULL.

Polars pads short rows and misreads stray quotes without a word. So it reads only blocks that are
proved regular, and the `csv` module reads the others and names the line of a fault.
"""

import csv
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import polars as pl

from console.base.errors import BadInput
from console.base.text import counted
from console.rules.plans.types import type_of
from console.rules.sources.matching import missing_columns
from console.rules.sources.rows import BATCH_BYTES, Rows, Spool, Wanted, raw_name

DELIMITERS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 20
MAX_FIELD_CHARACTERS = 16 << 20
MAX_HEADER_CHARACTERS = 1 << 20
_MAX_HEADER_LINES = 16
_NOT_UTF8 = "it is not UTF-8 text; save it as CSV in UTF-8"
_MAX_PROVABLE_COLUMNS = 500  # Past this, the pattern that proves a block regular is too slow.


def read_csv(path: Path, wanted: Wanted) -> Rows:
    csv.field_size_limit(MAX_FIELD_CHARACTERS)
    try:
        with path.open(encoding="utf-8-sig", newline="") as stream:
            return _Reader(stream, wanted).read()
    except UnicodeDecodeError as error:
        raise BadInput(_NOT_UTF8) from error


class _Reader:
    def __init__(self, stream: TextIO, wanted: Wanted) -> None:
        self._stream, self._wanted = stream, wanted
        self._lines_read = 0
        self._lines_above, self._delimiter, header = self._find_header()
        self._width = len(header)
        self._named_width = max(at for at, name in enumerate(header, 1) if name)
        self._positions = [header.index(name) for name in wanted.columns]
        if twice := next((name for name in wanted.columns if header.count(name) > 1), None):
            raise BadInput(f"the header has the column {twice!r} twice")

    def _find_header(self) -> tuple[int, str, list[str]]:
        """The first record, and the delimiter, that give every column of the plan."""
        names = self._wanted.columns.keys()
        loosely = {name.strip().casefold() for name in names}
        closest: list[str] = []
        closest_score = 0
        for above, delimiter, fields, height in self._possible_headers():
            if names <= set(fields):
                self._lines_read = above + height
                return above, delimiter, fields
            score = len(loosely & {field.strip().casefold() for field in fields})
            if score > closest_score:
                closest, closest_score = fields, score
        raise BadInput(f"in the header {missing_columns(names, closest)}")

    def _possible_headers(self) -> Iterator[tuple[int, str, list[str], int]]:
        """Each leaves the stream just after itself. A name may hold line breaks."""
        for above in range(MAX_LINES_ABOVE_HEADER + 1):
            start = self._stream.tell()
            line = self._stream.readline(MAX_HEADER_CHARACTERS)
            if "\0" in line:
                raise BadInput(_NOT_UTF8)
            if not line and not above:
                raise BadInput("the file is empty; a CSV file starts with a header")
            if len(line) == MAX_HEADER_CHARACTERS:
                raise BadInput(f"line {above + 1} is too long to be a header")
            after = self._stream.tell()
            for delimiter in DELIMITERS:
                self._stream.seek(start)
                lines = iter(partial(self._stream.readline, MAX_HEADER_CHARACTERS), "")
                reader = csv.reader(islice(lines, _MAX_HEADER_LINES), delimiter=delimiter)
                yield above, delimiter, next(reader, []), reader.line_num
            self._stream.seek(after)

    def read(self) -> Rows:
        spool = Spool(self._wanted)
        # Programs that quote every field write NULL as "", which only text can mean otherwise.
        emptied = [
            pl.col(raw_name(at)).replace("", None)
            for at, column in enumerate(self._wanted.columns.values())
            if column.type != "text"
        ]
        while lines := self._stream.readlines(BATCH_BYTES):
            batch = self._regular_block(lines)
            if batch is None:
                batch = pl.DataFrame(list(self._records(lines)), spool.schema, orient="row")
            spool.add(batch.with_columns(emptied))
        rows = spool.rows()
        if self._delimiter == ";":
            self._check_decimal_marks(rows.frame)
        return replace(rows, notes=self._notes(rows.frame))

    def _check_decimal_marks(self, frame: pl.LazyFrame) -> None:
        """Spreadsheets that separate with semicolons write a thousand as 1.000."""
        for at, (name, column) in enumerate(self._wanted.columns.items()):
            kind = type_of(column)
            if column.decimal_mark or not (kind.is_exact_number or kind.family == "float64"):
                continue
            text = pl.col(raw_name(at)).str.strip_chars()
            grouped = text.str.contains(r"^[+-]?[1-9][0-9]{0,2}(\.[0-9]{3})+$")
            proof_of_point = text.str.contains(r"^[+-]?[0-9]*\.[0-9]+$") & ~grouped
            doubt = frame.select(grouped.any() & ~proof_of_point.any())
            if doubt.collect(engine="streaming").item():
                raise BadInput(
                    f"the column {name!r} has numbers like 1.000, which may mean one or a "
                    "thousand; give it a decimal_mark, and save it without thousands marks"
                )

    def _notes(self, frame: pl.LazyFrame) -> tuple[str, ...]:
        counts = frame.select(
            empty=pl.all_horizontal(pl.all().is_null()).sum(),
            quoted=pl.any_horizontal(pl.all() == "").sum(),
        )
        empty, quoted = counts.collect(engine="streaming").row(0)
        notes = (
            (self._lines_above, "line", "skipped above the header"),
            (empty, "row", "with only empty fields, read as NULLs"),
            (quoted, "row", 'with a text field of "", read as empty text and not as NULL'),
        )
        return tuple(f"{counted(count, noun)} {what}" for count, noun, what in notes if count)

    def _regular_block(self, lines: list[str]) -> pl.DataFrame | None:
        if not 1 < self._named_width <= self._width <= _MAX_PROVABLE_COLUMNS:
            return None
        block, mark = "".join(lines), f"\\x{ord(self._delimiter):02x}"
        field = rf'(?:[^{mark}"\r\n]*|"(?:[^"]|"")*")'
        padding = mark * (self._width - self._named_width)
        record = rf"{field}(?:{mark}{field}){{{self._named_width - 1}}}{padding}\r?\n"
        if not pl.Series([block]).str.contains(rf"\A(?:{record})*\z").item():
            return None
        self._lines_read += len(lines)
        header = self._delimiter.join(f"f{at}" for at in range(self._width))
        frame = pl.read_csv(
            f"{header}\n{block}".encode(), separator=self._delimiter, infer_schema=False
        )
        return frame.select(
            pl.nth(position).alias(raw_name(at)) for at, position in enumerate(self._positions)
        )

    def _records(self, lines: list[str]) -> Iterator[list[str | None]]:
        """The records that start in these lines. The last may go on in the stream."""
        consumed: list[str] = []

        def feed() -> Iterator[str]:
            for line in chain(lines, iter(self._stream.readline, "")):
                consumed.append(line)
                yield line

        reader = csv.reader(feed(), delimiter=self._delimiter, strict=True)
        end = self._lines_read + len(lines)
        while self._lines_read < end:
            number = self._lines_read + 1
            try:
                fields = next(reader)
            except csv.Error as error:
                raise BadInput(f"line {number}: {_explained(error)}") from error
            self._lines_read += len(consumed)
            text = "".join(consumed)
            consumed.clear()
            # With one column, a blank line is how NULL is written.
            if self._width == 1 or text.strip() or len(fields) > 1:
                values = self._fitted(_with_nulls(fields or [""], text), number)
                yield [values[position] for position in self._positions]

    def _fitted(self, values: list[str | None], number: int) -> list[str | None]:
        if not any(values) and len(values) < self._named_width:
            return [None] * self._named_width
        if len(values) < self._named_width or any(values[self._named_width :]):
            raise BadInput(
                f"line {number} has {counted(len(values), 'field')}, and the header names "
                f"{self._named_width}; each row needs them all, and a value that holds "
                f"{self._delimiter!r} needs quotes"
            )
        return values


def _with_nulls(fields: list[str], text: str) -> list[str | None]:
    """The `csv` module does not tell an empty field from a quoted one."""
    if '""' not in text:
        return [field or None for field in fields]
    values: list[str | None] = []
    position = 0
    for field in fields:
        quoted = text.startswith('"', position)
        values.append(field if field or quoted else None)
        position += len(field) + 1 + (field.count('"') + 2 if quoted else 0)
    return values


def _explained(error: csv.Error) -> str:
    if "field limit" in str(error):
        return f"a field is longer than the limit of {MAX_FIELD_CHARACTERS} characters"
    return 'a quoted field is not closed properly; inside one, write a quote as ""'
