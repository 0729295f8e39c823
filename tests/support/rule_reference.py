"""A plain evaluator of rule plans, row by row, that shares no code with the engine."""

import decimal
import hashlib
import hmac
import math
import operator
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

SPACES = "".join(c for c in map(chr, range(0x3001)) if c.isspace() and c not in "\x1c\x1d\x1e\x1f")
NORMALIZERS = {
    "trim": lambda text: text.strip(SPACES),
    "lower": str.lower,
    "upper": str.upper,
    "collapse_spaces": lambda text: re.sub(f"[{SPACES}]+", " ", text),
    "nfc": lambda text: unicodedata.normalize("NFC", text),
    "empty_to_null": lambda text: text or None,
}
FATES = ("output", "filtered", "rejected", "quarantined", "deduplicated")
UNFIT, NAN = object(), object()


class RunFails(Exception):
    pass


@dataclass
class Row:
    number: int
    values: dict
    fate: str = "output"
    broke: list = field(default_factory=list)
    unread: set = field(default_factory=set)
    """The columns whose value is unknown, because one did not fit its type."""
    unfit: bool = False
    present: bool = True
    kept: bool = True
    maybe_kept: bool = True


@dataclass
class Result:
    counts: dict
    output: list
    quarantine: list
    """Each quarantined row's number, and the rules that it broke."""
    asserts: dict
    """Each assert's rows checked and rows failed."""


def evaluate(plan, data, mask_key):
    rows = [
        typed_row(number, stored, plan["input"]["columns"])
        for number, stored in enumerate(data[plan["input"]["dataset"]], 1)
    ]
    types, asserts, groups = dict(plan["input"]["columns"]), {}, None
    for number, step in enumerate(plan["steps"], 1):
        alive = [row for row in rows if row.fate == "output"]
        match step["op"]:
            case "normalize" | "mask":
                for values in [row.values for row in rows] if groups is None else groups:
                    values[step["column"]] = rewritten(values[step["column"]], step, mask_key)
                types[step["column"]] = {"type": "text"}
            case "filter":
                for row in rows:
                    sure = verdict(step["where"], row, types, unread=False)
                    row.maybe_kept &= verdict(step["where"], row, types, unread=True)
                    row.kept, row.present = row.kept and sure, row.present and sure
                seal([row for row in alive if not row.kept], "filtered")
            case "rename":
                types = renamed(types, step["columns"])
                for row in rows:
                    row.values = renamed(row.values, step["columns"])
                    row.unread = {step["columns"].get(it, it) for it in row.unread}
            case "drop":
                for row in rows:
                    row.values = {k: v for k, v in row.values.items() if k not in step["columns"]}
                    row.unread -= set(step["columns"])
            case "derive":
                types[step["column"]] = derive(rows, step, number, types)
            case "deduplicate":
                seal(repeats(alive, step), "deduplicated")
            case "lookup":
                look_up(rows, step, data[step["dataset"]])
                types |= {k: v for k, v in step["columns"].items() if k not in keys_of(step)[1]}
            case "assert":
                asserts[step["name"]] = check(rows, step, types)
            case "aggregate":
                groups = aggregated(alive, step, types)
    require = {"max_unfit_percent": 50, "max_quarantined_percent": 100} | plan.get("require", {})
    check_share(rows, lambda row: row.unfit, require["max_unfit_percent"])
    check_share(rows, lambda row: row.fate == "quarantined", require["max_quarantined_percent"])
    fates = Counter(row.fate for row in rows)
    return Result(
        {"input": len(rows)} | {fate: fates[fate] for fate in FATES},
        [row.values for row in rows if row.fate == "output"] if groups is None else groups,
        [(row.number, row.broke) for row in rows if row.fate == "quarantined"],
        asserts,
    )


def seal(rows, fate):
    for row in rows:
        row.fate, row.present = fate, row.present and fate == "quarantined"


def check_share(rows, is_bad, percent):
    kept = [row for row in rows if row.kept]
    for among, of in ((kept, kept), ([row for row in rows if row.maybe_kept], rows)):
        if 100 * sum(map(is_bad, among)) > percent * len(of):
            raise RunFails


def renamed(values, names):
    return {names.get(name, name): value for name, value in values.items()}


def columns_in(part):
    if isinstance(part, dict):
        return {part["column"]} if "column" in part else columns_in(list(part.values()))
    return set().union(*map(columns_in, part)) if isinstance(part, list) else set()


def verdict(condition, row, types, *, unread):
    ((name, parts),) = condition.items()
    if name in ("and", "or"):
        return {"and": all, "or": any}[name](verdict(it, row, types, unread=unread) for it in parts)
    return unread if row.unread & columns_in(condition) else bool(holds(condition, row, types))


