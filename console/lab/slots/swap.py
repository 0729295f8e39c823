"""Exchanging both of a slot's datadirs as one step, which a kill cannot leave half done.

A draft holds the new datadirs. Renaming it to `swap` decides the matter, and from then on
`finish_swap` only renames, so it needs no room and whoever comes next can do it.
"""

import shutil
from pathlib import Path

from console.base.drafts import put_in_place
from console.base.errors import Refused
from console.lab.pool import ROLES, Pool, Slot
from console.lab.slots.server_lookup import server_process

NEW, OLD, THEN = "new", "old", "then"
"""In a draft: the new datadirs, the place for the old ones, and what joins the checkpoints."""


def slot_folder(pool: Pool, slot: Slot) -> Path:
    return pool.runtime_root / slot.id


def checkpoints_folder(pool: Pool, slot: Slot) -> Path:
    return slot_folder(pool, slot) / "checkpoints"


def is_swapping(pool: Pool, slot: Slot) -> bool:
    return (_swap_folder(pool, slot) / NEW).exists()


def swap(pool: Pool, slot: Slot, draft: Path) -> None:
    """Both servers are down. A folder in the draft's THEN is given the old datadirs."""
    put_in_place(draft, _swap_folder(pool, slot))
    finish_swap(pool, slot)


def finish_swap(pool: Pool, slot: Slot) -> None:
    folder = _swap_folder(pool, slot)
    if is_swapping(pool, slot):
        arrivals = sorted((folder / THEN).glob("*"), key=Path.is_file)
        keeper = next(filter(Path.is_dir, arrivals), folder / OLD)
        for role in ROLES:
            new, datadir = folder / NEW / role, slot.instance(role).datadir
            if new.exists():
                if server_process(slot.instance(role)):
                    raise Refused(
                        f"a reset of slot {slot.id} was cut short, and {slot.server_name(role)} "
                        "runs on the old data; stop and start its servers to finish the reset"
                    )
                if datadir.exists():
                    put_in_place(datadir, keeper / role)
                put_in_place(new, datadir)
        for arrival in arrivals:
            put_in_place(arrival, checkpoints_folder(pool, slot) / arrival.name)
        (folder / NEW).rmdir()
    if folder.exists():
        shutil.rmtree(folder)


def _swap_folder(pool: Pool, slot: Slot) -> Path:
    return slot_folder(pool, slot) / "swap"
