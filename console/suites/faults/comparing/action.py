"""`labdeck compare`."""

from console.base.documents import convert
from console.base.errors import Refused
from console.lab.actions.registry import query
from console.lab.context import Lab
from console.lab.leases.acquiring import held_by
from console.lab.leases.store import read_lease
from console.lab.pool import ROLES
from console.lab.servers.lifecycle import check_identity
from console.suites.faults.comparing.results import Comparison, Pair


@query
async def compare(
    lab: Lab,
    *,
    slot: str,
    source: str,
    state: str,
    key: tuple[str, ...],
    columns: tuple[str, ...] = (),
) -> Comparison:
    """Refused on another's slot, whose jobs would count a long read as a user."""
    from console.suites.faults.comparing.tables import compare_tables

    given = {"source": source, "state": state, "key": _names(key), "columns": _names(columns)}
    pair = convert(given, Pair, "compare")
    target = lab.pool.slot(slot)
    if (lease := read_lease(lab.pool, target.id)) and not lease.belongs_to(lab.owner):
        raise Refused(held_by(lease))
    for role in ROLES:
        await check_identity(target, role)
    return await compare_tables(lab.pool, target, pair)


def _names(words: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for word in words for it in word.split(",") if (name := it.strip()))
