"""Browsing bundles, a page at a time."""

import codecs
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from console.base.errors import BadInput, LabError
from console.base.files import is_regular
from console.base.redaction import SECRETS
from console.evidence.bundle import HEADER_NAME
from console.evidence.contents import contents_of, inside, printable, subfolders
from console.evidence.dossier import dossier_of
from console.evidence.published import INDEX_NAME
from console.lab.actions import query
from console.lab.context import Lab
from console.watch.snapshot import RunStatus
from probes.records import Record

PAGE_BYTES = 64 << 10
SEARCH_LEVELS = 3
_SUITE_OF_FIRST_FILE = {"plan.json": "command", "before.json": "capture", INDEX_NAME: "published"}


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


class BundlePage(Record):
    runs: tuple[RunStatus, ...]
    total: int


@query
async def list_files(lab: Lab, *, bundle: Path, offset: int = 0, limit: int = 500) -> FilePage:
    sizes = list(contents_of(bundle).sizes.items())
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
async def list_batch_bundles(lab: Lab, *, offset: int = 0, limit: int = 50) -> BundlePage:
    found = batch_bundles(lab.config.folders)
    return BundlePage(tuple(map(batch_status, found[offset : offset + limit])), len(found))


def batch_bundles(folders: Iterable[Path]) -> list[Path]:
    """Bundles that labdeck did not write, newest first. No file is opened."""
    started: dict[Path, int] = {}
    pending = [(folder.absolute(), 0) for folder in folders]
    while pending:
        folder, level = pending.pop()
        with suppress(OSError):
            if is_regular(folder / HEADER_NAME):
                continue
            if first := _first_file(folder):
                started[folder] = (folder / first).stat().st_mtime_ns
            elif level < SEARCH_LEVELS:
                pending += [(inner, level + 1) for inner in subfolders(folder)]
    return sorted(started, key=lambda folder: (started[folder], folder), reverse=True)


def batch_status(folder: Path) -> RunStatus:
    """It has no verdict: only `verify` gives one, and that reads every byte."""
    first = _first_file(folder) or "."
    name, suite = printable(folder.name), _SUITE_OF_FIRST_FILE.get(first, "")
    written_ns = (folder / first).stat().st_mtime_ns
    try:
        dossier = dossier_of(contents_of(folder))
    except (BadInput, OSError) as error:
        phase = printable(str(error))
        return RunStatus(name, suite, "batch", "ended", printable(folder), written_ns, phase=phase)
    return RunStatus(
        name,
        suite,
        "batch",
        "ended",
        printable(folder),
        dossier.started_ns or written_ns,
        dossier.finished_ns,
        slots=tuple(sorted({case.slot for case in dossier.cases if case.slot})),
        cases=dossier.cases,
    )


def _first_file(folder: Path) -> str | None:
    return next((name for name in _SUITE_OF_FIRST_FILE if is_regular(folder / name)), None)
