"""Making a lab that was moved or copied use the data that came with it."""

import shutil
from pathlib import Path
from typing import Any

from console.base.documents import read_json
from console.base.errors import Refused
from console.base.files import PUBLIC, json_bytes, replace
from console.databases.option_files import change_options
from console.lab.layout import choose_ports
from console.lab.pool import ROLES, Instance, Pool, load_pool, runtime_beside
from console.lab.servers.files import options_file, socket_of
from console.lab.slots.server_lookup import server_process

_OF_THE_ORIGINALS_PROCESSES = ("workers", "queue", "open-runs", "sightings")


def settle_in(path: Path, protected_ports: tuple[int, ...]) -> str | None:
    """Says what was done, if anything. pool.json changes last, so a killed try can be redone."""
    old = load_pool(path, protected_ports, even_astray=True)
    if not (root := runtime_beside(path, old)):
        return None
    instances = [slot.instance(role) for slot in old.slots for role in ROLES]
    ports = [it.port for it in instances]
    if is_copy := old.runtime_root.exists():
        ports = choose_ports(len(old.slots), None, {*protected_ports, *ports})
        _forget_the_originals_work(old, root)
    elif running := [str(process.pid) for it in instances if (process := server_process(it))]:
        raise Refused(
            f"this lab was moved while its servers ran; end them with `kill {' '.join(running)}`, "
            "then run this again"
        )

    def moved(place: Path) -> Path:
        return root / place.relative_to(old.runtime_root)

    document = read_json(path, dict[str, Any])
    document["runtime_root"] = root
    for slot, written in zip(old.slots, document["slots"], strict=True):
        written["credentials_ref"] = moved(slot.credentials_ref)
        for role in ROLES:
            was = slot.instance(role)
            now = Instance(ports.pop(0), was.uuid, moved(was.datadir))
            written[role] |= {"port": now.port, "datadir": now.datadir}
            _mend_options(was, now)
            for datadir in (now.datadir, *(root / slot.id).glob(f"checkpoints/*/{role}")):
                _mend_log_indexes(datadir, was.datadir, now.datadir)
    replace(path, json_bytes(document), PUBLIC)
    if is_copy:
        return f"This copy of {old.runtime_root.parent} is now a lab of its own, on new ports"
    return f"This lab was moved from {old.runtime_root.parent}, and now uses its data here"


def _forget_the_originals_work(original: Pool, root: Path) -> None:
    folders = (original.state_folder / name for name in _OF_THE_ORIGINALS_PROCESSES)
    for folder in (original.leases_folder, *folders):
        shutil.rmtree(root / folder.relative_to(original.runtime_root), ignore_errors=True)


def _mend_options(was: Instance, now: Instance) -> None:
    def mended(name: str, value: str) -> str:
        if name in ("port", "server-id"):
            return str(now.port) if name == "port" or now.port != was.port else value
        if name == "socket" and Path(value).is_absolute() and not socket_of(now):
            return "../mysql.sock"
        if Path(value).is_relative_to(was.base):
            return str(now.base / Path(value).relative_to(was.base))
        return value

    for path in filter(Path.exists, (options_file(now), now.base / "client.cnf")):
        change_options(path, mended)
    # They name a process of the original, which the server would take for itself.
    for name in ("mysqld.pid", "mysql.sock", "mysql.sock.lock"):
        (now.base / name).unlink(missing_ok=True)


def _mend_log_indexes(datadir: Path, was: Path, now: Path) -> None:
    """They list binlogs by whole paths. A copy would read, and purge, the original's."""
    for index in datadir.glob("*.index"):
        lines = index.read_bytes().splitlines(keepends=True)
        old, new = bytes(was) + b"/", bytes(now) + b"/"
        replace(index, b"".join(new + it[len(old) :] if it.startswith(old) else it for it in lines))
