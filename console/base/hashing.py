"""SHA-256 digests, of bytes, of files, and of files as they are copied."""

import hashlib
import io
import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import IO, Any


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


class Digesting(io.RawIOBase):
    """Writes to a stream, and keeps the digest. It has no descriptor by which to go round that."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._digest = stream, hashlib.sha256()

    def write(self, data: Any) -> int:
        self._digest.update(data)
        return self._stream.write(data)

    @property
    def sha256(self) -> str:
        return self._digest.hexdigest()


@cache
def own_code_sha256(root: Path = Path(__file__).parents[2]) -> str:
    """Of all that labdeck can run on a lab: the listing that `sha256sum` gives of its files."""
    digests: dict[str, str] = {}
    for package in ("console", "probes"):
        for folder, inner, files in os.walk(root / package):
            inner[:] = [it for it in inner if it not in ("__pycache__", "target")]
            relative = os.path.relpath(folder, root)
            for name in files:
                with open(f"{folder}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
                    digests[f"{relative}/{name}"] = sha256_bytes(file.readall())
    lines = (f"{digests[name]}  {name}\n" for name in sorted(digests))
    return sha256_chunks(map(os.fsencode, lines))
