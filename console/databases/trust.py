"""The distant servers that this account has accepted, each by its certificate or as having none."""

from pathlib import Path
from typing import Literal

from console.base.documents import read_json, write_state
from console.base.hashing import sha256_bytes
from console.base.log import state_folder
from console.databases.urls import ServerUrl
from probes.records import Record

NO_TLS = "none"


class Accepted(Record):
    version: Literal[1]
    server: str
    fingerprint: str
    """Its certificate's SHA-256, or NO_TLS."""


def accepted(url: ServerUrl) -> str | None:
    return read_json(path, Accepted).fingerprint if (path := _path(url)).exists() else None


def accept(url: ServerUrl, fingerprint: str) -> None:
    write_state(_path(url), Accepted(1, url.name, fingerprint))


def forget(url: ServerUrl) -> bool:
    known = _path(url).exists()
    _path(url).unlink(missing_ok=True)
    return known


def described(fingerprint: str) -> str:
    if fingerprint == NO_TLS:
        return "offers no TLS, so the network can read and alter what is sent"
    return f"has a certificate with the SHA-256 {fingerprint}"


def trust_command(url: ServerUrl) -> str:
    scheme, tunnel = "postgresql" if url.postgres else "mysql", f" --ssh {url.via}"
    return f"labdeck trust {scheme}://{url.place}{tunnel if url.via else ''}"


def _path(url: ServerUrl) -> Path:
    return state_folder() / "trusted" / f"{sha256_bytes(url.name.lower().encode())[:32]}.json"
