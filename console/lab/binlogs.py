"""Moving a server's old binlogs into an archive, in the batch tools' format."""

import asyncio
import hashlib
import os
from itertools import count
from pathlib import Path

from console.base.drafts import draft_folder
from console.base.errors import Unknown
from console.base.files import (
    PRIVATE,
    chunks_of,
    json_bytes,
    publish,
    publishing,
)
from console.lab.context import Lab
from console.lab.pool import Role, Slot
from probes.mysql import Rows, connect, disconnect, rows
from probes.records import ProbeError

_STATEMENT_SECONDS = 60.0
_PURGE_TRIES = 20


async def archive_and_purge(lab: Lab, slot: Slot, role: Role) -> tuple[Path, int, list[str]]:
    """Returns the new folder, the number of binlogs in it, and those that were not purged."""

    async def ask(statement: str, *arguments: str) -> Rows:
        try:
            async with asyncio.timeout(_STATEMENT_SECONDS):
                connection = await connect(slot.address(role))
                try:
                    return await rows(connection, statement, arguments)
                finally:
                    await disconnect(connection)
        except (ProbeError, TimeoutError) as error:
            cause = str(error) or "no answer"
            raise Unknown(f"{slot.server_name(role)}: {statement}: {cause}") from error

    async def binlogs() -> list[str]:
        return [row[0] for row in await ask("SHOW BINARY LOGS")]

    await ask("FLUSH BINARY LOGS")
    *closed, newest = await binlogs()
    source = Path((await ask("SELECT @@log_bin_basename"))[0][0]).parent
    lab.progress(f"Copying the binlogs of {slot.server_name(role)}")
    folder = await asyncio.to_thread(
        _write_archive, lab.pool.runtime_root / slot.id, slot, role, [source / it for it in closed]
    )
    # MariaDB keeps the last closed binlog until its checkpoint, a moment after the flush.
    for _ in range(_PURGE_TRIES):
        await ask("PURGE BINARY LOGS TO %s", newest)
        if not (kept := [name for name in await binlogs() if name in closed]):
            break
        await asyncio.sleep(0.25)
    return folder, len(closed), kept


def _write_archive(parent: Path, slot: Slot, role: Role, binlogs: list[Path]) -> Path:
    """Private, since binlogs hold accounts; and safely on disk before anything is purged."""
    folder = next(it for number in count(1) if not (it := parent / f"archive-{number}").exists())
    with draft_folder(parent) as unfinished:
        unfinished.chmod(0o700)
        digests = {}
        for path in binlogs:
            digest = hashlib.sha256()
            with publishing(unfinished / path.name, PRIVATE) as copy:
                for chunk in chunks_of(path):
                    digest.update(chunk)
                    copy.write(chunk)
            digests[path.name] = digest.hexdigest()
        uuid = slot.instance(role).uuid
        manifest = {"slot": slot.id, "role": role, "uuid": uuid, "files": digests}
        publish(unfinished / "manifest.json", json_bytes(manifest), PRIVATE)
        unfinished.rename(folder)
    for written in (folder, parent):
        descriptor = os.open(written, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    return folder
