"""A small value that processes share and rewrite many times a second, in place and unsynced."""

import io
import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from console.base.files import PRIVATE, private_folder

T = TypeVar("T")


def write_slate(path: Path, value: msgspec.Struct) -> None:
    """A full disk costs the value, so keep nothing here that cannot be read again."""
    body = msgspec.json.encode(value)
    line = b"%08x %b\n" % (zlib.crc32(body), body)
    with suppress(OSError):
        try:
            descriptor = os.open(path, os.O_WRONLY)
        except FileNotFoundError:
            private_folder(path.parent)
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, PRIVATE)
        try:
            os.ftruncate(descriptor, os.write(descriptor, line))
        finally:
            os.close(descriptor)


def read_slate(path: Path, kind: type[T]) -> T | None:
    """None if there is none, or it is being written, or another version wrote it."""
    with suppress(OSError, msgspec.DecodeError), io.FileIO(path) as file:
        checksum, _, body = file.readall().partition(b"\n")[0].partition(b" ")
        if checksum == b"%08x" % zlib.crc32(body):
            return msgspec.json.decode(body, type=kind)
    return None
