"""Files that appear whole or not at all, and private folders."""

import errno
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec

CHUNK_BYTES = 1 << 20
PRIVATE, PUBLIC, READ_ONLY = 0o600, 0o644, 0o444
_SIBLING = re.compile(r"\..+-[0-9a-f]{24}", re.DOTALL)


def json_bytes(value: object, *, sort_keys: bool = True) -> bytes:
    """JSON exactly as the batch tools write it."""
    plain = msgspec.to_builtins(value, enc_hook=os.fspath)
    try:  # Python's own indenting is ten times slower.
        text = msgspec.json.format(json.dumps(plain, sort_keys=sort_keys), indent=2)
    except msgspec.DecodeError:  # NaN, or a file name that is not UTF-8.
        text = json.dumps(plain, indent=2, sort_keys=sort_keys)
    return f"{text}\n".encode()


def expanded(typed: str | Path) -> Path:
    """As a shell reads it: `~name` stays as it is where nobody has that name."""
    return Path(os.path.expanduser(typed))  # noqa: PTH111 (pathlib's raises RuntimeError)


def sibling_of(path: Path) -> Path:
    """A fresh hidden name beside `path`, for content that is still being written."""
    return path.with_name(f".{path.name[:48]}-{os.urandom(12).hex()}")


def is_sibling(path: Path) -> bool:
    return _SIBLING.fullmatch(path.name) is not None


def remove_drafts(folder: Path, name: str = "*") -> None:
    """Remove the siblings that killed writers left. No writer of `name` may be at work."""
    for draft in filter(is_sibling, list(folder.glob(f".{name}-*"))):
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink()


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """A failed write names no file by itself."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def disk_of(path: Path) -> Path:
    """The mount point above a path, which need not exist."""
    path = path.resolve()
    return next(it for it in (path, *path.parents) if os.path.ismount(it))


@contextmanager
def _written_aside(path: Path, mode: int) -> Iterator[tuple[BinaryIO, Path]]:
    sibling = sibling_of(path)
    try:
        descriptor = os.open(sibling, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        with os.fdopen(descriptor, "wb") as stream:
            yield stream, sibling
    except OSError as error:
        if error.filename in (None, str(sibling), sibling):
            raise type(error)(error.errno, error.strerror or str(error), str(path)) from error
        raise
    finally:
        sibling.unlink(missing_ok=True)


@contextmanager
def publishing(path: Path, mode: int = PUBLIC, *, in_draft: bool = False) -> Iterator[BinaryIO]:
    """Write a new file. It appears when the block ends; an existing one is an error.

    `in_draft`: its folder is synced later, by `put_in_place`.
    """
    with _written_aside(path, mode) as (stream, sibling):
        yield stream
        stream.flush()
        os.fsync(stream.fileno())
        os.link(sibling, path)
    if not in_draft:
        sync_folder(path.parent)


def publish(path: Path, data: bytes, mode: int = PUBLIC) -> None:
    with publishing(path, mode) as stream:
        stream.write(data)


def replace(path: Path, data: bytes, mode: int = PRIVATE, *, durable: bool = True) -> None:
    """Swap a state file's content in one step. Only a `durable` one outlasts a power cut."""
    with _written_aside(path, mode) as (stream, sibling):
        stream.write(data)
        stream.flush()
        if durable:
            os.fsync(stream.fileno())
        sibling.replace(path)
    if durable:
        sync_folder(path.parent)


def remove_tree(path: Path) -> None:
    """Remove a file, link or folder, if it is there, even one that its maker left read-only."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    path.chmod(0o700)
    for entry in path.iterdir():
        remove_tree(entry)
    path.rmdir()


def private_folder(path: Path, *, durable: bool = True) -> Path:
    """Make a folder, and any missing parent, for this account alone."""
    if not path.is_dir():
        private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        if durable:
            sync_folder(path.parent)
    return path


def open_private(path: Path) -> BinaryIO:
    """Open a file for appending, creating it for this account alone."""
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, PRIVATE), "ab")


def append(
    path: Path, data: bytes, *, durable: bool = False, most_bytes: int | None = None
) -> None:
    """Add to a private file that processes may share. Past `most_bytes`, it becomes NAME.1."""
    with _naming(path), open_private(path) as stream:
        stream.write(data)
        stream.flush()
        if durable:
            os.fsync(stream.fileno())
        if most_bytes and stream.tell() > most_bytes:
            path.replace(f"{path}.1")


def chunks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as stream:
        while chunk := stream.read(CHUNK_BYTES):
            yield chunk


def entries_under(folder: Path, levels: int = 200) -> Iterator[Path]:
    """Everything below `folder` but folders, in path order. Links are listed, never followed.

    So is a folder that cannot be opened or is too deep, which then costs only itself.
    """
    for entry in sorted(folder.iterdir()):
        is_folder = levels and entry.is_dir() and not entry.is_symlink()
        if is_folder and os.access(entry, os.R_OK | os.X_OK):
            yield from entries_under(entry, levels - 1)
        else:
            yield entry


def is_regular(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def sync_folder(folder: Path) -> None:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # A drop box, which may be written to and not listed.
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network file systems cannot.
            raise
    finally:
        os.close(descriptor)