def derive(rows, step, number, types):
    """Gives the new column's type."""
    ((function, operands),) = step["value"].items()
    operands = operands if isinstance(operands, list) else [operands]
    column = types[next(it["column"] for it in operands if isinstance(it, dict))]
    result = {"length": {"type": "int64"}, "date": {"type": "date"}, "default": column}.get(
        function
    )
    if result is None:
        scales = [scale_of(types[it["column"]] if isinstance(it, dict) else it) for it in operands]
        scale = sum(scales) if function == "multiply" else max(scales)
        kind = step.get("type", f"decimal(38,{scale})" if scale else "int64")
        result = {"type": kind, "round": step.get("round")}
    for row in rows:
        given = [
            row.values[it["column"]] if isinstance(it, dict) else constant(it, column)
            for it in operands
        ]
        value = calculated(function, given, column, result)
        is_unread = bool(row.unread & columns_in(operands))
        if value is UNFIT and row.present:
            row.broke.append(f"type:{step['column']} (step {number})")
            row.fate, row.unfit, is_unread = "quarantined", True, True
        row.values[step["column"]] = None if value is UNFIT else value
        row.unread = row.unread - {step["column"]} | ({step["column"]} if is_unread else set())
    return result


def scale_of(it):
    if isinstance(it, dict):
        return int(it["type"].rstrip(")").partition(",")[2] or 0)
    return max(0, -Decimal(str(it)).normalize().as_tuple().exponent)


def calculated(function, given, column, result):
    if function == "default":
        return given[1] if given[0] is None else given[0]
    if None in given:
        return None
    if function == "length":
        return len(given[0])
    if function == "date":
        return (
            given[0].astimezone(ZoneInfo(column["zone"])) if given[0].tzinfo else given[0]
        ).date()
    with decimal.localcontext(prec=100):
        return exact_number(getattr(operator, function[:3])(*map(Decimal, given)), result)


def typed_row(number, stored, columns):
    row = Row(number, {})
    for name, column in columns.items():
        value = None if stored[name] is None else typed(stored[name], column)
        if value is UNFIT:
            row.broke.append(f"type:{name}")
            row.unread, row.unfit = row.unread | {name}, True
        elif value is None and not column.get("nullable", True):
            row.broke.append(f"not-null:{name}")
        row.values[name] = None if value is UNFIT else value
    row.fate = "quarantined" if row.broke else "output"
    return row


def typed(value, column):
    kind = column["type"]
    try:
        if "int" in kind or kind.startswith("decimal"):
            return exact_number(value, column)
        if not isinstance(value, str) or kind == "text":
            return value
        if kind == "bool":
            return {"true": True, "false": False}[value.lower()]
        if kind == "float64":
            return float(value)
        return date.fromisoformat(value) if kind == "date" else moment(value, column)
    except (ValueError, KeyError, ArithmeticError):
        return UNFIT


def exact_number(value, column):
    sizes = [int(size) for size in re.findall(r"\d+", column["type"])]
    scale = sizes[1] if sizes[1:] else 0
    units = Fraction(Decimal(value)) * 10**scale
    match column.get("round"):
        case "half_even":
            units = round(units)
        case "toward_zero":
            units = math.trunc(units)
        case "half_away_from_zero":
            units = math.trunc(units + Fraction(1 if units > 0 else -1, 2))
    if units != int(units):
        return UNFIT
    if sizes[1:]:
        return Decimal(f"{int(units)}e-{scale}") if abs(units) < 10 ** sizes[0] else UNFIT
    least = 0 if column["type"].startswith("u") else -(2 ** (sizes[0] - 1))
    return int(units) if least <= units < least + 2 ** sizes[0] else UNFIT


def moment(text, column):
    value = datetime.fromisoformat(text)
    if column["type"] == "timestamp":
        return UNFIT if value.tzinfo else value
    if value.tzinfo is None:
        value = value.replace(tzinfo=ZoneInfo(column["zone"]))
        if value.utcoffset() != value.replace(fold=1).utcoffset():
            return UNFIT
    return value.astimezone(UTC)


def rewritten(value, step, mask_key):
    for name in step.get("apply", ()):
        value = None if value is None else NORMALIZERS[name](value)
    if value is None or step["op"] == "normalize":
        return value
    if step["policy"] == "hash":
        return hmac.new(mask_key.encode(), str(value).encode(), hashlib.sha256).hexdigest()
    keep = step.get("keep", math.inf)
    return "***" + (str(value)[-keep:] if len(str(value)) > keep else "")


def key_of(row, names):
    return tuple(NAN if is_nan(row.values[name]) else row.values[name] for name in names)


def is_nan(value):
    return isinstance(value, float) and math.isnan(value)


