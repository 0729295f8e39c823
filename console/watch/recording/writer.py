"""Writing snapshots to a file: JSON lines in a standard zstd stream.

A header frame comes first. Then each segment of snapshots is one frame, and a skippable frame
holds its label, which lets a reader seek without decompressing. A last label says why it ended.
"""

import struct
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec
import zstandard

from console.base.errors import BadInput
from console.base.text import format_bytes
from console.watch.recording.events import events_between
from console.watch.snapshot import Snapshot
from probes.records import Record

RECORDING_NAME = "snapshots.rec"
"""In a bundle."""
DEFAULT_MAX_BYTES = 256 << 20
MIN_MAX_BYTES = 4 << 10
SEGMENT_SNAPSHOTS = 64
SEGMENT_BYTES = 4 << 20
MAX_SNAPSHOT_BYTES = 32 << 20
LABEL_MAGIC = b"\x50\x2a\x4d\x18"
_CLOSING_BYTES = 512


class RecordingHeader(Record):
    format: Literal["labdeck-recording"]
    version: Literal[1]


class SegmentLabel(Record, tag="reel"):
    count: Annotated[int, msgspec.Meta(ge=1, le=SEGMENT_SNAPSHOTS)]
    first_ns: int
    eventful: bool


class EndLabel(Record, tag="end"):
    cut: str | None


class Recorder:
    """Appends snapshots to a new file. Each is readable as soon as `add` returns.

    The size cap or a full disk ends the recording, never the caller: `cut` then says why.
    """

    def __init__(self, path: Path, max_bytes: int = DEFAULT_MAX_BYTES) -> None:
        if max_bytes < MIN_MAX_BYTES:
            raise BadInput(f"a recording's size cap is at least {format_bytes(MIN_MAX_BYTES)}")
        self.path = path
        self.max_bytes = max_bytes
        self.cut: str | None = None
        self._zstd = zstandard.ZstdCompressor(level=3, write_checksum=True)
        self._previous: Snapshot | None = None
        self._label: SegmentLabel | None = None
        self._size = self._segment_bytes = 0

    def __enter__(self) -> Self:
        self._file = self.path.open("xb", buffering=0)
        self._write(self._zstd.compress(_line(RecordingHeader("labdeck-recording", 1))))
        return self

    def __exit__(self, *_: object) -> None:
        self._end(None)

    def add(self, snapshot: Snapshot) -> None:
        if self._file.closed:
            return
        line = _line(snapshot)
        if len(line) > MAX_SNAPSHOT_BYTES:
            self._end(f"a snapshot passed the limit of {format_bytes(MAX_SNAPSHOT_BYTES)}")
        # The compressor cannot take a snapshot back, so assume that it will not shrink.
        elif self._size + len(line) + len(line) // 128 + _CLOSING_BYTES > self.max_bytes:
            self._end(f"it reached its size cap of {format_bytes(self.max_bytes)}")
        else:
            self._append(snapshot, line)

    def _append(self, snapshot: Snapshot, line: bytes) -> None:
        eventful = self._previous is not None and bool(events_between(self._previous, snapshot))
        self._previous = snapshot
        if label := self._label:
            self._label = SegmentLabel(label.count + 1, label.first_ns, label.eventful or eventful)
        else:
            self._segment, self._segment_bytes = self._zstd.compressobj(), 0
            self._label = SegmentLabel(1, snapshot.taken_ns, eventful)
        self._segment_bytes += len(line)
        self._write(
            self._segment.compress(line) + self._segment.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        )
        if self._label.count == SEGMENT_SNAPSHOTS or self._segment_bytes >= SEGMENT_BYTES:
            self._close_segment()

    def _close_segment(self) -> None:
        if self._label:
            self._write(self._segment.flush() + _skippable(self._label))
            self._label = None

    def _end(self, cut: str | None) -> None:
        self._close_segment()
        self._write(_skippable(EndLabel(cut)))
        self.cut = self.cut or cut
        self._file.close()

    def _write(self, data: bytes) -> None:
        self._size += len(data)
        try:
            while data and not self._file.closed:
                data = data[self._file.write(data) :]
        except OSError as error:
            self.cut = f"it could not be written: {error.strerror}"
            self._file.close()


def _line(value: Record) -> bytes:
    return msgspec.json.encode(value) + b"\n"


def _skippable(label: SegmentLabel | EndLabel) -> bytes:
    body = msgspec.json.encode(label)
    return LABEL_MAGIC + struct.pack("<I", len(body)) + body
