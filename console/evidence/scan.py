"""Looking for secrets in a file, and inside whatever archives it holds."""

import bz2
import gzip
import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import zstandard

from console.base.files import CHUNK_BYTES
from console.base.redaction import SECRETS
from console.base.zips import open_member

MAX_DEPTH = 6
MAX_EXPANDED_BYTES = 8 << 30
MAX_MEMBERS = 500_000
HEAD_BYTES = 8192

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda stream: zstandard.ZstdDecompressor().stream_reader(
        stream, read_across_frames=True, closefd=False
    ),
}
_ZIP = b"PK\x03\x04"
# A zip may follow these: an executable jar, a zipapp, a jmod.
_LAUNCHERS = (b"#!", b"JM\x01\x00")
# zipfile raises RuntimeError for an encrypted member.
UNREADABLE = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, zstandard.ZstdError),
    *(OSError, EOFError, RuntimeError, ValueError),
)


class _Objection(Exception):
    pass


def is_binary(path: Path, *, is_log: bool = False) -> bool:
    """Whether replacing bytes in the file could break it or miss a compressed secret."""
    with path.open("rb") as stream:
        head = stream.read(HEAD_BYTES)
        if head.startswith(_LAUNCHERS) and zipfile.is_zipfile(stream):
            return True
    is_data = _is_tar(head) if is_log else b"\0" in head  # Programs print a stray NUL.
    return is_data or head.startswith((_ZIP, *_DECOMPRESSORS))


def _may_hold_files(head: bytes) -> bool:
    return head.startswith((_ZIP, *_LAUNCHERS, *_DECOMPRESSORS)) or _is_tar(head)


def _is_tar(head: bytes) -> bool:
    return head[257:265] in (b"ustar\x0000", b"ustar  \x00")


class SecretScan:
    """Checks files against the known secrets, and counts what it opened."""

    def __init__(self) -> None:
        self.checked = 0
        self._expanded = 0
        self._members = 0

    def objection_to(self, path: Path) -> str | None:
        """Why the file must not be published; None if all of it was read and is clean."""
        self._expanded = self._members = 0
        with path.open("rb") as stream:
            try:
                self._scan(stream, "", 0)
            except _Objection as objection:
                return SECRETS.text(str(objection))
            except UNREADABLE as error:
                return SECRETS.text(f"cannot be searched for secrets ({error})")
        return None

    def _scan(self, stream: IO[bytes], member: str, depth: int) -> None:
        self.checked += 1
        self._members += 1
        if depth > MAX_DEPTH or self._members > MAX_MEMBERS:
            raise _Objection(f"is past the limits of {MAX_DEPTH} levels or {MAX_MEMBERS} members")
        head = stream.read(HEAD_BYTES)
        chunks = self._chunks(head, stream, depth)
        if not _may_hold_files(head):
            self._search(chunks, member)
        elif depth == 0:
            self._search(chunks, member)
            self._open(stream, head, member, depth)
        else:
            # An archive needs seeking, which a decompressing stream does slowly or not at all.
            with tempfile.SpooledTemporaryFile(16 * CHUNK_BYTES) as copy:
                for chunk in chunks:
                    copy.write(chunk)
                copy.seek(0)
                self._search(self._chunks(b"", copy, 0), member)
                self._open(copy, head, member, depth)

    def _open(self, stream: IO[bytes], head: bytes, member: str, depth: int) -> None:
        stream.seek(0)
        for name, inner in _members(stream, head):
            with inner:
                self._scan(inner, "!".join(filter(None, (member, name))), depth + 1)

    def _chunks(self, head: bytes, stream: IO[bytes], depth: int) -> Iterator[bytes]:
        chunk = head or stream.read(CHUNK_BYTES)
        while chunk:
            self._expanded += len(chunk) if depth else 0
            if self._expanded > MAX_EXPANDED_BYTES:
                raise _Objection(f"expands past the limit of {MAX_EXPANDED_BYTES >> 30} GiB")
            yield chunk
            chunk = stream.read(CHUNK_BYTES)

    @staticmethod
    def _search(chunks: Iterator[bytes], member: str) -> None:
        if SECRETS.found_in(chunks):
            raise _Objection("holds a secret" + (f" in {member}" if member else ""))


def _members(stream: IO[bytes], head: bytes) -> Iterator[tuple[str, IO[bytes]]]:
    if magic := next((magic for magic in _DECOMPRESSORS if head.startswith(magic)), None):
        yield "", _DECOMPRESSORS[magic](stream)
    elif _is_tar(head):
        with tarfile.open(fileobj=stream, mode="r:") as tar:
            for item in tar:
                if item.isfile() and (inner := tar.extractfile(item)):
                    yield item.name, inner
    elif head.startswith(_ZIP) or zipfile.is_zipfile(stream):
        with zipfile.ZipFile(stream) as archive:
            for entry in archive.infolist():
                if not entry.is_dir():
                    yield entry.filename, open_member(archive, entry)
