"""A JSON file whose `sha256` is the digest of the file as it would be without that key."""

from pathlib import Path
from typing import Any

from console.base.documents import read_json
from console.base.errors import BadInput
from console.base.files import json_bytes
from console.base.hashing import sha256_bytes, sha256_file

MAX_LIST_BYTES = 64 << 20


def sealed_bytes(document: dict[str, Any], *, sort_keys: bool) -> bytes:
    bare = {key: value for key, value in document.items() if key != "sha256"}
    seal = sha256_bytes(json_bytes(bare, sort_keys=sort_keys))
    return json_bytes({**bare, "sha256": seal}, sort_keys=sort_keys)


def read_sealed(path: Path, *, sort_keys: bool) -> dict[str, Any]:
    """Raise BadInput if any byte has changed, be it only a space."""
    document = read_json(path, dict[str, Any], MAX_LIST_BYTES)
    if sha256_bytes(sealed_bytes(document, sort_keys=sort_keys)) != sha256_file(path):
        raise BadInput(f"{path} does not have the digest that it records for itself")
    return document
