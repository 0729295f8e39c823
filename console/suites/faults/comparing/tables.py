"""Reading a slot's two tables through the rules' sources, and comparing them."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import polars as pl

from console.base.drafts import draft_folder
from console.base.errors import BadInput, Unknown
from console.base.files import private_folder
from console.base.waiting import uninterrupted
from console.batch.variables import DATABASES
from console.lab.pool import ROLES, Pool, Role, Slot
from console.rules.limits import Limits
from console.rules.sources.datasets import Table
from console.rules.sources.matching import Stored
from console.rules.sources.mysql import column_kinds, read_verbatim
from console.rules.sources.rows import Spool, Wanted
from console.suites.faults.comparing.buckets import Buckets, RepeatedKey
from console.suites.faults.comparing.results import KINDS, Comparison, Pair
from probes.records import ProbeError

_NUMBERS, _MOMENTS = {"integer", "decimal", "float"}, {"local", "instant"}
_CELL_BYTES = 16  # What Polars holds for a value, beside its text.
_ANY_SIZE = Limits(max_input_mib=1 << 30, max_rows=4_000_000_000)


async def compare_tables(pool: Pool, slot: Slot, pair: Pair) -> Comparison:
    """Raises BadInput where the tables cannot be compared, and Unknown if one cannot be read."""
    tables = {role: _table(slot, role, pair) for role in ROLES}
    with draft_folder(private_folder(pool.state_folder / "comparing")) as scratch:
        try:
            stored = {role: await _kinds(role, tables[role]) for role in ROLES}
            listed = {it.casefold(): it for it in (*pair.key, *(pair.columns or stored["source"]))}
            names = {
                role: _found(pair, role, list(listed.values()), stored[role]) for role in ROLES
            }
            spools = {
                role: await read_verbatim(
                    tables[role], names[role], Wanted({}, _ANY_SIZE, scratch / role, ordered=False)
                )
                for role in ROLES
            }
        except ProbeError as error:
            raise Unknown(f"slot {slot.id} could not be read: {error}") from error
        kinds = [
            {stored["source"][one], stored["state"][other]}
            for one, other in zip(names["source"], names["state"], strict=True)
        ]
        return await _compared(pair, names["source"], kinds, spools, scratch)


def _table(slot: Slot, role: Role, pair: Pair) -> Table:
    database, _, name = getattr(pair, role).replace("`", "").rpartition(".")
    return Table("mysql", slot.address(role), name, schema=database or DATABASES[role])


async def _kinds(role: Role, table: Table) -> dict[str, Stored]:
    try:
        return await column_kinds(table)
    except BadInput as error:
        raise BadInput(f"the {role} server has no table {table.schema}.{table.table}") from error


def _found(pair: Pair, role: Role, wanted: Sequence[str], has: Mapping[str, Stored]) -> list[str]:
    """The servers take a column's name in any letter case."""
    spelled = {name.casefold(): name for name in has}
    if missing := [name for name in wanted if name.casefold() not in spelled]:
        is_implied = not pair.columns and missing[0] not in pair.key
        named = ", ".join(map(repr, missing[:10]))
        raise BadInput(
            f"{getattr(pair, role)} on the {role} server has no column {named}"
            + "; list those to compare in `columns`" * is_implied
        )
    return [spelled[name.casefold()] for name in wanted]


async def _compared(
    pair: Pair,
    columns: list[str],
    kinds: list[set[Stored]],
    spools: Mapping[Role, Spool],
    scratch: Path,
) -> Comparison:
    size = max(it.size + _CELL_BYTES * len(columns) * it.count for it in spools.values())
    buckets = Buckets(scratch, columns, len({it.casefold() for it in pair.key}), size)
    spellings = [_by_value(pl.nth(at), kind) for at, kind in enumerate(kinds)]

    def work() -> Iterator[None]:
        for role, spool in spools.items():
            for part in spool.parts:
                buckets.add(role, pl.read_parquet(part, glob=False).select(spellings))
                part.unlink()
                yield
        yield from buckets.compare_each()

    steps = work()
    try:
        while await uninterrupted(asyncio.to_thread(next, steps, True)) is None:
            pass
    except RepeatedKey as key:
        raise BadInput(f"the key is not unique in {pair.source}: it has {key} twice") from None
    missing, extra, doubled, differing = (buckets.counts[kind] for kind in KINDS)
    return Comparison(
        *(pair.source, pair.state, spools["source"].count, spools["state"].count),
        *(missing, extra, doubled, differing),
        equal=not buckets.sample,
        sample=buckets.sample,
    )


def _by_value(text: pl.Expr, kinds: set[Stored]) -> pl.Expr:
    """One spelling for each value, so that 1.50 in a DECIMAL(5,2) equals 1.5000 in a wider one."""
    if kinds <= _NUMBERS:
        bare = text.str.replace(r"^0+(\d)", "$1")
        return bare if kinds == {"integer"} else _without_last_zeros(bare)
    if kinds <= _MOMENTS:
        return _without_last_zeros(text.str.strip_suffix("Z")).str.strip_suffix(" 00:00:00")
    return text


def _without_last_zeros(text: pl.Expr) -> pl.Expr:
    return text.str.replace(r"(?:(\.\d*[1-9])|\.)0*$", "$1")
