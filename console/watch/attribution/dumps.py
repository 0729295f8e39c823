"""Why a Binlog Dump session outlives its client, and for how long.

An idle dump thread never reads its socket, so it ends only when a write fails. On a quiet source
the only writes are heartbeats.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from console.base.text import format_duration
from console.watch.snapshot import SlotStatus
from probes.host.sockets import client_endpoint
from probes.records import Session, Socket

_PERIOD_PER_KEEPALIVE = 0.8


def heartbeat_period(keepalive_seconds: float) -> float:
    """What Debezium asks of the server."""
    return _PERIOD_PER_KEEPALIVE * keepalive_seconds


def writes_until_noticed(table: Iterable[Socket], dump: Session, port: int) -> int | None:
    """From the server's end of the dump's connection. None while the client is there."""
    if (client := client_endpoint(dump)) is None:
        return None
    ends = (it for it in table if it.local_port == port and it.remote_port == client[1])
    if (end := next(ends, None)) is None:
        return 1  # The client reset the connection, so the next write fails.
    # After an orderly close the first write succeeds, and only draws the reset.
    return None if end.state == "established" else 2


def seconds_until_noticed(dump_age_seconds: float, keepalive_seconds: float, writes: int) -> float:
    """Heartbeats count from the dump's start, as long as the binlog has not moved since."""
    period = heartbeat_period(keepalive_seconds)
    return writes * period - dump_age_seconds % period


def explain(
    dump: Session, whose: str, keepalive_seconds: float, writes: int, *, is_assumed: bool = False
) -> str:
    wait = seconds_until_noticed(dump.seconds, keepalive_seconds, writes)
    return (
        f"Binlog Dump session {dump.id} was {whose}; its client is gone, and the server should "
        f"notice in about {format_duration(wait)}, at its {'next' if writes == 1 else 'second'} "
        f"heartbeat (keepalive {keepalive_seconds:g} s{', assumed' * is_assumed})"
    )


def with_dump_explained(slot: SlotStatus, sessions: Iterable[Session]) -> SlotStatus:
    """A lingering dump is the one cause that only attribution can put into words."""
    notes = [it.note for it in sessions if it.note and it.server.startswith(f"{slot.id}/")]
    if not notes:
        return slot
    if slot.state in ("draining", "dirty", "overdue"):
        return replace(slot, why=f"{notes[0]}; the slot waits until it is seen idle.")
    return replace(slot, why=f"{slot.why.removesuffix('.')}; {notes[0]}.")
