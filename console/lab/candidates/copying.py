"""Copying sources and built code into a candidate's folder, hashing on the way."""

import os
import zipfile
from pathlib import Path

from console.base.files import READ_ONLY, chunks_of
from console.base.hashing import sha256_chunks, sha256_file
from console.base.zips import new_member
from console.lab.candidates.selection import checked_name, files_through_links
from console.lab.candidates.stock import Stock


def write_zip(target: Path, files: dict[str, Path]) -> dict[str, str]:
    """Returns the digest of each member, as it was written."""
    digests = {}
    with zipfile.ZipFile(target, "x") as archive:
        for name, path in files.items():
            with new_member(archive, path, name) as stream:
                digests[name] = sha256_chunks(chunks_of(path), stream)
    return digests


def write_jar(entry: Path, target: Path, stock: Stock) -> str:
    """Copy a jar, or zip a folder of classes, unless it is in stock. Returns its digest."""
    if entry.is_dir():
        files = files_through_links(entry)
        write_zip(target, {checked_name(it.relative_to(entry).as_posix(), it): it for it in files})
        if stock.jar(digest := sha256_file(target)):
            target.unlink()
            if not stock.share(digest, target):
                return write_jar(entry, target, Stock(()))
    elif not (stock.has_jars and stock.share(digest := sha256_file(entry), target)):
        with target.open("xb") as stream:
            digest = sha256_chunks(chunks_of(entry), stream)
        original = entry.stat()
        os.utime(target, ns=(original.st_atime_ns, original.st_mtime_ns))
    target.chmod(READ_ONLY)
    return digest
