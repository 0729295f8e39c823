"""Random plans with rows to match, drawn from few values so that keys and bounds collide."""

import math
import random
from datetime import UTC, date, datetime
from decimal import Decimal

NUMBERS = [
    "0",
    "1",
    "2",
    "3",
    "-1",
    "127",
    "128",
    "-129",
    "255",
    "2.665",
    "-2.665",
    "2.675",
    "0.5",
    "1.50",
    "99.995",
    "1e2",
    "-0.001",
]
HUGE = ["9007199254740993", "9223372036854775807", "18446744073709551615", "0.123456789012345678"]
ASCII = ["", " ", "a", "A", " a\t", "b", "a  b", "a\n", "it's", '"q",', "%s\\", "12345", "x@y.z"]
UNICODE = ["É", "e\u0301", "ß", "ΟΔΟΣ", "\xa0a\u3000", "中文字", "٣", "😀"]
PATTERNS = ["a", "^a$", r"^\w+$", r"\d{2,}", r"^[^@]+@[a-z.]+$", r"\s", "^.$", "(a|b)+", r"['\\%]"]
MOMENTS = ["2024-01-01 00:00:00", "2024-06-30 23:59:59.999999", "1969-12-31 12:00:00.500000"]
CLOCK_CHANGES = ["2024-03-31 02:30:00", "2024-10-27 02:30:00"]
OFFSETS = ["2024-01-01T00:00:00+01:00", "2023-12-31 23:00:00Z", "2024-10-27 02:30:00-03:30"]
TYPES = [
    *("int8", "uint8", "int64", "int64", "uint64", "decimal(4,2)", "decimal(30,18)"),
    *("float64", "bool", "text", "text", "text", "date", "timestamp", "timestamptz"),
]
NARROW = ("int8", "uint8", "decimal(4,2)")
NAMES = ["id", "Id", "a b", "^x.*$", 'q"uote', "名", "c0", "r1", "select"]
COMPARISONS = ["eq", "ne", "gt", "ge", "lt", "le"]


def family(column):
    kind = column["type"]
    return "exact" if "int" in kind or kind.startswith("decimal") else kind


