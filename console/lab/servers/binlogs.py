"""Moving a server's old binlogs into an archive, in the batch tools' format."""

import asyncio
from itertools import count
from pathlib import Path

from console.base.drafts import draft_folder, put_in_place
from console.base.files import PRIVATE, chunks_of, json_bytes, publish, publishing
from console.base.hashing import sha256_chunks
from console.base.waiting import Tries
from console.databases.mysql import mysql_client
from console.lab.context import Lab
from console.lab.pool import Role, Slot
from console.lab.slots.swap import slot_folder
from probes.mysql.connection import Rows


async def archive_and_purge(lab: Lab, slot: Slot, role: Role) -> tuple[Path, int, list[str]]:
    """Returns the new folder, the number of binlogs in it, and those that were not purged."""

    async def ask(statement: str, *arguments: str) -> Rows:
        async with mysql_client(slot.server_name(role), slot.address(role)) as client:
            return await client.ask(statement, *arguments)

    async def binlogs() -> list[str]:
        return [row[0] for row in await ask("SHOW BINARY LOGS")]

    await ask("FLUSH BINARY LOGS")
    *closed, newest = await binlogs()
    source = Path((await ask("SELECT @@log_bin_basename"))[0][0]).parent
    lab.progress(f"Copying the binlogs of {slot.server_name(role)}")
    folder = await asyncio.to_thread(
        _write_archive, slot_folder(lab.pool, slot), slot, role, [source / it for it in closed]
    )
    # MariaDB keeps the last closed binlog until its checkpoint, a moment after the flush.
    async for _ in Tries(5, every=0.25):
        await ask("PURGE BINARY LOGS TO %s", newest)
        if not (kept := [name for name in await binlogs() if name in closed]):
            break
    return folder, len(closed), kept


def _write_archive(parent: Path, slot: Slot, role: Role, binlogs: list[Path]) -> Path:
    """Private, since binlogs hold accounts; and safely on disk before anything is purged."""
    folder = next(it for number in count(1) if not (it := parent / f"archive-{number}").exists())
    with draft_folder(parent) as unfinished:
        unfinished.chmod(0o700)
        digests = {}
        for path in binlogs:
            with publishing(unfinished / path.name, PRIVATE) as copy:
                digests[path.name] = sha256_chunks(chunks_of(path), copy)
        uuid = slot.instance(role).uuid
        manifest = {"slot": slot.id, "role": role, "uuid": uuid, "files": digests}
        publish(unfinished / "manifest.json", json_bytes(manifest), PRIVATE)
        put_in_place(unfinished, folder)
    return folder
