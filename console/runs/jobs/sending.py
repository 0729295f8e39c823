"""Sending a project from this machine to a lab on another host, and bringing its bundle home."""

import asyncio
import platform
import shutil
import zipfile
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from console.base.drafts import draft_folder
from console.base.files import chunks_of, private_folder, publish
from console.base.text import counted, format_bytes
from console.base.zips import files_in, open_member, open_zip
from console.evidence.fetching import fetch_bundle
from console.lab.candidates.candidate import SOURCE_ZIP, Candidate, load_candidate
from console.lab.candidates.kinds import BROUGHT_HOME
from console.lab.candidates.receiving import Member, begin_upload, finish_upload
from console.lab.context import Lab, Progress
from console.runs.options import plain_options
from console.runs.suite import Suite
from console.system.cache import cache_folder
from console.watch.origins.origin import Origin
from console.watch.origins.remote import RemoteOrigin


async def send_project(
    origin: Origin, suite: Suite[Any], report: Callable[[Progress], None]
) -> dict[str, Any]:
    """Freeze the suite's project here, and give options that name the host's copy."""
    assert isinstance(origin, RemoteOrigin)
    with draft_folder(private_folder(cache_folder() / "uploads")) as scratch:
        options = plain_options(await suite.freeze_into(Lab(on_progress=report), scratch))
        candidate = load_candidate(Path(options["candidate"]))
        return options | {"candidate": str(await _send(origin, candidate, scratch, report))}


async def bring_home(
    origin: Origin, bundle: str, folder: Path | None, report: Callable[[Progress], None]
) -> str:
    """Copy a bundle to the new `folder`, or else to where git and later freezes pass it over."""
    assert isinstance(origin, RemoteOrigin)
    if folder is None:
        Path(BROUGHT_HOME).mkdir(exist_ok=True)
        with suppress(FileExistsError):
            publish(Path(BROUGHT_HOME, ".gitignore"), b"*\n")
    parent, name = (folder.parent, folder.name) if folder else (Path(BROUGHT_HOME), None)
    return (await fetch_bundle(origin, Path(bundle), parent, report, name)).bundle


async def _send(
    origin: RemoteOrigin, candidate: Candidate, scratch: Path, report: Callable[[Progress], None]
) -> Path:
    """Gives its candidate.json on the host."""
    recorded = candidate.recorded
    jars = {recorded.artifacts[jar.name]: jar for jar in candidate.classpath}
    sources = tuple(dict.fromkeys(recorded.source_manifest.values()))
    upload = await origin.call(begin_upload.request(jars=tuple(jars), sources=sources))
    pack = scratch / "upload.zip"
    members = await asyncio.to_thread(_write_pack, pack, candidate, jars, set(upload.lacking))
    size, done = pack.stat().st_size, 0
    async with origin.files() as files, files.writing(bytes(upload.path)) as write:
        for chunk in chunks_of(pack):
            await write(chunk)
            done += len(chunk)
            report(Progress(f"uploading to {origin.name}", done, size))
    sent = replace(recorded, frozen_on=platform.node())
    path = await origin.call(
        finish_upload.request(upload=upload.id, recorded=sent, members=members)
    )
    if upload.lacking:
        lacking = counted(len(upload.lacking), "file")
        report(Progress(f"Uploaded {lacking} ({format_bytes(size)}) that {origin.name} lacked"))
    else:
        report(Progress(f"{origin.name} has every file already"))
    return path


def _write_pack(
    pack: Path, candidate: Candidate, jars: dict[str, Path], lacking: Collection[str]
) -> tuple[Member, ...]:
    manifest = candidate.recorded.source_manifest
    with (
        zipfile.ZipFile(pack, "x", zipfile.ZIP_DEFLATED, strict_timestamps=False) as packed,
        open_zip(candidate.folder / SOURCE_ZIP) as source,
    ):
        by_digest = {manifest[member.filename]: member for member in files_in(source)}
        for digest in sorted(lacking):
            if digest in jars:
                packed.write(jars[digest], digest, zipfile.ZIP_STORED)
                continue
            with (
                open_member(source, by_digest[digest]) as content,
                packed.open(digest, "w", force_zip64=True) as target,
            ):
                shutil.copyfileobj(content, target)
        return tuple(Member(it.filename, it.external_attr, it.date_time) for it in files_in(source))
