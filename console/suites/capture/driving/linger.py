"""Predicting, at a worker's close, when the server will let go of its Binlog Dump."""

import time
from collections.abc import Sequence

from console.lab.slots.idle import PairCheck
from console.suites.capture.measures import is_heartbeat
from console.suites.capture.saved import Event, of_kind
from console.suites.capture.verifier import quiet_window
from console.watch.attribution.dumps import (
    heartbeat_period,
    seconds_until_noticed,
    writes_until_noticed,
)
from probes.host.sockets import sockets_on
from probes.records import ProbeError, Session


class LingerForecast:
    """Made once, as soon as a dump's client is gone, and never corrected."""

    def __init__(self, port: int, keepalive_seconds: float) -> None:
        self._port, self._keepalive = port, keepalive_seconds
        self._connected_ns: dict[int, int] = {}
        self.idle_ns: int | None = None

    def observe(self, check: PairCheck, events: Sequence[Event], *, closed: bool) -> None:
        reading = check.source.reading
        dumps = [it for it in reading.sessions if it.is_dump] if reading else []
        for dump in dumps:
            # The server's own age for it counts clock ticks, so it can be a second too high.
            age_ns = max(0, dump.seconds - 1) * 10**9
            self._connected_ns.setdefault(dump.id, check.observed_ns - age_ns)
        if closed and dumps and self.idle_ns is None:
            self.idle_ns = self._predict(dumps[-1], _last_change_ns(events))

    def _predict(self, dump: Session, last_change_ns: int) -> int | None:
        try:
            writes = writes_until_noticed(sockets_on([self._port]), dump, self._port)
        except ProbeError:
            return None
        now_ns = time.time_ns()
        quiet_seconds = (now_ns - max(self._connected_ns[dump.id], last_change_ns)) / 1e9
        if writes is None or is_near_a_heartbeat(quiet_seconds, self._keepalive):
            return None
        return now_ns + round(seconds_until_noticed(quiet_seconds, self._keepalive, writes) * 1e9)


def is_near_a_heartbeat(quiet_seconds: float, keepalive_seconds: float) -> bool:
    """Too near to tell whether it has been sent. A wrong guess would be a whole period off."""
    period = heartbeat_period(keepalive_seconds)
    nearest = max(1, round(quiet_seconds / period)) * period
    return abs(quiet_seconds - nearest) < min(1.0, period / 4)


def _last_change_ns(events: Sequence[Event]) -> int:
    """Any event that the server sends, such as the witness, starts its heartbeat period anew."""
    later = of_kind(events[len(quiet_window(events)) :], "ORIGINAL_RECORD")
    return max((it.get("epoch_ns", 0) for it in later if not is_heartbeat(it)), default=0)
