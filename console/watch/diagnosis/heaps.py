"""A JVM whose heap is filling, or that does little but collect."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from console.base.text import format_bytes, format_duration
from console.watch.diagnosis.blame import blamed
from console.watch.diagnosis.recent import KEPT_SECONDS, Recent
from console.watch.snapshot import Diagnosis, Jvm, Snapshot, Worker

# Shares of the heap's limit.
_HIGH, _FULL, _LEAST_RISE, _RECOVERY = 0.6, 0.95, 0.02, 0.15
_NOISE, _NOISE_SECONDS = 0.3, 6
_SHORTEST_TREND_SECONDS = 3
_FEWEST_COLLECTIONS = 3
_THRASH_SHARE, _THRASH_SECONDS = 0.5, 5


class _Point(NamedTuple):
    seconds: float
    """Before now, so never above 0."""
    survived: int
    is_major: bool


def filling_heaps(recent: Recent) -> Iterator[Diagnosis]:
    """Only a collection of the whole heap tells a leak from garbage that has grown old."""
    for worker in recent.now.workers:
        for jvm in worker.jvms:
            if jvm.survived is None or jvm.survived < _HIGH * jvm.heap_max:
                continue
            if outlook := _outlook(_collections(recent, worker, jvm), jvm.heap_max):
                kept = f"{format_bytes(jvm.survived)} of {format_bytes(jvm.heap_max)}"
                message = f"is filling its heap: {kept} survives collection, {outlook}"
                yield _about(recent.now, worker, jvm, "heap_full", message)


def thrashing_collectors(recent: Recent) -> Iterator[Diagnosis]:
    for worker in recent.now.workers:
        for jvm in worker.jvms:
            if jvm.gc_seconds < _THRASH_SHARE * _THRASH_SECONDS:
                continue
            ago, first = next(_readings(recent, worker, jvm, 2 * _THRASH_SECONDS))
            spent = jvm.gc_seconds - first.gc_seconds
            # One long pause is counted only at its end, and is no thrashing.
            is_constant = jvm.collections - first.collections >= _FEWEST_COLLECTIONS
            # Pauses are timed by the clock, so a JVM that is starved of CPU has long ones too.
            is_at_work = (worker.cpu or 0) >= _THRASH_SHARE
            is_cramped = (jvm.survived or 0) >= _HIGH * jvm.heap_max and (
                jvm.major_collections - first.major_collections >= _FEWEST_COLLECTIONS
            )
            is_long = -ago >= _THRASH_SECONDS and spent >= _THRASH_SHARE * -ago
            if is_constant and is_long and (is_at_work or is_cramped):
                used = f"{format_bytes(jvm.heap_used)} of {format_bytes(jvm.heap_max)}"
                share = f"{min(1, spent / -ago):.0%}"
                message = f"spends {share} of its time collecting garbage, with {used} in use"
                yield _about(recent.now, worker, jvm, "gc_thrash", message)


def _about(now: Snapshot, worker: Worker, jvm: Jvm, kind: str, message: str) -> Diagnosis:
    found = blamed(Diagnosis(kind, "", pid=worker.pid), now)
    whose = f"case {found.case}" if found.case else worker.label
    if found.owner:
        whose += f", in {found.owner}'s run" if found.run else f", on {found.owner}'s slot"
    sentence = f"JVM {jvm.pid} ({whose}) {message}."
    return Diagnosis(kind, sentence, pid=jvm.pid, case=found.case, run=found.run, slot=found.slot)


def _readings(
    recent: Recent, worker: Worker, jvm: Jvm, seconds: float
) -> Iterator[tuple[float, Jvm]]:
    for snapshot in recent.within(seconds):
        for each in snapshot.workers:
            if (each.pid, each.start) == (worker.pid, worker.start):
                ago = (snapshot.taken_ns - recent.now.taken_ns) / 1e9
                yield from ((ago, it) for it in each.jvms if it.pid == jvm.pid)


def _collections(recent: Recent, worker: Worker, jvm: Jvm) -> list[_Point]:
    """The first reading, and each that followed a collection."""
    readings = list(_readings(recent, worker, jvm, KEPT_SECONDS))
    return [
        _Point(readings[0][0], readings[0][1].survived or 0, False),
        *(
            _Point(ago, now.survived or 0, now.major_collections != before.major_collections)
            for (_, before), (ago, now) in pairwise(readings)
            if now.collections != before.collections
        ),
    ]


def _outlook(points: list[_Point], limit: int) -> str | None:
    # What was freed later was garbage all along, so each point is lowered to the least since.
    floors = list(accumulate(reversed([it.survived for it in points]), min))[::-1]
    majors = [at for at, point in enumerate(points) if point.is_major]
    if not majors or (floor := floors[last := majors[-1]]) < _HIGH * limit:
        return None
    peaks = (points[at].survived for at in majors)
    falls = zip(peaks, (floors[at] for at in majors), strict=True)
    recovered_from = max((peak for peak, low in falls if peak - low > _RECOVERY * limit), default=0)
    if floor < recovered_from + _LEAST_RISE * limit:
        return None
    times = [it.seconds for it in points[: last + 1]]
    if rate := _steady_rise(times, floors[: last + 1], limit):
        expected = (limit - floor) / rate
        if -times[-1] <= 2 * expected + _SHORTEST_TREND_SECONDS:  # Else it has stopped growing.
            left = format_duration(max(1, expected + times[-1]))
            pace = f"{format_bytes(60 * rate)} a minute"
            return f"and that grows by {pace}, so it has about {left} left"
    is_full = len(majors) >= _FEWEST_COLLECTIONS and floors[majors[-3]] >= _FULL * limit
    return "so it may run out at any moment" if is_full else None


def _steady_rise(times: list[float], floors: list[int], limit: int) -> float | None:
    """Bytes a second, over the longest span in each third of which the floor rose."""

    def floor_at(moment: float) -> float:
        after = min(max(1, bisect_left(times, moment)), len(times) - 1)
        share = (moment - times[after - 1]) / (times[after] - times[after - 1])
        return floors[after - 1] + share * (floors[after] - floors[after - 1])

    end, span = times[-1], times[-1] - times[0]
    while span >= _SHORTEST_TREND_SECONDS:
        if sum(moment > end - span for moment in times) < _FEWEST_COLLECTIONS:
            break
        levels = [floor_at(end - span * third / 3) for third in (3, 2, 1, 0)]
        rise = levels[-1] - levels[0]
        # Garbage that one reading happens to catch can pass for a small rise over a short span.
        is_clear = rise >= limit * max(_LEAST_RISE, min(_NOISE, _NOISE_SECONDS / span))
        goes_on = floor_at(end - span / 10) < levels[-1]
        if is_clear and goes_on and all(b - a >= rise / 6 for a, b in pairwise(levels)):
            return rise / span
        span /= 2
    return None
