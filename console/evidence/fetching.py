"""Copying a bundle home from another host. It appears whole and checked, or not at all."""

import asyncio
import errno
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from console.base.documents import convert
from console.base.drafts import draft_folder, put_in_place
from console.base.errors import BadInput, LabError, Refused
from console.base.files import publishing
from console.base.hashing import sha256_file
from console.base.waiting import stopped
from console.batch.bundles import HEADER_NAME
from console.evidence.bundle import MANIFEST_NAME, Manifest
from console.evidence.contents import contents_of, inside, printable, relative_message
from console.evidence.seal import read_sealed
from console.evidence.verdict import Verdict
from console.lab.actions.registry import query
from console.lab.context import Lab, Progress
from console.watch.origins.remote import RemoteOrigin
from probes.records import Record

# A small file costs three round trips, so a slow link needs many in flight.
FILES_AT_ONCE = 16


class ListedFile(Record):
    name: bytes
    size: int
    sha256: str


class Listing(Record):
    folder: bytes
    files: tuple[ListedFile, ...]


class Fetched(Record):
    bundle: str
    files: int
    bytes: int
    verdict: Verdict | None
    """As the run recorded it. A batch tool's bundle records none."""


@query
async def list_for_copying(lab: Lab, *, bundle: Path) -> Listing:
    contents = contents_of(bundle.resolve())
    if HEADER_NAME in contents.sizes and MANIFEST_NAME not in contents.sizes:
        raise Refused(f"the run in {bundle} has not ended; wait for it, or stop it")
    files = (
        ListedFile(os.fsencode(name), size, sha256_file(contents.folder / name))
        for name, size in contents.sizes.items()
    )
    return Listing(os.fsencode(contents.folder), tuple(files))


async def fetch_bundle(
    origin: RemoteOrigin,
    bundle: Path,
    output: Path,
    on_progress: Callable[[Progress], None] | None = None,
    name: str | None = None,
) -> Fetched:
    """Copy the host's folder `bundle` into `output`, under `name` or else its own."""
    listing = await origin.call(list_for_copying.request(bundle=bundle))
    target = inside(output.absolute(), name or os.fsdecode(listing.folder).rpartition("/")[2])
    if target.exists():
        raise BadInput(f"{target} exists already; give another folder to copy into")
    total = sum(file.size for file in listing.files)
    target.parent.mkdir(parents=True, exist_ok=True)
    with draft_folder(target.parent) as draft:
        if total > shutil.disk_usage(draft).free:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(output))
        await _copy(origin, listing, draft, on_progress or (lambda _: None))
        verdict = await asyncio.to_thread(_checked, draft, listing)
        put_in_place(draft, target)
    return Fetched(printable(target), len(listing.files), total, verdict)


async def _copy(
    origin: RemoteOrigin, listing: Listing, draft: Path, report: Callable[[Progress], None]
) -> None:
    waiting, done, total = iter(listing.files), 0, sum(file.size for file in listing.files)

    async def copy_some() -> None:
        nonlocal done
        for file in waiting:
            path = inside(draft, os.fsdecode(file.name))
            path.parent.mkdir(parents=True, exist_ok=True)
            with publishing(path) as stream:
                async for chunk in files.read(listing.folder + b"/" + file.name, file.size):
                    stream.write(chunk)
                    done += len(chunk)
                    report(Progress(f"copying from {origin.name}", done, total))

    async with origin.files() as files:
        copiers = [asyncio.create_task(copy_some()) for _ in range(FILES_AT_ONCE)]
        try:
            await asyncio.gather(*copiers)
        finally:
            await stopped(*copiers)


def _checked(folder: Path, listing: Listing) -> Verdict | None:
    """Hold the copy against the host's digests, and against those that the run recorded."""
    contents, verdict = contents_of(folder), None
    sent = {os.fsdecode(file.name): file.sha256 for file in listing.files}
    faults = [f"{printable(name)} changed on its way" for name in contents.changed(sent)]
    if HEADER_NAME in contents.sizes and not faults:
        try:
            document = read_sealed(folder / MANIFEST_NAME, sort_keys=True)
            manifest = convert(document, Manifest, MANIFEST_NAME)
        except BadInput as error:
            faults = [relative_message(error, folder)]
        else:
            faults = contents.departures_from(manifest.files, MANIFEST_NAME)
            verdict = manifest.verdict
    if faults:
        raise LabError(f"the copy failed its check and was not kept: {'; '.join(faults[:5])}")
    return verdict
