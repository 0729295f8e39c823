"""Laying out a new lab: its ports, labdeck.toml and pool.json."""

import json
import os
import shutil
import uuid
from collections.abc import Collection
from itertools import product
from pathlib import Path
from string import ascii_lowercase

from console.base.errors import BadInput, Refused
from console.base.files import PRIVATE, json_bytes, publish
from console.config import CONFIG_NAME
from console.lab.pool import PROTECTED_PORTS, ROLES, Instance, Pool, Slot
from console.system.ports import pick_free_ports, port_is_free

POOL_NAME = "pool.json"
MAX_SLOTS = 64
# Clear of the batch tools' usual ports, and of those that the kernel gives to clients.
_USUAL_PORTS = range(15000, 20000)
_SLOT_IDS = [*ascii_lowercase, *map("".join, product(ascii_lowercase, repeat=2))]


def choose_ports(slots: int, first: int | None, protected: Collection[int] = ()) -> list[int]:
    """Two ports a slot: consecutive from `first`, else free ones."""
    if not 0 <= slots <= MAX_SLOTS:
        raise BadInput(f"a lab has 0 to {MAX_SLOTS} slots, not {slots}")
    count, protected = slots * len(ROLES), {*PROTECTED_PORTS, *protected}
    if first is None:
        return pick_free_ports(count, _USUAL_PORTS, protected)
    ports = list(range(first, first + count))
    if first < 1024 or first + count > 65536:
        raise BadInput(f"{count} ports from {first} do not fit between 1024 and 65535")
    for port in sorted(protected.intersection(ports)):
        raise BadInput(f"port {port} is protected; choose another first port")
    for port in ports:
        if not port_is_free(port):
            raise Refused(f"port {port} is in use; choose another first port")
    return ports


def write_config(folder: Path, mysqld: Path | None) -> None:
    """The server program is recorded, since a datadir belongs to the one that made it."""
    lines = ["# labdeck's config.example.toml shows every setting.", "version = 1"]
    lines.append(f'pool = "{POOL_NAME}"')
    if mysqld:
        lines += ["", "[programs]", f"mysqld = {_toml_path(mysqld)}"]
        beside = os.pathsep.join(map(str, (mysqld.parent, mysqld.resolve().parent.parent / "bin")))
        if client := shutil.which("mysql", path=beside):
            lines.append(f"mysql = {_toml_path(Path(client))}")
    publish(folder / CONFIG_NAME, "\n".join([*lines, ""]).encode(), PRIVATE)


def _toml_path(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)


def write_pool(path: Path, ports: list[int]) -> None:
    root = path.parent.resolve() / "runtime"

    def slot(slot_id: str, slot_ports: tuple[int, int]) -> Slot:
        source, state = (
            Instance(port, str(uuid.uuid4()), root / slot_id / role / "data")
            for role, port in zip(ROLES, slot_ports, strict=True)
        )
        return Slot(slot_id, root / slot_id / "credentials.json", source, state)

    slots = tuple(map(slot, _SLOT_IDS, zip(ports[::2], ports[1::2], strict=True)))
    pool = Pool(
        runtime_root=root,
        max_parallel=max(1, len(slots)),
        mysql_buffer_pool_mb=64,
        mysql_max_connections=32,
        job_timeout_seconds=600,
        slots=slots,
    )
    publish(path, json_bytes(pool))