class Case:
    """With `as_text` every stored value is text, as in a CSV file, and some are nonsense."""

    def __init__(self, seed, *, as_text):
        self.random, self.as_text = random.Random(seed), as_text
        self.pick = self.random.choice
        self.texts = ASCII + (UNICODE if self.chance(0.3) else [])
        columns = {name: self.column() for name in self.random.sample(NAMES, self.pick([1, 3, 5]))}
        self.columns = dict(columns)
        self.data = {"main": self.rows(columns, self.pick([0, 1, 30, 30, 30, 150]))}
        self.declared = {"main": columns}
        self.never_null = {name for name, it in columns.items() if not it["nullable"]}
        makers = [self.normalize, self.filter, self.lookup, self.deduplicate, self.mask]
        makers += [self.check] * 4 + [self.derive] * 3 + [self.rename, self.drop]
        steps = [self.pick(makers)(number) for number in range(self.random.randint(0, 8))]
        if self.chance(0.3):
            steps.append(self.aggregate())
            steps.append(self.mask(0) if self.columns and self.chance(0.3) else None)
        self.plan = {
            "version": 1,
            "name": "random",
            "input": {"dataset": "main", "columns": columns},
            "steps": [step for step in steps if step],
            "require": self.pick(
                [*[{"max_unfit_percent": 100}] * 6, {}, {"max_quarantined_percent": 40}]
            ),
        }

    def chance(self, share):
        return self.random.random() < share

    def column(self):
        column = {"type": self.pick(TYPES), "nullable": self.chance(0.85)}
        if family(column) == "exact" and self.chance(0.5):
            column["round"] = self.pick(["half_away_from_zero"] * 3 + ["toward_zero", "half_even"])
        return column | (
            {"zone": self.pick(["Europe/Paris", "UTC"])} if column["type"] == "timestamptz" else {}
        )

    def rows(self, columns, count):
        return [{name: self.stored(it) for name, it in columns.items()} for _ in range(count)]

    def stored(self, column):
        if self.chance(0.12):
            return None
        kind = family(column)
        if self.as_text and self.chance(0.04):
            return "nonsense"
        if self.as_text and kind in ("timestamp", "timestamptz"):
            return self.pick(MOMENTS * 2 + CLOCK_CHANGES + OFFSETS)
        value = self.constant(column)
        if kind == "float64" and self.chance(0.2):
            value = self.pick([math.nan, math.inf, -0.0])
        if self.as_text:
            return str(value)
        if kind in ("timestamp", "timestamptz"):
            moment = datetime.fromisoformat(value)
            return moment if kind == "timestamp" else moment.replace(tzinfo=UTC)
        return {"exact": Decimal, "date": date.fromisoformat}.get(kind, lambda it: it)(value)

    def constant(self, column):
        return self.pick(
            {
                "exact": NUMBERS[:4] * 8 + NUMBERS + HUGE,
                "float64": [0.0, 0.1, 1.0, 2.0, -2.5, 1e300, 2.0**53, 5e-324],
                "bool": [True, False],
                "text": self.texts,
                "date": ["2024-02-29", "0001-01-01", "9999-12-31", "1970-01-01"],
                "timestamp": MOMENTS,
                "timestamptz": MOMENTS + OFFSETS,
            }[family(column)]
        )

    def named(self, *families):
        return [name for name, it in self.columns.items() if not families or family(it) in families]

    def keys(self):
        names = list(self.columns)
        return self.random.sample(names, min(len(names), self.pick([1, 1, 2])))

    def condition(self, depth=0):
        name = self.pick(self.named())
        column, ref = self.columns[name], {"column": name}
        form = self.pick(["compare"] * 4 + ["in", "between", "null", "text", "pair", "not", "join"])
        if form == "join" and depth < 2:
            return {self.pick(["and", "or"]): [self.condition(depth + 1) for _ in range(3)]}
        if form == "not":
            return {"not": self.condition(depth + 1)}
        if form == "text" and family(column) == "text":
            return {"matches": [ref, self.pick(PATTERNS)]}
        if form == "pair":
            others = self.named(family(column))
            if family(column) == "exact":
                others += self.named("float64")
            return {self.pick(COMPARISONS): [ref, {"column": self.pick(others)}]}
        constants = [self.constant(column) for _ in range(3)]
        return {
            "in": {"in": [ref, constants]},
            "between": {"between": [ref, *constants[:2]]},
            "null": {"is_null": ref},
        }.get(form, {self.pick(COMPARISONS): self.random.sample([ref, constants[0]], 2)})

    def lenient(self):
        """A condition that lets more rows through, so that later steps get some."""
        return (
            {"or": [self.condition(), self.condition()]} if self.chance(0.5) else self.condition()
        )

    def normalize(self, _):
        normalizers = ["trim", "lower", "upper", "collapse_spaces", "nfc", "empty_to_null"]
        if names := self.named("text"):
            name = self.pick(names)
            if name in self.never_null:
                normalizers.remove("empty_to_null")
            return {"op": "normalize", "column": name, "apply": self.random.sample(normalizers, 2)}
        return None

    def filter(self, _):
        return {"op": "filter", "where": self.lenient()}

    def check(self, number):
        return {
            "op": "assert",
            "name": f"rule-{number}",
            "check": {"unique": self.keys()} if self.chance(0.2) else self.lenient(),
            "on_fail": self.pick(["quarantine"] * 6 + ["reject"] * 4 + ["warn", "warn", "fail"]),
        }

    def deduplicate(self, _):
        return {"op": "deduplicate", "keys": self.keys(), "keep": self.pick(["first", "last"])}

    def mask(self, _):
        name = self.pick(self.named())
        step = {"op": "mask", "column": name, "policy": "redact"}
        if "int" in self.columns[name]["type"] or self.columns[name]["type"] == "text":
            step |= self.pick([{}, {"policy": "hash"}, *[{"policy": "keep_last", "keep": 2}] * 3])
        self.columns[name] = {"type": "text"}
        return step

    def lookup(self, number):
        if not (keys := self.keys()):
            return None
        added = {f"added {number}": {"type": "text"}}
        columns = {key: self.columns[key] | {"nullable": True} for key in keys} | added
        for column in columns.values():
            if "int" in column["type"]:
                column["type"] = self.pick([column["type"], "int64"])
        dataset = f"lookup-{number}"
        if self.chance(0.4):
            keys = {key: f"their {key}" for key in keys}
            columns = {keys.get(name, name): it for name, it in columns.items()}
        self.declared[dataset], self.data[dataset] = columns, self.rows(columns, 3)
        self.columns[f"added {number}"] = {"type": "text"}
        return {"op": "lookup", "dataset": dataset, "on": keys, "columns": columns}

    def rename(self, number):
        old = self.keys()
        names = dict(zip(old, old[::-1] if old[1:] else [f"renamed {number}"], strict=True))
        self.columns = {names.get(name, name): it for name, it in self.columns.items()}
        self.never_null = {names.get(name, name) for name in self.never_null}
        return {"op": "rename", "columns": names}

    def drop(self, _):
        if len(self.columns) < 2:
            return None
        del self.columns[name := self.pick(self.named())]
        self.never_null.discard(name)
        return {"op": "drop", "columns": [name]}

    def derive(self, number):
        name = self.pick(self.named())
        column, ref = self.columns[name], {"column": name}
        step = {"op": "derive", "column": self.pick([name, *[f"derived {number}"] * 2])}
        kind = family(column)
        if kind == "exact" and self.chance(0.8):
            narrow = [it for it in self.named("exact") if self.columns[it]["type"] in NARROW]
            others = [{"column": it} for it in narrow] + [2, -1, 0.5, "1.25", 100]
            function = self.pick(["add", "subtract", "multiply"])
            step["value"] = {function: self.random.sample([ref, self.pick(others)], 2)}
            if self.chance(0.6):
                step["type"] = self.pick(["int8", "uint64", "decimal(4,2)"])
                step |= self.pick([{}, {"round": "half_away_from_zero"}, {"round": "toward_zero"}])
            result = {"type": step.get("type", "decimal(38,0)")}
        elif kind in ("text", "timestamp", "timestamptz") and self.chance(0.7):
            step["value"] = {"length" if kind == "text" else "date": ref}
            result = {"type": "int64" if kind == "text" else "date"}
        else:
            step["value"] = {"default": [ref, 1 if kind == "exact" else self.constant(column)]}
            result = {key: it for key, it in column.items() if key in ("type", "zone")}
        if "type" not in step and result["type"] == "decimal(38,0)":
            # Its type is the engine's to work out, so no later step is made to suit it.
            return step | {"column": f"exact {number}"}
        self.columns[step["column"]] = result
        return step

    def aggregate(self):
        by = self.keys() if self.chance(0.8) else []
        values = {"rows": {"count": "*"}}
        for number in range(2):
            name = self.pick(self.named())
            functions = ["min", "max", "count", "count_distinct"]
            if name in self.named("exact", "float64"):
                functions += ["sum", "sum", "sum", "mean"]
            values[f"value {number}"] = {self.pick(functions): name}
        self.columns = {key: self.columns[key] for key in by}
        return {"op": "aggregate", "by": by, "values": values}
