"""`archive-index.json`, in each of the shapes that the lab has published."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

import msgspec

from probes.records import Record

_Digest = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}$")]


class Archive(Record):
    file: str
    sha256: str
    members: dict[str, str]


class Index(Record):
    """The shape that labdeck writes."""

    archives: tuple[Archive, ...]


class Listed(NamedTuple):
    zips: Mapping[str, str]
    """Each zip's own digest."""
    members: Mapping[str | None, Mapping[str, str]]
    """Members' digests by zip. Under None are those of an index that names no zip."""


class _Member(Record):
    sha256: _Digest


class _Entry(_Member):
    path: str


class _Entries(Record):
    entries: tuple[_Entry, ...]


class _Zip(_Member):
    entries: dict[str, _Member] | None = None
    members: dict[str, _Member] | None = None


class _Files(Record):
    files: dict[str, _Zip]


def listed_in(document: Any) -> Listed | None:
    """None for a shape that is not known."""
    with suppress(msgspec.ValidationError):
        archives = msgspec.convert(document, Index).archives
        zips = {it.file: it.sha256 for it in archives}
        return Listed(zips, {it.file: it.members for it in archives})
    with suppress(msgspec.ValidationError):
        entries = msgspec.convert(document, _Entries).entries
        return Listed({}, {None: {it.path: it.sha256 for it in entries}})
    with suppress(msgspec.ValidationError):
        return _by_file(msgspec.convert(document, _Files).files)
    with suppress(msgspec.ValidationError):
        return _by_file(msgspec.convert(document, dict[str, _Zip]))
    return None


def _by_file(files: Mapping[str, _Zip]) -> Listed | None:
    members: dict[str | None, Mapping[str, str]] = {
        name: {path: member.sha256 for path, member in listed.items()}
        for name, it in files.items()
        if (listed := it.members if it.entries is None else it.entries) is not None
    }
    return Listed({name: it.sha256 for name, it in files.items()}, members) if members else None
