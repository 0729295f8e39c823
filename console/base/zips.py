"""Zips. One that anyone may have written is read in bounded memory, with nothing unpacked."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from console.base.files import CHUNK_BYTES
from console.base.hashing import sha256_chunks

MAX_DIRECTORY_BYTES = 32 << 20
# zipfile raises RuntimeError for an encrypted member.
UNREADABLE_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError)


class _ZipReader(io.BufferedReader):
    """zipfile takes the list of members in one read, and needs ten times its size to hold it."""

    def read(self, size: int | None = -1) -> bytes:
        if size and size > MAX_DIRECTORY_BYTES:
            raise ValueError(
                f"its list of files passes the limit of {MAX_DIRECTORY_BYTES >> 20} MiB"
            )
        return super().read(size)


@contextmanager
def open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    with _ZipReader(io.FileIO(path)) as stream, zipfile.ZipFile(stream) as archive:
        yield archive


def files_in(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    return [member for member in archive.infolist() if not member.is_dir()]


def unpacked_bytes(archive: zipfile.ZipFile) -> int:
    """A member is never read past the size that it claims."""
    return sum(member.file_size for member in files_in(archive))


def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    """zipfile bounds its memory only for these two methods."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member.filename} is neither stored nor deflated")
    return archive.open(member)


def member_digests(archive: zipfile.ZipFile) -> dict[str, str]:
    digests: dict[str, str] = {}
    for member in files_in(archive):
        if member.filename in digests:
            raise ValueError(f"it holds {member.filename} twice")
        with open_member(archive, member) as stream:
            digests[member.filename] = sha256_chunks(iter(partial(stream.read, CHUNK_BYTES), b""))
    return digests


def new_member(archive: zipfile.ZipFile, like: Path, name: str, stored: bool = False) -> IO[bytes]:
    """A member to write, with the time, mode and size of the file `like`."""
    member = zipfile.ZipInfo.from_file(like, name, strict_timestamps=False)
    member.compress_type = zipfile.ZIP_STORED if stored else zipfile.ZIP_DEFLATED
    return archive.open(member, "w")
