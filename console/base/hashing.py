"""SHA-256 digests, of bytes, of files, and of files as they are copied."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import IO


def sha256_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def sha256_file(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def sha256_chunks(chunks: Iterable[bytes], copy: IO[bytes] | None = None) -> str:
    """The digest of exactly the bytes that are written to `copy`."""
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
        if copy:
            copy.write(chunk)
    return digest.hexdigest()
