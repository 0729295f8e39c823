"""Opens a dataset of any kind. Each driver loads only when it is used."""

import asyncio
import stat
from dataclasses import replace
from pathlib import Path

from console.base.errors import BadInput
from console.base.hashing import sha256_file
from console.rules.sources.csv_files import read_csv
from console.rules.sources.datasets import Dataset, LocalFile, S3Object, Table
from console.rules.sources.parquet import MAGIC, read_parquet
from console.rules.sources.rows import Rows, Wanted
from probes.records import ProbeError

_OTHER_FORMATS = {b"PK\x03\x04": "a workbook or a zip archive", b"\x1f\x8b": "gzip data"}


def open_dataset(name: str, dataset: Dataset, wanted: Wanted) -> Rows:
    place = f"dataset {name} ({_location(dataset)})"
    try:
        rows = _open(dataset, wanted)
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from error
    except ProbeError as error:
        raise ProbeError(f"{place}: {error}") from error
    return replace(rows, notes=tuple(f"dataset {name}: {note}" for note in rows.notes))


def _location(dataset: Dataset) -> str:
    if isinstance(dataset, Table):
        return f"table {dataset.table} at {dataset.address!r}"
    return dataset.path if isinstance(dataset, LocalFile) else repr(dataset)


def _open(dataset: Dataset, wanted: Wanted) -> Rows:
    match dataset:
        case LocalFile():
            return _open_file(Path(dataset.path).absolute(), dataset.path, dataset.sha256, wanted)
        case S3Object():
            from console.rules.sources.s3 import download

            path = asyncio.run(download(dataset, wanted))
            return _open_file(path, dataset.key, dataset.sha256, wanted)
        case Table(engine="postgresql"):
            from console.rules.sources.postgres import read_postgres

            return asyncio.run(read_postgres(dataset, wanted))
    from console.rules.sources.mysql import read_mysql

    return asyncio.run(read_mysql(dataset, wanted))


def _open_file(path: Path, name: str, sha256: str | None, wanted: Wanted) -> Rows:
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
        return read_parquet(path, wanted)
    for magic, what in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise BadInput(f"this is {what}; labdeck reads Parquet and plain CSV")
    return read_csv(path, wanted)
