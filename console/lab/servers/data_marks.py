"""A mark of a slot's data, by which a reset knows whether a checkpoint already has it.

Files change at every start, so small tables are read. Large ones are known by the size and time
of their files after a clean stop, which a copy keeps. Any doubt makes two marks differ.
"""

from functools import partial
from pathlib import Path

from console.base.files import json_bytes
from console.base.hashing import sha256_bytes
from console.base.waiting import all_ended
from console.lab.pool import ROLES, Role, Slot
from console.lab.servers.cold_copies import READ_SECONDS
from console.lab.slots.fingerprint import Fingerprint
from console.lab.slots.idle import SlotObserver
from probes.mysql.contents import row_digests
from probes.records import ProbeError, Record

READ_BYTES = 16 << 20
"""Of each server's table files, smallest first."""
_LOST_AT_A_RESTART = ("variable",)


class WarmMark(Record):
    """The part that is read while the servers run."""

    digest: str
    unread: dict[Role, list[Path]]

    def finished(self, datadirs: dict[Role, Path]) -> str:
        """Given the stopped servers' datadirs, or copies of them."""
        files = [
            (role, path, (status := (datadirs[role] / path).stat()).st_size, status.st_mtime_ns)
            for role, paths in self.unread.items()
            for path in paths
        ]
        return sha256_bytes(json_bytes([self.digest, files]))


async def warm_mark(slot: Slot, fingerprint: Fingerprint) -> WarmMark | None:
    """None if anything could not be read, or may still be writing."""
    if any(fingerprint.gaps()):
        return None
    unread: dict[Role, list[Path]] = {role: [] for role in ROLES}

    async def read(role: Role) -> list[object]:
        check = await observer.check_server(role, patience=1.0)
        if check.state != "idle":
            raise ProbeError("not idle")
        parts = fingerprint.servers[role].parts
        # With this setting a stop leaves changes in the redo log, and the tables' files stale.
        is_flushed = parts["variable"].get("innodb_fast_shutdown") != ("2",)
        large = _large_files(slot.instance(role).datadir) if is_flushed else set()

        def skip(schema: str, table: str) -> bool:
            if is_large := (path := Path(schema, f"{table}.ibd")) in large:
                unread[role].append(path)
            return is_large

        rows = await row_digests(partial(observer.select, role), skip)
        unread[role].sort()
        return [rows, {kind: it for kind, it in parts.items() if kind not in _LOST_AT_A_RESTART}]

    try:
        async with SlotObserver(slot, READ_SECONDS) as observer:
            return WarmMark(sha256_bytes(json_bytes(await all_ended(map(read, ROLES)))), unread)
    except (ProbeError, FileNotFoundError):
        return None


def _large_files(datadir: Path) -> set[Path]:
    large, total = set(), 0
    for size, path in sorted((it.stat().st_size, it) for it in datadir.glob("*/*.ibd")):
        total += size
        if total > READ_BYTES:
            large.add(path.relative_to(datadir))
    return large
