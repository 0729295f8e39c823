"""A first plan for a dataset, from one look at all its rows, and an example with made-up values."""

import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import msgspec
import polars as pl
from msgspec.structs import replace

from console.base.text import counted
from console.rules.engine.order import EXAMPLES_NAME, PLAN_NAME, DraftOrder, Outcome
from console.rules.engine.values.casts import grouping_pattern
from console.rules.engine.values.spellings import (
    FORMATS,
    MARKS,
    MAX_STRAY_WORDS,
    NULL_WORDS,
    Options,
    fitting,
    spelled,
    stray_words,
)
from console.rules.plans.compiled import compile_plan
from console.rules.plans.format import MAX_COLUMNS, Column, Input, Plan
from console.rules.plans.types import MAX_PRECISION, type_of
from console.rules.sources.opening import open_dataset
from console.rules.sources.rows import Rows, Wanted

BATCH_CELLS = 1_000_000
MAX_EXACT_SCALE = 9
"""More decimal places than this were printed from a float."""
_ROOMY_PRECISION = 18  # Later rows may be larger, and two such numbers can still be multiplied.
_WHOLE = r"^[+-]?(0|[1-9][0-9]*)$"  # With a leading zero it is a code, and stays text.
_FLOAT = r"(?i)^[+-]?((0|[1-9][0-9]*|)(\.[0-9]*)?(e[+-]?[0-9]+)?|inf|infinity)$"
_MADE_UP = datetime(2001, 2, 1)


