"""CSV files. Every value is text here; an unquoted field that is empty or blank is NULL.

Polars pads short rows and misreads stray quotes without a word. So it reads only blocks that are
proved regular, and the `csv` module reads the others and names the line of a fault.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import IO, TextIO

import polars as pl

from console.base.errors import BadInput
from console.base.text import counted
from console.rules.plans.format import Column, Quoting
from console.rules.plans.types import type_of
from console.rules.sources.csv_header import QUOTES, dialect, find_header
from console.rules.sources.matching import locate, plan_names
from console.rules.sources.rows import BATCH_BYTES, Rows, Spool, Wanted, raw_name

MAX_FIELD_CHARACTERS = 16 << 20
_MAX_PROVABLE_COLUMNS = 500  # Past this, the pattern that proves a block regular is too slow.
_ABOVE = "line", "skipped above the header"
_EMPTY = "row", "with only empty fields skipped"
_AGAIN = "line", "skipped for repeating the header"
_LIKE_HEADER = "row", "with the header's text, read as a value"
_UNNAMED = "row", "with a value under no header, which was not read"
_QUOTED = "row", 'with a text field of "", read as empty text and not as NULL'


def read_csv(data: IO[bytes], wanted: Wanted) -> Rows:
    csv.field_size_limit(MAX_FIELD_CHARACTERS)
    try:
        with io.TextIOWrapper(data, wanted.encoding or "utf-8-sig", newline="") as stream:
            return _Reader(stream, wanted).read()
    except UnicodeError as error:
        raise BadInput(
            f"it is not {wanted.encoding or 'UTF-8'} text; name its encoding beside columns, as "
            'in "encoding": "cp1252" or "utf-16" (to draft, --encoding)'
        ) from error


class _Reader:
    def __init__(self, stream: TextIO, wanted: Wanted) -> None:
        self._header = header = find_header(stream, wanted.columns, wanted.quoting)
        header.fields[0] = header.fields[0].removeprefix("\ufeff")
        self._is_spaced = _is_spaced(header.fields, wanted)
        if self._is_spaced:
            header.fields[:] = (name.lstrip(" ") for name in header.fields)
        named = [name for name in header.fields if name.strip()]
        if not wanted.columns:
            columns = {name: Column("text", source=it) for name, it in plan_names(named).items()}
            wanted = replace(wanted, columns=columns)
        self._stream, self._wanted = stream, wanted
        self._delimiter, self._quote = header.delimiter, QUOTES[wanted.quoting]
        self._lines_read = header.lines_above + header.lines
        stored = locate(wanted.columns, header.fields, "in the header ")
        self._positions = [header.fields.index(name) for name in stored.values()]
        self._named_width = max(at for at, name in enumerate(header.fields, 1) if name.strip())
        self._width = len(header.fields)
        self._width_is_open = self._width > self._named_width
        """The header ends in delimiters. The first row shows whether the rows do."""
        self._seen = Counter({_ABOVE: header.lines_above})

    def read(self) -> Rows:
        spool, size = Spool(self._wanted), 0
        # Programs that quote every field write NULL as "", which only text can mean otherwise.
        emptied = [
            pl.when(~pl.col(name).is_in(["", " "])).then(name).alias(name)
            for name, column in zip(spool.schema, self._wanted.columns.values(), strict=True)
            if column.type != "text"
        ]
        while lines := self._stream.readlines(1 if self._width_is_open else BATCH_BYTES):
            self._wanted.check_size(size=(size := size + sum(map(len, lines))))
            batch = self._regular_block(lines)
            if batch is None:
                batch = pl.DataFrame(list(self._records(lines)), spool.schema, orient="row")
            batch = batch.with_columns(emptied)
            self._seen[_QUOTED] += batch.select(pl.any_horizontal(pl.all() == "").sum()).item()
            spool.add(batch)
        notes = (f"{counted(n, noun)} {what}" for (noun, what), n in self._seen.items() if n)
        rows = replace(spool.rows(), notes=tuple(notes), delimiter=self._delimiter)
        if self._delimiter != ",":
            self._check_decimal_marks(rows.frame)
        return rows

    def _check_decimal_marks(self, frame: pl.LazyFrame) -> None:
        """Spreadsheets that do not separate with commas may write a thousand as 1.000."""
        for at, (name, column) in enumerate(self._wanted.columns.items()):
            if column.decimal_mark or column.grouping_mark or not _is_number(column):
                continue
            text = pl.col(raw_name(at)).str.strip_chars()
            grouped = text.str.contains(r"^[+-]?[1-9][0-9]{0,2}(\.[0-9]{3})+$")
            proof_of_point = text.str.contains(r"^[+-]?[0-9]*\.[0-9]+$") & ~grouped
            doubt = frame.select(grouped.any() & ~proof_of_point.any())
            if doubt.collect(engine="streaming").item():
                raise BadInput(
                    f"the column {name!r} has numbers like 1.000, which may mean one or a "
                    'thousand; for one, give it "decimal_mark": ".", and for a thousand, '
                    '"decimal_mark": "," and "grouping_mark": "."'
                )

    def _regular_block(self, lines: list[str]) -> pl.DataFrame | None:
        if self._width_is_open or self._is_spaced:
            return None
        if not 1 < self._named_width <= self._width <= _MAX_PROVABLE_COLUMNS:
            return None
        block, mark = "".join(lines), f"\\x{ord(self._delimiter):02x}"
        q = self._quote or ""
        field = rf"(?: *[^{mark}{q}\r\n ][^{mark}{q}\r\n]*)?"
        if q:  # One with both a line break and a delimiter may have swallowed rows.
            field = rf"(?:{field}|{q}(?:[^{q}\r\n]|{q}{q})*{q}|{q}(?:[^{q}{mark}]|{q}{q})*{q})"
        padding = mark * (self._width - self._named_width)
        record = rf"{field}(?:{mark}{field}){{{self._named_width - 1}}}{padding}\r?\n"
        if not pl.Series([block]).str.contains(rf"\A(?:{record})*\z").item():
            return None
        header = self._delimiter.join(f"f{at}" for at in range(self._width))
        frame = pl.read_csv(
            f"{header}\n{block}".encode(),
            separator=self._delimiter,
            quote_char=self._quote,
            infer_schema=False,
        )
        last = self._named_width - 1
        is_empty = pl.all_horizontal((pl.all().str.len_bytes() == 0).fill_null(True))
        if frame.select((is_empty | (pl.nth(last) == self._header.fields[last])).any()).item():
            return None
        self._lines_read += len(lines)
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

        style = dialect(self._delimiter, self._wanted.quoting)
        reader = csv.reader(feed(), strict=True, skipinitialspace=self._is_spaced, **style)
        end = self._lines_read + len(lines)
        while self._lines_read < end:
            number = self._lines_read + 1
            try:
                fields = next(reader)
            except csv.Error as error:
                raise BadInput(f"line {number}: {self._explained(error, consumed[0])}") from error
            self._lines_read += len(consumed)
            values = _with_nulls(fields or [""], "".join(consumed), self._quote, self._is_spaced)
            if self._is_row(fields, values):
                self._check_shape(fields or [""], consumed, number)
                self._seen[_UNNAMED] += any(values[self._named_width :])
                yield [values[position] for position in self._positions]
            consumed.clear()

    def _is_row(self, fields: list[str], values: list[str | None]) -> bool:
        names = self._header.fields[: self._named_width]
        # A file that was appended brings its byte order mark, which hides its first quote.
        first = fields[0].removeprefix("\ufeff").strip('"') if fields else None
        is_header = [first, *fields[1 : len(names)]] == names
        if len(self._header.fields) == 1:  # Then a blank line is how NULL is written.
            self._seen[_LIKE_HEADER] += is_header
            return True
        self._seen[_AGAIN] += is_header
        self._seen[_EMPTY] += len(fields) > 1 and not any(values)
        return any(values) and not is_header

    def _check_shape(self, fields: list[str], lines: list[str], number: int) -> None:
        if self._width_is_open and self._named_width <= len(fields) <= self._width:
            self._width, self._width_is_open = len(fields), False
        if len(fields) != self._width:
            advice = self._other_quoting(lines[0]) or (
                f"each row needs them all, and a value that holds {self._delimiter!r} needs quotes"
            )
            has = counted(len(fields), "field")
            raise BadInput(f"line {number} has {has}, and the header names {self._width}; {advice}")
        if lines[1:] and self._wanted.quoting is None and all(map(self._is_like_a_row, lines)):
            raise BadInput(
                f"line {number}: a quote there joins {len(lines)} lines that each look like a row; "
                'beside columns, add "quoting": "none" if they are rows, or else "double"'
            )

    def _is_like_a_row(self, line: str) -> bool:
        fields = line.split(self._delimiter)
        columns = zip(self._positions, self._wanted.columns.values(), strict=True)
        numbers = ((fields[at].strip(), column) for at, column in columns if _is_number(column))
        return 1 < len(fields) == self._width and all(
            re.search("[0-9]|^$", it) or it in column.words_for_null(self._wanted.null_words)
            for it, column in numbers
        )

    def _other_quoting(self, line: str) -> str | None:
        others: tuple[Quoting, ...] = ("none", "single")
        for other in others:
            if len(next(csv.reader([line], **dialect(self._delimiter, other)))) == self._width:
                kind = "has no quoting" if other == "none" else "has single quotes"
                return f'if the file {kind}, add "quoting": "{other}" beside columns'
        return None

    def _explained(self, error: csv.Error, line: str) -> str:
        if "field limit" in str(error):
            return f"a field is longer than the limit of {MAX_FIELD_CHARACTERS} characters"
        advice = self._other_quoting(line) or "inside one, write a quote twice"
        return f"a quoted field is not closed properly; {advice}"


def _is_spaced(header: list[str], wanted: Wanted) -> bool:
    """Whether a space follows each delimiter, and the plan does not take it for part of a name."""
    names = (column.source or name for name, column in wanted.columns.items())
    first, *others = (name.startswith(" ") for name in header)
    return bool(others) and all(others) and not first and not any(it[0] == " " for it in names)


def _is_number(column: Column) -> bool:
    return type_of(column).family in ("integer", "decimal", "float64")


def _with_nulls(
    fields: list[str], text: str, quote: str | None, is_spaced: bool
) -> list[str | None]:
    """The `csv` module does not tell a quoted field from a bare one."""
    if not quote or quote not in text:
        return [field if field.strip(" ") else None for field in fields]
    values: list[str | None] = []
    position = 0
    for field in fields:
        while is_spaced and text.startswith(" ", position):
            position += 1
        quoted = text.startswith(quote, position)
        values.append(field if quoted or field.strip(" ") else None)
        position += len(field) + 1 + (field.count(quote) + 2 if quoted else 0)
    return values
