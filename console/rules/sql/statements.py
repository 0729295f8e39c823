"""A plan as PostgreSQL statements: one that marks every row, and those that read the marks."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from console.rules.plans.compiled import EVERY_ROW, ROW, RULES, CompiledPlan, Stage
from console.rules.plans.conditions import Test
from console.rules.plans.format import Aggregate, Column, Lookup, Mask, Normalize, Reader
from console.rules.plans.formulas import Calculation
from console.rules.plans.row_fates import Keep, RowFates, any_of
from console.rules.plans.tally import MAX_SAMPLE_ROWS
from console.rules.plans.types import Schema, Type
from console.rules.sources.matching import match
from console.rules.sources.postgres_tables import Described, quoted
from console.rules.sql.terms import (
    Arguments,
    Inexact,
    Sql,
    calculated,
    cast,
    condition,
    mask,
    measure,
)

MAX_NAME_BYTES = 63
_MAX_DEPTH = 24  # Planning time grows with the cube of the layers between two stored ones.
_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
# Unicode's White_Space, which is what Polars trims.
_SPACES = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)


@dataclass(frozen=True)
class LookupCheck:
    stage: Stage
    step: Lookup
    statement: str
    """Gives each column's count of unfit values, then the count of rows with a repeated key."""


class Statements(RowFates[Sql]):
    """Making one raises `Inexact` for a plan that SQL cannot match."""

    def __init__(self, compiled: CompiledPlan, tables: Mapping[str, Described], order: str) -> None:
        for name in (*compiled.input, *compiled.output):
            if len(name.encode()) > MAX_NAME_BYTES or name in _SYSTEM_COLUMNS:
                raise Inexact(f"a PostgreSQL table cannot have a column named {name!r}")
        self._compiled, self._tables = compiled, tables
        self.arguments = Arguments()
        self.lookup_checks: list[LookupCheck] = []
        self._beyond_ascii: list[Sql] = []
        main, source = compiled.plan.input, tables[compiled.plan.input.dataset]
        stored = match(main.columns, source.columns).names
        originals = {name: Sql(f"r{at}") for at, name in enumerate(stored)}
        listed = ", ".join(
            f"source.{quoted(stored[name])} AS {it}" for name, it in originals.items()
        )
        self._layers = [
            f"SELECT row_number() OVER (ORDER BY {order}) AS {ROW}, {listed} "
            f"FROM {source.name} AS source"
        ]
        super().__init__(compiled, originals, _casts(originals, stored, source, main))

    @property
    def _last_layer(self) -> str:
        return _layer_name(len(self._layers) - 1)

    def _add_columns(self, expressions: dict[str, Sql]) -> list[Sql]:
        listed = ", ".join(f"{expression} AS {name}" for name, expression in expressions.items())
        self._layers.append(f"SELECT *, {listed} FROM {self._last_layer}")
        return [Sql(name) for name in expressions]

    def _holds(self, test: Test, schema: Schema) -> Sql:
        return Sql(f"({condition(test, self.columns, schema, self.arguments)} IS TRUE)")

    def _repeated(self, keys: list[Sql], keep: Keep, among: Sql | None) -> Sql:
        group = "PARTITION BY " + ", ".join(map(str, [*keys, among] if among else keys))
        if keep == "none":
            return Sql(f"(count(*) OVER ({group}) > 1)")
        direction = "DESC" if keep == "last" else "ASC"
        return Sql(f"(row_number() OVER ({group} ORDER BY {ROW} {direction}) > 1)")

    def _rewritten(self, column: Sql, step: Normalize | Mask) -> Sql:
        if isinstance(step, Mask):
            return mask(column, step)
        for name in step.apply:
            if name == "trim":
                column = Sql(f"btrim({column}, {self.arguments.mark(_SPACES)})")
            elif name == "collapse_spaces":
                spaces = self.arguments.mark(f"[{_SPACES}]+")
                column = Sql(f"regexp_replace({column}, {spaces}, ' ', 'g')")
            elif name == "empty_to_null":
                column = Sql(f"nullif({column}, '')")
            else:  # These depend on the server's Unicode tables, except for ASCII.
                wide = Sql(f"(octet_length({column}) > length({column}))")
                self._beyond_ascii.append(self._compute(wide))
                column = column if name == "nfc" else Sql(f"{name}({column})")
        return column

    def _joined(self, stage: Stage, step: Lookup) -> dict[str, Sql]:
        table = self._tables[step.dataset]
        stored = match(step.columns, table.columns).names
        raw = {name: Sql(quoted(it)) for name, it in stored.items()}
        values = _casts(raw, stored, table, step)
        unfit = (
            f"count({raw[name] if column.nullable else '*'}) - count({values[name]})"
            for name, column in step.columns.items()
        )
        key = ", ".join(str(values[name]) for name in step.their_keys)
        whole = f"FILTER (WHERE num_nulls({key}) = 0)"
        repeats = f"count(*) {whole} - count(DISTINCT ({key})) {whole}"
        check = f"SELECT {', '.join(unfit)}, {repeats} FROM {table.name}"
        self.lookup_checks.append(LookupCheck(stage, step, check))
        names = {name: self._fresh_name() for name in step.columns}
        listed = ", ".join(f"{values[name]} AS {names[name]}" for name in names)
        pairs = zip(step.our_keys, step.their_keys, strict=True)
        equal = " AND ".join(f"{self.columns[ours]} = {names[theirs]}" for ours, theirs in pairs)
        self._layers.append(
            f"SELECT * FROM {self._last_layer} "
            f"LEFT JOIN (SELECT {listed} FROM {table.name} OFFSET 0) AS lookup ON {equal}"
        )
        return {name: Sql(names[name]) for name in names if name not in step.their_keys}

    def _calculated(self, formula: Calculation) -> Sql:
        return calculated(formula, self.columns, self.arguments)

    def _fitted(self, value: Sql, exact: Type, column: Column) -> Sql:
        return cast(value, "derived", "numeric" if exact.is_exact_number else exact.name, column)

    def marked(self) -> str:
        """Every input row with all its marks. It takes `arguments`."""
        layers = []
        for number, layer in enumerate(self._layers):
            stored = "" if (number + 1) % _MAX_DEPTH else "MATERIALIZED"
            # OFFSET 0 keeps the planner from pasting a column's expression into every use of it.
            layers.append(f"{_layer_name(number)} AS {stored} ({layer} OFFSET 0)")
        return f"WITH {', '.join(layers)} SELECT * FROM {self._last_layer}"

    def beyond_ascii(self, marked: str) -> str:
        """Whether `lower`, `upper` or `nfc` met a character on which the back ends may differ."""
        seen = any_of(self._beyond_ascii) if self._beyond_ascii else "false"
        return f"SELECT EXISTS (SELECT FROM {marked} WHERE {seen})"

    def totals(self, marked: str) -> str:
        sizes = (f"count(*) FILTER (WHERE {it or 'true'})" for it in self.counted_sets().values())
        return f"SELECT {', '.join(sizes)} FROM {marked}"

    def sample(self, marked: str) -> str:
        """Like `quarantined`, it takes the list of the rules' names."""
        marks = [rule.broke for rule in self.rules.values()]
        nulls = ", ".join(str(column.is_null()) for column in self.originals.values())
        return (
            f"SELECT {ROW}, {self._broken_rules()}, {nulls} FROM {marked} "
            f"WHERE {any_of(marks) if marks else 'false'} ORDER BY {ROW} LIMIT {MAX_SAMPLE_ROWS}"
        )

    def quarantined(self, marked: str, fatal: Collection[str]) -> str:
        listed = f"{_named(self.originals)}, {ROW}, {self._broken_rules()} AS {RULES}"
        return f"SELECT {listed} FROM {marked} WHERE {self.set_aside(fatal) or 'false'}"

    def _broken_rules(self) -> str:
        names = [
            f"CASE WHEN {rule.broke} THEN ($1::text[])[{number}] END"
            for number, rule in enumerate(self.rules.values(), 1)
        ]
        return f"array_remove(ARRAY[{', '.join(names)}], NULL)" if names else "$1::text[]"

    def output(self, marked: str) -> str:
        """The output's columns, then `_row`, which gives their order."""
        kept = f"FROM {marked} AS marked WHERE {self.alive or 'true'}"
        if not (closing := self._compiled.closing_stages):
            return f"SELECT {_named(self.columns)}, {ROW} {kept}"
        stage, step = closing[0], closing[0].step
        assert isinstance(step, Aggregate)
        if any(stage.before[key].family == "float64" for key in step.by):
            raise Inexact("PostgreSQL may give a group of float zeros either sign")
        columns = {key: self.columns[key] for key in step.by}
        keys = ", ".join(f"marked.{column}" for column in columns.values())
        for name, measured in step.values.items():
            ((function, of),) = measured.items()
            columns[name] = (
                Sql("count(*)")
                if of == EVERY_ROW
                else measure(function, self.columns[of], stage.before[of], stage.after[name])
            )
        for hiding in (later.step for later in closing if isinstance(later.step, Mask)):
            columns[hiding.column] = mask(columns[hiding.column], hiding)
        order, grouping = (f"ORDER BY {keys}", f"GROUP BY {keys}") if keys else ("", "GROUP BY ()")
        return f"SELECT {_named(columns)}, row_number() OVER ({order}) AS {ROW} {kept} {grouping}"


def _layer_name(number: int) -> str:
    return f"labdeck_layer_{number}"


def _casts(
    raw: dict[str, Sql], names: Mapping[str, str], table: Described, reader: Reader
) -> dict[str, Sql]:
    if reader.null_words or any(column.null_words for column in reader.columns.values()):
        raise Inexact("only the worker reads null_words")
    return {
        name: cast(raw[name], name, table.columns[stored][1], reader.columns[name])
        for name, stored in names.items()
    }


def _named(columns: dict[str, Sql]) -> str:
    return ", ".join(f"{column} AS {quoted(name)}" for name, column in columns.items())