def draft(order: DraftOrder) -> Outcome:
    folder = Path(order.folder)
    wanted = Wanted({}, order.limits, folder / "input", False, (), order.quoting, order.encoding)
    rows = open_dataset(order.name, order.dataset, wanted)
    surveys = {name: _survey(name, rows) for name in list(rows.columns)[:MAX_COLUMNS]}
    size = max(100, BATCH_CELLS // len(rows.columns))
    for batch in rows.frame.collect_batches(chunk_size=size, lazy=True, engine="streaming"):
        for survey, values in zip(surveys.values(), batch, strict=False):
            survey.add(values)
    columns = {name: survey.column() for name, survey in surveys.items()}
    needed = {
        word for name, it in surveys.items() if columns[name].type != "text" for word in it.words
    }
    words = tuple(word for word in NULL_WORDS if word in needed)
    notes = [
        *rows.notes,
        *(f"{name}: {it}" for name in surveys if (it := surveys[name].note(words))),
    ]
    if left_out := len(rows.columns) - len(surveys):
        notes.append(f"{counted(left_out, 'column')} left out, as a plan has at most {MAX_COLUMNS}")
    if not rows.count:
        notes.append("it has no rows, so no value has shown its column's type")
    main = Input(order.name, columns, 0, words, order.quoting, order.encoding)
    plan = compile_plan(Plan(1, order.name, main, ())).plan
    (folder / PLAN_NAME).write_text(_laid_out(msgspec.to_builtins(plan)) + "\n", "utf-8")
    (folder / EXAMPLES_NAME).write_text(_laid_out(_examples(main)) + "\n", "utf-8")
    return Outcome(None, tuple(notes), rows=rows.count)


def _survey(name: str, rows: Rows) -> "_Survey":
    column = rows.columns[name]
    column = replace(column, source=None if column.source == name else column.source)
    return _Written(column, rows.delimiter) if rows.delimiter else _Stored(column)


@dataclass
class _Digits:
    """The most digits that numbers with these marks have had."""

    marks: Options
    whole: int = 1
    scale: int = 0

    def takes(self, texts: pl.Series) -> bool:
        point, gap = self.marks.get("decimal_mark", "."), self.marks.get("grouping_mark")
        grouped = f"|[1-9][0-9]{{0,2}}({grouping_pattern(gap)}[0-9]{{3}})+" if gap else ""
        if not texts.str.contains(rf"^[+-]?(0|[1-9][0-9]*{grouped})([{point}][0-9]+)?$").all():
            return False
        parts = texts.str.split_exact(point, 1).struct.unnest()
        whole, scale = parts.select(pl.all().str.count_matches("[0-9]").max()).row(0)
        self.whole, self.scale = max(self.whole, whole or 0), max(self.scale, scale or 0)
        return True

    @property
    def decimal(self) -> str | None:
        digits = self.whole + self.scale
        precision = _ROOMY_PRECISION if digits <= _ROOMY_PRECISION else MAX_PRECISION
        return f"decimal({precision},{self.scale})" if digits <= MAX_PRECISION else None


class _Survey:
    """What is known of one column. It does not grow with the rows."""

    def __init__(self, column: Column) -> None:
        self._column = column
        self.words: set[str] = set()

    def add(self, values: pl.Series) -> None:
        values = values.drop_nulls()
        if values.dtype == pl.String:
            values = values.unique()
            values = values.filter(~values.is_in(["", " "])).str.strip_chars()
            is_word = values.is_in(NULL_WORDS)
            self.words |= set(values.filter(is_word))
            values = values.filter(~is_word)
        if len(values):
            self._look_at(values)

    def _look_at(self, values: pl.Series) -> None:
        raise NotImplementedError

    def column(self) -> Column:
        return self._column

    def note(self, null_words: tuple[str, ...]) -> str | None:
        if self.column().type != "text" or not self.words:
            return None
        if nulled := [it for it in null_words if it in self.words]:
            return f'{", ".join(nulled)} is NULL in this text too; if not, give it "null_words": []'
        options = spelled({"null_words": [*null_words, *sorted(self.words)]})
        return f"{', '.join(sorted(self.words))} stays text; if it means no value, add {options}"


class _Stored(_Survey):
    """A column of a table or of Parquet keeps its type. Only a number's size is open."""

    def __init__(self, column: Column) -> None:
        super().__init__(column)
        self._digits, self._has_unfit = _Digits({}), False

    def _look_at(self, values: pl.Series) -> None:
        kind = type_of(self._column)
        if kind.family == "decimal":
            texts = values.cast(pl.String)
            plain = texts.filter(texts.str.contains("[0-9]$"))
            self._has_unfit |= not self._digits.takes(plain) or len(plain) < len(texts)
        elif kind.family != "text" and fitting(values, self._column, typed=True) < len(values):
            if kind.name == "int64":
                self._column = replace(self._column, type="decimal(38,0)")
                self._digits.whole = MAX_PRECISION
            else:
                self._has_unfit = True

    def column(self) -> Column:
        if type_of(self._column).family != "decimal":
            return self._column
        return replace(self._column, type=self._digits.decimal or "text")

    def note(self, null_words: tuple[str, ...]) -> str | None:
        if self._has_unfit:
            return f"some values are beyond {self.column().type}, and will be quarantined"
        return super().note(null_words)


class _Written(_Survey):
    """A column of a CSV file: the readings under which every value so far has fitted."""

    def __init__(self, column: Column, delimiter: str) -> None:
        super().__init__(column)
        self._delimiter, self._has_values, self._has_marks = delimiter, False, False
        self._rows_seen = 0
        self._strays: dict[str, int] = {}
        """Words that may be the file's own for NULL, each with the first row that has it."""
        self._numbers = [_Digits(marks) for marks in MARKS]
        self._others = [
            *(Column(kind) for kind in ("int64", "float64", "bool", "date", "timestamp")),
            Column("timestamptz"),
            *(Column(kind, format=it) for kind, formats in FORMATS.items() for it in formats),
        ]

    def add(self, values: pl.Series) -> None:
        super().add(values)
        for word in (word for word, row in self._strays.items() if not row):
            self._strays[word] = (
                self._rows_seen + 1 + (values.str.strip_chars() == word).arg_true()[0]
            )
        self._rows_seen += len(values)

    def _look_at(self, values: pl.Series) -> None:
        if not (self._numbers or self._others):
            return
        if len(strays := stray_words(values)):
            self._strays = (
                dict.fromkeys(strays.unique().head(MAX_STRAY_WORDS + 1), 0) | self._strays
            )
            if len(self._strays) > MAX_STRAY_WORDS:
                self._numbers, self._others = [], []
                return
            if not len(values := values.filter(~values.is_in(strays.implode()))):
                return
        is_whole = values.str.contains(_WHOLE)
        marked = values.filter(~is_whole)
        self._has_values, self._has_marks = True, self._has_marks or len(marked) > 0
        longest = values.filter(is_whole).to_frame("it")
        longest = longest.top_k(1, by=pl.col("it").str.strip_chars("+-").str.len_bytes())
        telling = marked.append(longest.to_series())  # A whole number suits any marks.
        self._numbers = [it for it in self._numbers if it.takes(telling)]
        if self._numbers:
            self._others = [it for it in self._others if it.type in ("int64", "float64")]
        few = values.head(20)
        self._others = [it for it in self._others if _reads(it, few) and _reads(it, values)]

    def _readings(self) -> list[Column]:
        """The best one, or several between which the values do not decide."""
        others = self._others if self._has_values else []
        plain = {it.type for it in others if not it.format}
        if "int64" in plain:
            return [Column("int64")]
        by_point: dict[str | None, Column] = {}
        for digits in self._numbers if self._has_values else ():
            is_float = digits.scale > MAX_EXACT_SCALE and "float64" in plain and not digits.marks
            is_whole = not digits.scale and digits.whole <= _ROOMY_PRECISION
            if kind := "float64" if is_float else "int64" if is_whole else digits.decimal:
                by_point.setdefault(digits.marks.get("decimal_mark"), Column(kind, **digits.marks))
        point, comma = by_point.get(None), by_point.get(",")
        if point and comma:
            is_plain = self._delimiter == "," and not point.grouping_mark
            if is_plain or not self._has_marks or point.grouping_mark == comma.grouping_mark:
                return [point]
        if by_point:
            return list(by_point.values())
        formats = [it for it in others if it.format]
        return others[:1] if plain else formats

    def column(self) -> Column:
        readings = [] if self._strays else self._readings()
        return (
            replace(readings[0], source=self._column.source) if len(readings) == 1 else self._column
        )

    def note(self, null_words: tuple[str, ...]) -> str | None:
        own = None if self.words <= set(null_words) else tuple(sorted(self.words))
        readings = [replace(it, null_words=own) for it in self._readings()[:2]]
        choices = " or ".join(json.dumps(msgspec.to_builtins(it)) for it in readings)
        if readings and self._strays:
            rows = " and ".join(f"row {it}" for it in sorted(self._strays.values()))
            return (
                f"left as text, for the word in {rows}; if that means no value, "
                f'list it in "null_words", and the rest reads as {choices}'
            )
        if len(readings) > 1:
            return f"left as text, since it reads as {choices}; choose one"
        return super().note(null_words)


def _reads(column: Column, texts: pl.Series) -> bool:
    """Stricter than a cast, which takes 007 for 7, and F for false."""
    shapes = {
        "int64": _WHOLE,
        "float64": _FLOAT,
        "bool": "(?i)^(true|false|yes|no)$",
        "date": "^[^:]{4,}[0-9]{2}$|^[0-9/-]{8,}$",
    }
    shape = shapes.get(column.type, "[0-9][-/. ].*[0-9]" + ":" * bool(column.format))
    return texts.str.contains(shape).all() and fitting(texts, column) == len(texts)


def _examples(main: Input) -> dict[str, object]:
    given, expected = {}, {}
    for name, column in main.columns.items():
        family = type_of(column).family
        expected[name] = value = {
            "text": "example",
            "bool": True,
            "date": f"{_MADE_UP:%Y-%m-%d}",
            "timestamp": f"{_MADE_UP}",
            "timestamptz": f"{_MADE_UP}Z",
        }.get(family, 1)
        if column.format:
            value = _MADE_UP.strftime(column.format.replace("%.f", ""))
        given[column.source or name] = value
    case = {
        "name": "a made-up row is kept",
        "data": {main.dataset: [given]},
        "expect": {"output": [expected]},
    }
    return {"version": 1, "cases": [case]}


def _laid_out(value: object, indent: str = "") -> str:
    """JSON with one line for each column, as a person would keep it."""
    flat, inner = json.dumps(value, ensure_ascii=False), indent + "  "
    if isinstance(value, dict) and len(flat) > 72 and not isinstance(value.get("type"), str):
        lines = [f"{_laid_out(key)}: {_laid_out(it, inner)}" for key, it in value.items()]
    elif isinstance(value, list) and len(flat) > 72:
        lines = [_laid_out(it, inner) for it in value]
    else:
        return flat
    return f"{flat[0]}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{flat[-1]}"
