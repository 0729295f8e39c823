"""Heap and GC from the file in which HotSpot keeps its counters. Reading it pauses nothing."""

import os
import re
import struct
from pathlib import Path

from probes.records import ProbeError, Record

MAX_FILE_BYTES = 2 << 20
"""The most that -XX:PerfDataMemorySize allows."""
_MAGIC, _MAJOR_VERSION = b"\xca\xfe\xc0\xc0", 2
_FILE_HEADER = "7x?16xii"
_ENTRY_HEADER = "iiic3xi"
_SPACE = re.compile(r"sun\.gc\.generation\.\d\.space\.\d\.used")
_COLLECTOR = re.compile(r"sun\.gc\.collector\.(\d)\.invocations")
_YOUNG_COLLECTOR = "0"


class Counters(Record):
    collector: str
    heap_used: int
    heap_max: int
    eden_used: int
    """The part that no collection has looked at yet."""
    young_collections: int
    major_collections: int
    """Those of the whole heap. ZGC and G1's concurrent cycles count each of their pauses."""
    gc_seconds: float
    threads: int
    started_ms: int
    attachable: bool


class Entry(Record):
    offset: int
    text: str | None
    """None for a number, which is read afresh each time."""


def parse_entries(data: bytes) -> tuple[str, dict[str, Entry]]:
    """The file's byte order, for `struct`, and its counters by name. Raises ProbeError."""
    if data[:4] != _MAGIC or data[5:6] != bytes([_MAJOR_VERSION]):
        raise ProbeError("its counters file is not in HotSpot's format")
    order, entries = "<" if data[4] else ">", {}
    try:
        ready, at, count = struct.unpack_from(order + _FILE_HEADER, data)
        if not ready:
            raise ProbeError("it is still starting")
        for _ in range(count):
            length, name_at, size, kind, value_at = struct.unpack_from(
                order + _ENTRY_HEADER, data, at
            )
            value_end = value_at + (size or 8)
            if not (at > 0 and 0 < name_at < value_at < value_end <= length <= len(data) - at):
                raise ProbeError("its counters file is damaged")
            name = _text(data[at + name_at : at + value_at])
            if size:
                entries[name] = Entry(at + value_at, _text(data[at + value_at : at + value_end]))
            elif kind == b"J":
                entries[name] = Entry(at + value_at, None)
            at += length
    except struct.error as error:
        raise ProbeError("its counters file is damaged") from error
    return order, entries


def _text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace")


class CountersFile:
    """Finds its counters once, and from then on reads only those. Raises ProbeError."""

    def __init__(self, path: Path) -> None:
        self._path = os.fspath(path)
        order, entries = parse_entries(self._read(MAX_FILE_BYTES))
        numbers = {name: it.offset for name, it in entries.items() if it.text is None}
        texts = {name: it.text for name, it in entries.items() if it.text is not None}
        self._collector = _collector_name(texts)
        self._attachable = texts.get("sun.rt.jvmCapabilities", "").startswith("1")
        collectors = {found[1] for name in numbers if (found := _COLLECTOR.fullmatch(name))}
        major = collectors - {_YOUNG_COLLECTOR}
        wanted = {
            "used": [name for name in numbers if _SPACE.fullmatch(name)],
            "eden": ["sun.gc.generation.0.space.0.used"],
            "young_max": ["sun.gc.generation.0.maxCapacity"],
            "old_max": ["sun.gc.generation.1.maxCapacity"],
            "young": [f"sun.gc.collector.{_YOUNG_COLLECTOR}.invocations"],
            "major": [f"sun.gc.collector.{number}.invocations" for number in major],
            "gc_ticks": [f"sun.gc.collector.{number}.time" for number in collectors],
            "frequency": ["sun.os.hrt.frequency"],
            "threads": ["java.threads.live"],
            "started": ["sun.rt.createVmBeginTime"],
        }
        self._offsets = {
            key: [numbers[name] for name in names if name in numbers]
            for key, names in wanted.items()
        }
        if not all(self._offsets[key] for key in ("used", "old_max", "frequency")):
            raise ProbeError("its counters say nothing of its heap")
        self._number = struct.Struct(order + "q")
        self._end = max(at for offsets in self._offsets.values() for at in offsets) + 8

    def read(self) -> Counters:
        data, unpack = self._read(self._end), self._number.unpack_from
        if len(data) < self._end:
            raise ProbeError("its counters file is damaged")
        total = dict.fromkeys(self._offsets, 0)
        for key, offsets in self._offsets.items():
            for at in offsets:
                total[key] += unpack(data, at)[0]
        if not all(0 <= it < 1 << 62 for it in total.values()):
            raise ProbeError("its counters file is damaged")
        # Elsewhere either generation may take the whole heap. JDK 17's G1 pads each by a few bytes.
        is_split = self._collector in ("Serial", "Parallel")
        limit = (total["old_max"] + is_split * total["young_max"]) & ~0xFF
        if limit <= 0 or total["frequency"] <= 0:
            raise ProbeError("its counters say nothing of its heap")
        return Counters(
            collector=self._collector,
            heap_used=total["used"],
            heap_max=limit,
            eden_used=total["eden"],
            young_collections=total["young"],
            major_collections=total["major"],
            gc_seconds=total["gc_ticks"] / total["frequency"],
            threads=total["threads"],
            started_ms=total["started"],
            attachable=self._attachable,
        )

    def _read(self, size: int) -> bytes:
        # Not mapped: a file that someone truncates would then kill the reader.
        try:
            descriptor = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
            try:
                return os.read(descriptor, size)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise ProbeError(f"its counters file cannot be read: {error.strerror}") from error


def _collector_name(texts: dict[str, str]) -> str:
    policy = texts.get("sun.gc.policy.name", "")
    if known := {"GarbageFirst": "G1", "Copy:MSC": "Serial", "ParScav:MSC": "Parallel"}.get(policy):
        return known
    names = (texts.get(f"sun.gc.collector.{number}.name") for number in range(3))
    first = next(filter(None, names), "unknown").split(" ")[0]
    return "ZGC" if first == "Z" else first
