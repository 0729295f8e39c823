"""The capture runner's `resources.json`: a list of its snapshots of one slot."""

from pathlib import PurePosixPath
from typing import Annotated

import msgspec

from probes.records import Record


class _Mapping(Record):
    connection_id: str
    command: str
    worker_socket_match: bool


class BatchServer(Record):
    """One server, in `mysql -N -B` text. A part that is None was not read."""

    identity: str | None = None
    sessions: str | None = None
    transactions: str | None = None
    owner_lock_connection: str | None = None
    socket_mappings: tuple[_Mapping, ...] = ()

    @property
    def slot(self) -> str | None:
        """A datadir is ROOT/SLOT/ROLE/data."""
        fields = (self.identity or "").split("\t")
        parts = PurePosixPath(fields[2]).parts if len(fields) > 2 else ()
        return parts[-3] if len(parts) > 3 else None


class _Sockets(Record):
    pid: int
    parent_owned_and_alive: bool = False


class BatchSnapshot(Record):
    observed_ns: Annotated[int, msgspec.Meta(ge=0, le=(1 << 63) - 1)]
    instances: dict[str, BatchServer] = msgspec.field(default_factory=dict)
    worker_sockets: _Sockets | None = None