def repeats(rows, step):
    seen = set()
    for row in rows if step["keep"] == "first" else reversed(rows):
        if key_of(row, step["keys"]) in seen:
            yield row
        seen.add(key_of(row, step["keys"]))


def keys_of(step):
    return list(step["on"]), list(
        step["on"].values() if isinstance(step["on"], dict) else step["on"]
    )


def look_up(rows, step, stored):
    table, (ours, theirs) = {}, keys_of(step)
    for entry in (typed_row(0, values, step["columns"]) for values in stored):
        key = key_of(entry, theirs)
        if entry.broke or key in table:
            raise RunFails
        if None not in key:
            table[key] = entry.values
    for row in rows:
        match = table.get(key_of(row, ours), {})
        added = {name: match.get(name) for name in step["columns"] if name not in theirs}
        row.values |= added
        row.unread |= set(added) if row.unread & set(ours) else set()


def check(rows, step, types):
    reaching = ("output", "quarantined") if step["on_fail"] == "quarantine" else ("output",)
    checked = [row for row in rows if row.fate in reaching and row.present]
    if keys := step["check"].get("unique"):
        sizes = Counter(key_of(row, keys) for row in checked)
        failed = [row for row in checked if sizes[key_of(row, keys)] > 1]
    else:
        failed = [row for row in checked if not holds(step["check"], row, types)]
    if step["on_fail"] == "fail" and (failed or any(cannot_read(it, step, types) for it in rows)):
        raise RunFails
    if step["on_fail"] != "warn":
        seal(failed, "rejected" if step["on_fail"] == "reject" else "quarantined")
    for row in failed:
        row.broke.append(step["name"])
    return len(checked), len(failed)


def cannot_read(row, step, types):
    if keys := step["check"].get("unique"):
        return row.maybe_kept and row.unread & set(keys)
    is_unread = row.maybe_kept and row.unread & columns_in(step["check"])
    return is_unread and not verdict(step["check"], row, types, unread=False)


def holds(condition, row, types):
    """True, False, or None for unknown."""
    ((name, operands),) = condition.items()
    match name:
        case "and" | "or":
            truths = [holds(part, row, types) for part in operands]
            decisive = name == "or"
            return decisive if decisive in truths else None if None in truths else not decisive
        case "not":
            truth = holds(operands, row, types)
            return None if truth is None else not truth
        case "is_null":
            return row.values[operands["column"]] is None
        case "between":
            subject, low, high = operands
            return holds({"and": [{"ge": [subject, low]}, {"le": [subject, high]}]}, row, types)
        case "in":
            return holds({"or": [{"eq": [operands[0], it]} for it in operands[1]]}, row, types)
        case "matches":
            text = row.values[operands[0]["column"]]
            pattern = operands[1].replace("$", r"\Z")
            return None if text is None else bool(re.search(pattern, text, re.ASCII))
    column = types[next(it["column"] for it in operands if isinstance(it, dict))]
    left, right = (
        row.values[it["column"]] if isinstance(it, dict) else constant(it, column)
        for it in operands
    )
    if left is None or right is None or is_nan(left) or is_nan(right):
        return None
    if Decimal in (type(left), type(right)) and float in (type(left), type(right)):
        left, right = Decimal(str(left)), Decimal(str(right))
    return getattr(operator, name)(left, right)


def constant(value, column):
    if "int" in column["type"] or column["type"].startswith("decimal"):
        return Decimal(str(value))
    return float(value) if column["type"] == "float64" else typed(value, column)


def aggregated(rows, step, types):
    groups = {} if step["by"] else {(): []}
    for row in rows:
        groups.setdefault(key_of(row, step["by"]), []).append(row)
    return [
        {name: groups[key][0].values[name] for name in step["by"]}
        | {
            name: measured(function, column, groups[key], types)
            for name, measure in step["values"].items()
            for function, column in measure.items()
        }
        for key in sorted(groups, key=lambda key: [(it is None, it is NAN, it) for it in key])
    ]


def measured(function, column, rows, types):
    present = [row for row in rows if column == "*" or row.values[column] is not None]
    if function == "count":
        return len(present)
    if function == "count_distinct":
        return len({key_of(row, [column]) for row in present})
    values = [row.values[column] for row in present]
    if not values:
        return None
    if function in ("min", "max"):
        return math.nan if any(map(is_nan, values)) else {"min": min, "max": max}[function](values)
    total = 0
    with decimal.localcontext(prec=100):
        for value in values:  # Not `sum`, which compensates from Python 3.12 on.
            total += value
    if function == "mean":
        return float(total) / len(values)
    if isinstance(total, int):
        wide = "uint64" if types[column]["type"] == "uint64" else "int64"
        if exact_number(total, {"type": wide}) is UNFIT:
            raise RunFails
    return total
