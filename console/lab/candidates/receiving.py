"""Taking in a candidate frozen on another machine, which sends only what this one lacks."""

import asyncio
import os
import time
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import IO, Annotated

from msgspec import Meta
from msgspec.structs import replace

from console.base.drafts import draft_folder
from console.base.errors import BadInput, LabError
from console.base.files import CHUNK_BYTES, READ_ONLY, open_private
from console.base.hashing import sha256_chunks, sha256_file
from console.base.zips import UNREADABLE_ZIP, open_member, open_zip
from console.lab.actions.registry import action
from console.lab.candidates.automatic import automatic_folder, keep_automatic
from console.lab.candidates.candidate import SOURCE_ZIP, CandidateFile, Digest
from console.lab.candidates.listing import known_candidates
from console.lab.candidates.stock import Stock
from console.lab.context import Lab
from probes.records import Record

_ABANDONED_SECONDS = 86400


class Upload(Record):
    id: str
    path: Path
    """An empty file, for a zip of the lacking files, each named by its digest."""
    lacking: tuple[str, ...]


class Member(Record):
    """What source.zip keeps of a file beside its bytes."""

    name: str
    attributes: int
    date_time: tuple[int, int, int, int, int, int]


@action
async def begin_upload(
    lab: Lab, *, jars: tuple[Digest, ...], sources: tuple[Digest, ...]
) -> Upload:
    lab.pool  # noqa: B018 (a host without a lab says so before anything is sent)
    parent = automatic_folder(lab).resolve()
    parent.mkdir(parents=True, exist_ok=True)
    for earlier in parent.glob(".upload-*.zip"):
        with suppress(OSError):
            if time.time() - earlier.stat().st_mtime > _ABANDONED_SECONDS:
                earlier.unlink()
    stock = Stock(known_candidates(lab))
    lacking = [digest for digest in jars if not stock.jar(digest)]
    with ExitStack() as opened:
        members = _Members(opened)
        lacking += [it for it in sources if not members.holds(stock.sources.get(it), it)]
    upload = os.urandom(8).hex()
    open_private(path := _upload_path(lab, upload)).close()
    return Upload(upload, path, tuple(dict.fromkeys(lacking)))


@action
async def finish_upload(
    lab: Lab,
    *,
    upload: Annotated[str, Meta(pattern=r"^[0-9a-f]{16}$")],
    recorded: CandidateFile,
    members: tuple[Member, ...],
) -> Path:
    """Put the candidate together, with every file checked, and give its candidate.json."""
    pack = _upload_path(lab, upload)
    try:
        return await asyncio.to_thread(_assemble, lab, pack, recorded, members)
    except (*UNREADABLE_ZIP, KeyError) as error:
        if isinstance(error, OSError):
            raise
        raise LabError(f"the upload is not whole ({error}); run it again") from error
    finally:
        pack.unlink(missing_ok=True)


def _upload_path(lab: Lab, upload: str) -> Path:
    return automatic_folder(lab).resolve() / f".upload-{upload}.zip"


def _assemble(lab: Lab, pack: Path, recorded: CandidateFile, members: tuple[Member, ...]) -> Path:
    if sorted(it.name for it in members) != sorted(recorded.source_manifest):
        raise BadInput("the upload's files are not those of its manifest")
    stock, artifacts = Stock(known_candidates(lab)), {}
    with ExitStack() as opened, draft_folder(pack.parent) as draft:
        zips = _Members(opened)
        sent = set(zips.archive(pack).namelist())
        for number, jar in enumerate(recorded.classpath):
            name, digest = f"classpath-{number}.jar", recorded.artifacts[Path(jar).name]
            artifacts[name] = digest
            if not stock.share(digest, draft / name):
                with (draft / name).open("xb") as target:
                    if digest in sent or not (elsewhere := stock.jar(digest)):
                        zips.copy((pack, digest), digest, target)
                    else:
                        with elsewhere.open("rb") as content:
                            _copy(content, digest, target)
                (draft / name).chmod(READ_ONLY)
        with zipfile.ZipFile(draft / SOURCE_ZIP, "x") as archive:
            for member in members:
                digest = recorded.source_manifest[member.name]
                entry = zipfile.ZipInfo(member.name, member.date_time)
                entry.external_attr, entry.compress_type = member.attributes, zipfile.ZIP_DEFLATED
                place = (pack, digest) if digest in sent else stock.sources[digest]
                entry.file_size = zips.archive(place[0]).getinfo(place[1]).file_size
                with archive.open(entry, "w") as stream:
                    zips.copy(place, digest, stream)
        jars = tuple(artifacts)
        artifacts[SOURCE_ZIP] = sha256_file(draft / SOURCE_ZIP)
        whole = replace(recorded, artifacts=artifacts, classpath=jars)
        return keep_automatic(draft, whole, pack.parent).path


class _Members:
    """Reads the members of zips, each of which is opened once."""

    def __init__(self, opened: ExitStack) -> None:
        self.archive = cache(lambda path: opened.enter_context(open_zip(path)))

    def copy(self, place: tuple[Path, str], digest: str, target: IO[bytes] | None) -> None:
        archive = self.archive(place[0])
        with open_member(archive, archive.getinfo(place[1])) as content:
            _copy(content, digest, target)

    def holds(self, place: tuple[Path, str] | None, digest: str) -> bool:
        with suppress(*UNREADABLE_ZIP, KeyError):
            if place:
                self.copy(place, digest, None)
                return True
        return False


def _copy(content: IO[bytes], digest: str, target: IO[bytes] | None) -> None:
    chunks: Iterator[bytes] = iter(partial(content.read, CHUNK_BYTES), b"")
    if sha256_chunks(chunks, target) != digest:
        raise ValueError(f"no file has the digest {digest[:12]}")
