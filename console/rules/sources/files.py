"""Local files: one, those that a glob matches, or those in a folder. CSV may be compressed."""

import glob
import gzip
import os
import stat
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, cast
from urllib.parse import unquote

import polars as pl

from console.base.errors import BadInput
from console.base.hashing import sha256_file
from console.base.text import counted
from console.base.zips import files_in, open_member, open_zip
from console.rules.sources.csv_files import read_csv
from console.rules.sources.parquet import read_parquet
from console.rules.sources.parquet_footer import MAGIC
from console.rules.sources.rows import Rows, Wanted

MAX_FILES = 10_000
MAX_NOTES = 10
_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_CSV_ENDINGS = tuple(f".{a}{b}" for a in ("csv", "tsv") for b in ("", ".gz", ".zip"))
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def read_files(pattern: Path, sha256: str | None, wanted: Wanted) -> Rows:
    notes: list[str] = []
    if pattern.is_dir():
        root, (found, notes) = pattern, _data_files(pattern)
    elif os.path.lexists(pattern) or not glob.has_magic(str(pattern)):
        return read_file(pattern, pattern.name, sha256, wanted)
    else:
        root = next(folder for folder in pattern.parents if folder.is_dir())
        matches = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
        found = [root / it for it in matches if not (root / it).is_dir()]
    parts = sorted(it.relative_to(root) for it in found)
    if not parts:
        raise BadInput("no file matches it")
    if len(parts) > MAX_FILES:
        raise BadInput(f"more files than the limit of {MAX_FILES}")
    return _read_parts(root, parts, wanted, notes)


def _data_files(folder: Path) -> tuple[list[Path], list[str]]:
    """A folder's Parquet or CSV files, and a finding if it holds others."""
    everything = sorted(_visible_files(folder))
    parquet = [it for it in everything if it.name.lower().endswith(".parquet")]
    text = [it for it in everything if it.name.lower().endswith(_CSV_ENDINGS)]
    if bool(parquet) == bool(text):
        has = "both Parquet and CSV files" if text else "no .parquet, .csv or .tsv file"
        raise BadInput(f"the folder has {has}; choose some with a glob, such as {folder}/part-*")
    if not (others := sorted(set(everything).difference(parquet, text))):
        return parquet or text, []
    count, first = counted(len(others), "file"), others[0].relative_to(folder)
    return parquet or text, [f"{count} not named as Parquet or CSV left out, such as {first}"]


def _visible_files(folder: Path) -> Iterator[Path]:
    """`Path.rglob` passes over a folder that is linked or unreadable, and so over its rows."""
    for path in (it for it in folder.iterdir() if not _is_hidden(it.name)):
        if not path.is_dir():
            yield path
        elif path.is_symlink() and path.resolve() in map(Path.resolve, path.absolute().parents):
            raise BadInput(f"{path} links to a folder that holds it")
        else:
            yield from _visible_files(path)


def _is_hidden(name: str) -> bool:
    """Spark and its kin keep unfinished work under such names."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _read_parts(root: Path, parts: list[Path], wanted: Wanted, notes: list[str]) -> Rows:
    read: dict[Path, Rows] = {}
    count = size = 0
    for number, part in enumerate(parts):
        pairs = (unquote(folder).partition("=") for folder in part.parent.parts)
        partition = {key: None if it == _HIVE_NULL else it for key, sign, it in pairs if sign}
        own = replace(wanted, scratch=wanted.scratch / str(number))
        try:
            read[part] = rows = read_file(root / part, part.name, None, own, partition)
        except BadInput as error:
            raise BadInput(f"{part}: {error}") from error
        count, size = count + rows.count, size + (root / part).stat().st_size
        wanted.check_size(rows=count, size=size)
        wanted = replace(wanted, columns=rows.columns)
    dtypes = _common_types(read, list(wanted.columns))
    notes = notes + [f"{part}: {note}" for part, rows in read.items() for note in rows.notes]
    if more := len(notes[MAX_NOTES:]):
        notes[MAX_NOTES:] = [f"and {counted(more, 'more such finding')}"]
    frame = pl.concat([it.frame.cast(dtypes) for it in read.values()], parallel=False)
    typed = frozenset().union(*(it.typed for it in read.values()))
    delimiter = next((it.delimiter for it in read.values() if it.delimiter != ","), ",")
    return Rows(frame, count, typed, tuple(notes), wanted.columns, delimiter)


def _common_types(read: Mapping[Path, Rows], names: list[str]) -> pl.Schema:
    """A wider type for all might change some file's values, so only NULLs may differ."""
    common, first = pl.Schema(), {}
    for part, rows in read.items():
        for name, (raw, dtype) in zip(names, rows.frame.collect_schema().items(), strict=True):
            if common.get(raw, pl.Null) == pl.Null:
                common[raw], first[raw] = dtype, part
            elif dtype not in (pl.Null, common[raw]):
                raise BadInput(
                    f"the column {name!r} is {common[raw]} in {first[raw]} and {dtype} in {part}"
                )
    return common


def read_file(
    path: Path,
    name: str,
    sha256: str | None,
    wanted: Wanted,
    partition: Mapping[str, str | None] | None = None,
) -> Rows:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise BadInput("not a regular file")
        wanted.check_size(size=status.st_size)
        with path.open("rb") as stream:
            start = stream.read(len(MAGIC))
    except OSError as error:
        raise BadInput(error.strerror) from error
    if sha256 and sha256_file(path) != sha256:
        raise BadInput("its content does not match the recorded digest")
    if name.lower().endswith(".parquet") or (start == MAGIC and not name.lower().endswith(".csv")):
        return read_parquet(path, wanted, partition or {})
    try:
        with _unpacked(path, start) as data:
            return read_csv(data, wanted)
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise BadInput("it is compressed, and damaged or cut short") from error


@contextmanager
def _unpacked(path: Path, start: bytes) -> Iterator[IO[bytes]]:
    if start != _ZIP:
        with gzip.open(path) if start.startswith(_GZIP) else path.open("rb") as data:
            yield cast(IO[bytes], data)
        return
    with ExitStack() as opened:
        try:
            archive = opened.enter_context(open_zip(path))
            members = [it for it in files_in(archive) if not it.filename.startswith("__MACOSX/")]
            if len(members) != 1:
                raise BadInput(
                    "this is a workbook, or a zip that has not just one file; save it as CSV"
                )
            member = opened.enter_context(open_member(archive, members[0]))
        except (RuntimeError, ValueError) as error:
            raise BadInput("the zip needs a password or another program; unpack it") from error
        yield member
