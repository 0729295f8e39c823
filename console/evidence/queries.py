"""Browsing bundles, a page at a time."""

import codecs
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from console.base.errors import BadInput, LabError
from console.base.files import is_regular
from console.base.redaction import SECRETS
from console.batch.bundles import BundleKind, bundle_mark
from console.evidence.contents import contents_of, inside, printable, subfolders
from console.evidence.run_facts import facts_of
from console.lab.actions.registry import query
from console.lab.context import Lab
from console.watch.snapshot import RunPage, RunStatus
from probes.records import Record

PAGE_BYTES = 64 << 10
SEARCH_LEVELS = 3


class BundleFile(Record):
    path: str
    size: int


class FilePage(Record):
    files: tuple[BundleFile, ...]
    total: int


class TextPage(Record):
    text: str
    offset: int
    next_offset: int | None
    size: int
    binary: bool


@query
async def list_files(
    lab: Lab, *, bundle: Path, folder: str = "", offset: int = 0, limit: int = 500
) -> FilePage:
    start = f"{folder}/" * bool(folder)
    sizes = [it for it in contents_of(bundle).sizes.items() if it[0].startswith(start)]
    page = sizes[offset : offset + limit]
    return FilePage(tuple(BundleFile(printable(name), size) for name, size in page), len(sizes))


@query
async def read_file(lab: Lab, *, bundle: Path, path: str, offset: int = 0) -> TextPage:
    """A page ends with a line where it can, and never inside a character or a secret."""
    file = inside(bundle, path)
    if not is_regular(file) or offset < 0:
        raise BadInput(f"{bundle} has no file {path!r} to read from byte {offset}")
    if lab.config_path:
        with suppress(LabError):
            lab.pool.learn_passwords()
    size = file.stat().st_size
    with file.open("rb") as stream:
        if b"\0" in stream.read(PAGE_BYTES // 8):
            return TextPage("", offset, None, size, binary=True)
        stream.seek(offset)
        data = stream.read(PAGE_BYTES)
    if offset + len(data) < size:
        data = data[: data.rfind(b"\n") + 1 or _whole_characters(data)]
        data = data[: SECRETS.safe_cut(data) or len(data)]
    end = offset + len(data)
    text = SECRETS.data(data).decode(errors="backslashreplace")
    return TextPage(text, offset, end if end < size else None, size, binary=False)


def _whole_characters(data: bytes) -> int:
    return codecs.utf_8_decode(data, "replace", False)[1]


@query
async def list_batch_bundles(lab: Lab, *, offset: int = 0, limit: int = 50) -> RunPage:
    found = batch_bundles(lab.config.folders)
    return RunPage(tuple(map(batch_status, found[offset : offset + limit])), len(found))


def batch_bundles(folders: Iterable[Path]) -> list[Path]:
    """Bundles that labdeck did not write, newest first. No file is opened."""
    started: dict[Path, int] = {}
    pending = [(folder.absolute(), 0) for folder in folders]
    while pending:
        folder, level = pending.pop()
        with suppress(OSError):
            if mark := _mark_of(folder):
                if mark[0] != "labdeck":
                    started[folder] = (folder / mark[1]).stat().st_mtime_ns
            elif level < SEARCH_LEVELS:
                pending += [(inner, level + 1) for inner in subfolders(folder)]
    return sorted(started, key=lambda folder: (started[folder], folder), reverse=True)


def batch_status(folder: Path) -> RunStatus:
    """It has no verdict: only `verify` gives one, and that reads every byte."""
    suite, first = _mark_of(folder) or ("", ".")
    name = printable(folder.name)
    written_ns = (folder / first).stat().st_mtime_ns
    status = RunStatus(name, suite, "batch", "ended", printable(folder), written_ns, batch=True)
    try:
        facts = facts_of(contents_of(folder))
    except (BadInput, OSError) as error:
        return replace(status, phase=printable(str(error)))
    slots = tuple(sorted({case.slot for case in facts.cases if case.slot}))
    times = {"started_ns": facts.started_ns or written_ns, "finished_ns": facts.finished_ns}
    return replace(status, slots=slots, cases=facts.cases, **times)


def _mark_of(folder: Path) -> tuple[BundleKind, str] | None:
    return bundle_mark([it.name for it in folder.iterdir() if is_regular(it)])
