"""A lease as the batch tools keep it: `lease.json`, and the token files that open one."""

from pathlib import Path

from console.base.documents import read_json
from console.base.files import PRIVATE, json_bytes, publish
from console.base.hashing import sha256_bytes
from console.base.redaction import SECRETS
from probes.records import Record


class LeaseFile(Record):
    created_ns: int
    owner: str
    pid: int
    token: str

    def __repr__(self) -> str:
        return f"LeaseFile({self.owner})"


class _TokenFile(Record):
    token: str


def lease_id(token: str) -> str:
    return sha256_bytes(f"labdeck lease {token}".encode())[:12]


def read_token_file(path: Path) -> str:
    """The id of the lease that a token file opens."""
    token = read_json(path, _TokenFile).token
    SECRETS.add(token)
    return lease_id(token)


def write_token_file(path: Path, slot: str, lease: LeaseFile) -> None:
    """The job runner reads `token`; the capture runner needs all three keys."""
    publish(path, json_bytes({"slot": slot, "owner": lease.owner, "token": lease.token}), PRIVATE)
