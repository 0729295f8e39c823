"""Telling what in a project's folder is not its source."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from console.base.files import is_sibling
from console.batch.bundles import HEADER_NAME
from console.config import CONFIG_NAME

Reason = Literal[
    "ignored",
    "excluded",
    "environment",
    "build output",
    "on the classpath",
    "private",
    "holds env values",
    "labdeck's own",
    "link that leaves the source",
    "not a regular file",
]

BROUGHT_HOME = "labdeck-runs"
"""The folder for the bundles of a project's runs on other hosts."""
VERSION_CONTROL = frozenset({".git", ".hg", ".svn", ".jj"})
_HEAD_BYTES = 32 << 10
_ENVIRONMENTS = frozenset({"node_modules", ".tox", ".nox", ".pixi", ".direnv", "__pypackages__"})
_CACHES = re.compile(
    r"__pycache__|.*\.(py[co]|egg-info)|\.coverage|\.DS_Store"
    r"|\.((pytest|mypy|ruff)_cache|hypothesis|gradle|bsp|bloop|metals)"
)
# Beside one of these, a folder of that name is output. Elsewhere it may be a Java package.
_OUTPUT_BESIDE = {
    "target": re.compile(r"src|pom\.xml|.*\.sbt|build\.properties|Cargo\.toml"),
    "build": re.compile(r".*\.gradle(\.kts)?|setup\.py|pyproject\.toml"),
    "dist": re.compile(r"setup\.py|pyproject\.toml|package\.json"),
}
_PRIVATE = re.compile(
    r"\.env(\..*)?(?<!example)(?<!sample)(?<!template)(?<!dist)|.+\.env|\.envrc"
    r"|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|.+\.(key|p12|pfx|jks|keystore|ppk)"
    r"|\.(ssh|aws|gnupg|kube|netrc|pgpass|my\.cnf|mylogin\.cnf|npmrc|pypirc|git-credentials)"
    rf"|credentials\.json|{re.escape(CONFIG_NAME)}",
    re.IGNORECASE,
)
_PRIVATE_KEY = re.compile(
    rb'(^|"private_key": *")-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----', re.MULTILINE
)
_LEASE_TOKEN = re.compile(rb'\{\s*"owner": ".*",\s*"slot": ".*",\s*"token": "')
_OWN_REPORT = re.compile(
    rb'<testsuite [^>]*\bname="labdeck\.|<meta name="generator" content="labdeck'
)


def is_lab(names: Collection[str]) -> bool:
    return "pool.json" in names and CONFIG_NAME in names


def is_python_environment(folder: Path) -> bool:
    return any(os.access(folder / mark, os.F_OK) for mark in ("pyvenv.cfg", "conda-meta"))


def folder_kind(folder: Path, beside: Collection[str]) -> Reason | None:
    """Folders that git tracks are source whatever this says, unless they are private."""
    name, inside = folder.name, {it.name for it in folder.iterdir()}
    if _PRIVATE.fullmatch(name) and not is_python_environment(folder):
        return "private"
    if name in _ENVIRONMENTS or is_python_environment(folder):
        return "environment"
    is_output = name in _OUTPUT_BESIDE and any(map(_OUTPUT_BESIDE[name].fullmatch, beside))
    # A module of sbt or Gradle needs no file of its own.
    is_output |= name == "target" and ("streams" in inside or folder.parent.name == "project")
    is_output |= name == "build" and "tmp" in inside and not inside.isdisjoint(("classes", "libs"))
    if is_output or _CACHES.fullmatch(name) or "CACHEDIR.TAG" in inside:
        return "build output"
    if is_lab(inside) or is_sibling(folder) or _is_evidence(name, inside):
        return "labdeck's own"
    return None


def _is_evidence(name: str, inside: set[str]) -> bool:
    """A bundle, an archive, a candidate, or the log of a candidate's build."""
    return (
        name == BROUGHT_HOME
        or (HEADER_NAME in inside and not inside.isdisjoint(("manifest.json", "candidate")))
        or any(it.startswith("archive-index") for it in inside)
        or {"candidate.json", "source.zip"} <= inside
        or (name.endswith("-build") and inside <= {"build.log"})
    )


def file_kind(path: Path) -> Reason | None:
    if _PRIVATE.fullmatch(path.name):
        return "private"
    if _CACHES.fullmatch(path.name):
        return "build output"
    with path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
        if path.suffix == ".json" and b'"case_id"' in head and b'"env"' in head + stream.read():
            return "holds env values"
    if (b"PRIVATE KEY" in head and _PRIVATE_KEY.search(head)) or _LEASE_TOKEN.match(head):
        return "private"
    if head.lstrip().startswith(b"<") and _OWN_REPORT.search(head, 0, 1024):
        return "labdeck's own"
    return None
