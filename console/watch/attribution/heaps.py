"""Each JVM's heap and GC, reading after reading."""

import time
from collections.abc import Collection

from console.watch.snapshot import Jvm
from probes.host.jvm.counters import Counters, CountersFile
from probes.host.jvm.finding import counters_of
from probes.records import ProbeError, ProcessId

_LONGEST_PAUSE_SECONDS = 30.0


class Heap:
    """What survives is known only just after a collection, so it is kept until the next."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._last: tuple[float, Counters] | None = None
        self._survived: int | None = None

    def after(self, now: Counters, moment: float) -> Jvm:
        then, before = self._last or (moment, None)
        self._last = moment, now
        collections = now.young_collections + now.major_collections
        if collections != (before.young_collections + before.major_collections if before else 0):
            was_major = before is not None and before.major_collections != now.major_collections
            # ZGC has no eden, and a full collection by Serial or Parallel may leave objects in it.
            is_whole = now.collector == "ZGC" or (was_major and now.collector != "G1")
            self._survived = now.heap_used - (0 if is_whole else now.eden_used)
        share = None
        if before and moment > then:
            share = round(min(1.0, (now.gc_seconds - before.gc_seconds) / (moment - then)), 3)
        return Jvm(
            heap_used=now.heap_used,
            heap_max=now.heap_max,
            gc_seconds=round(now.gc_seconds, 3),
            pid=self._pid,
            collector=now.collector,
            threads=now.threads,
            collections=collections,
            major_collections=now.major_collections,
            survived=self._survived,
            gc_share=share,
        )


class _Watched:
    def __init__(self, pid: int) -> None:
        self._pid, self._heap = pid, Heap(pid)
        self._file: CountersFile | None = None
        self._first_seen = self._next_search = time.monotonic()
        self._problem = ""

    def read(self) -> Jvm | str:
        now = time.monotonic()
        try:
            if self._file is None and now >= self._next_search:
                # One that is starting has its counters soon; one that has none is seldom asked.
                self._next_search = now + min((now - self._first_seen) / 2, _LONGEST_PAUSE_SECONDS)
                self._file = counters_of(self._pid)
            if self._file:
                return self._heap.after(self._file.read(), now)
        except ProbeError as error:
            self._file, self._problem = None, str(error)
        return self._problem


class HeapMeter:
    def __init__(self) -> None:
        self._watched: dict[ProcessId, _Watched] = {}

    def read(self, process: ProcessId) -> Jvm | str:
        """Its figures, or why there are none."""
        if process not in self._watched:
            self._watched[process] = _Watched(process.pid)
        return self._watched[process].read()

    def keep_only(self, alive: Collection[ProcessId]) -> None:
        self._watched = {key: it for key, it in self._watched.items() if key in alive}
