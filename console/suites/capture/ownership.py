"""Which of the servers' connections were tied to the live worker's own sockets."""

from collections.abc import Iterator, Sequence
from typing import Any

from console.suites.capture.saved import Event, SavedSnapshot, first, instance, of_kind
from probes.records import Record

SCOPE = "exclusive slot and trusted live Popen worker; not HA isolation proof"


class Ownership(Record):
    scope: str
    dump_connections_observed: list[str]
    dump_connections_mapped: list[str]
    source_jdbc_connections_mapped: list[str]
    owner_connections_observed: list[str]
    owner_connections_mapped: list[str]
    dump_mapping_complete: bool
    owner_mapping_complete: bool


def ownership_of(events: Sequence[Event], samples: Sequence[SavedSnapshot]) -> Ownership:
    pid = first(events, "BEFORE_START").get("pid")
    trusted = [sample for sample in samples if _is_trusted(sample, pid)]
    on_source, on_state = _matched(trusted, "source"), _matched(trusted, "state")
    dumps = dumps_in(samples)
    asleep = {
        it["connection_id"] for it in _mappings(samples, "source") if it["command"] == "Sleep"
    }
    not_the_engines = {
        row.get("connection_id")
        for event in of_kind(events, "APPLICATION_SOURCE_OPEN")
        for row in event.get("identity", ())
    }
    holders = (instance(sample, "state").get("owner_lock_connection") or "" for sample in samples)
    owners = {holder.strip() for holder in holders} - {"", "NULL"}
    return Ownership(
        scope=SCOPE,
        dump_connections_observed=sorted(dumps),
        dump_connections_mapped=sorted(dumps & on_source),
        source_jdbc_connections_mapped=sorted((asleep & on_source) - not_the_engines),
        owner_connections_observed=sorted(owners),
        owner_connections_mapped=sorted(owners & on_state),
        dump_mapping_complete=bool(dumps) and dumps <= on_source,
        owner_mapping_complete=bool(owners) and owners <= on_state,
    )


def dumps_in(samples: Sequence[SavedSnapshot]) -> set[str]:
    sessions = _mappings(samples, "source")
    return {it["connection_id"] for it in sessions if it["command"].startswith("Binlog Dump")}


def _is_trusted(sample: SavedSnapshot, pid: object) -> bool:
    """A pid names the worker only while its parent has not reaped it."""
    sockets = sample.get("worker_sockets", {})
    return (
        pid is not None
        and sockets.get("pid") == pid
        and sockets.get("parent_owned_and_alive") is True
        and sockets.get("exit_code") == 0
    )


def _mappings(samples: Sequence[SavedSnapshot], role: str) -> Iterator[dict[str, Any]]:
    for sample in samples:
        yield from instance(sample, role).get("socket_mappings", ())


def _matched(samples: Sequence[SavedSnapshot], role: str) -> set[str]:
    return {it["connection_id"] for it in _mappings(samples, role) if it["worker_socket_match"]}
