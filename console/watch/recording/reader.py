"""Reading a recording at any position, one segment in memory at a time."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
import zstandard

from console.base.documents import convert, parse_json
from console.base.errors import BadInput
from console.watch.recording import writer
from console.watch.recording.tape import Tape, is_moment
from console.watch.snapshot import Snapshot

MAX_BLOCKS = 2_000_000
_MAX_SEGMENT_BLOCKS = 1024
_MAX_LABEL_BYTES = 1024
_MAX_WINDOW_BYTES = 8 << 20
_MAX_FRAME_HEADER_BYTES = 18
_RUN_LENGTH_BLOCK = 1
_HAS_CHECKSUM = 0b100
_SNAPSHOT = msgspec.json.Decoder(Snapshot)
_LABEL: msgspec.json.Decoder[writer.SegmentLabel | writer.EndLabel] = msgspec.json.Decoder(
    writer.SegmentLabel | writer.EndLabel
)


class _Segment(NamedTuple):
    offset: int
    label: writer.SegmentLabel


class Recording(Tape):
    """A recording as far as it is whole. A damaged segment raises BadInput when it is reached."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise BadInput(f"{path}: no such recording")
        self._path = path
        self._segments: list[_Segment] = []
        self._loaded: tuple[int, list[bytes]] = (-1, [])
        self.cut = "its writer was killed, ran out of disk space, or is still at work"
        with path.open("rb") as stream:
            self._check_header(stream)
            self._index(stream)
        if not self._segments:
            raise BadInput(f"{path}: holds no snapshot" + (f": {self.cut}" if self.cut else ""))
        self._firsts = [0, *accumulate(segment.label.count for segment in self._segments)]
        # The wall clock may step back; bisecting needs an order.
        self._times = list(accumulate((segment.label.first_ns for segment in self._segments), max))

    def __len__(self) -> int:
        return self._firsts[-1]

    def at(self, position: int) -> Snapshot:
        number = self._segment_of(position)
        try:
            if self._loaded[0] != number:
                with self._path.open("rb") as stream:
                    self._loaded = number, _lines(stream, self._segments[number].offset)
            return _decoded(self._loaded[1][position - self._firsts[number]])
        except (zstandard.ZstdError, ValueError, IndexError, RecursionError) as error:
            raise BadInput(f"{self._path}: snapshot {position + 1} is damaged: {error}") from error

    def around(self, moment_ns: int) -> range:
        number = max(0, bisect_right(self._times, moment_ns) - 1)
        return range(self._firsts[number], self._firsts[number + 1])

    def may_be_eventful(self, position: int) -> bool:
        return self._segments[self._segment_of(position)].label.eventful

    def _segment_of(self, position: int) -> int:
        return bisect_right(self._firsts, position) - 1

    def _check_header(self, stream: BinaryIO) -> None:
        try:
            (line,) = _lines(stream, 0)
            text = line.decode()
        except (zstandard.ZstdError, ValueError) as error:
            raise BadInput(f"{self._path}: not a labdeck recording") from error
        convert(parse_json(text, str(self._path)), writer.RecordingHeader, str(self._path))

    def _index(self, stream: BinaryIO) -> None:
        blocks = 0
        while True:
            offset = stream.tell()
            label = _label(stream)
            if label is None:
                blocks += sum(1 for _ in _pieces(stream, offset))
                label = _label(stream)
            if blocks > MAX_BLOCKS:
                raise BadInput(f"{self._path}: longer than the limit of {MAX_BLOCKS} snapshots")
            if isinstance(label, writer.EndLabel):
                self.cut = label.cut
                return
            if label is None:
                self._salvage(stream, offset)
                return
            blocks += 1
            self._segments.append(_Segment(offset, label))

    def _salvage(self, stream: BinaryIO, offset: int) -> None:
        """Keep the whole snapshots of the segment that was being written."""
        try:
            if lines := _lines(stream, offset, keep_partial=True):
                first_ns = _decoded(lines[0]).taken_ns
                self._segments.append(
                    _Segment(offset, writer.SegmentLabel(len(lines), first_ns, True))
                )
        except (zstandard.ZstdError, ValueError, RecursionError):
            self.cut = "its last part is damaged"


def _decoded(line: bytes) -> Snapshot:
    snapshot = _SNAPSHOT.decode(line)
    if not is_moment(snapshot.taken_ns):
        raise ValueError("its time is out of range")
    return snapshot


def _label(stream: BinaryIO) -> writer.SegmentLabel | writer.EndLabel | None:
    head = stream.read(8)
    size = int.from_bytes(head[4:], "little")
    if head[:4] != writer.LABEL_MAGIC or size > _MAX_LABEL_BYTES:
        return None
    try:
        return _LABEL.decode(stream.read(size))
    except (ValueError, RecursionError):
        return None


def _pieces(stream: BinaryIO, offset: int) -> Iterator[bytes]:
    """The frame at `offset` (RFC 8878): its header, each whole block, and its checksum."""
    stream.seek(offset)
    head = stream.read(_MAX_FRAME_HEADER_BYTES)
    if not head.startswith(zstandard.FRAME_HEADER):
        return
    try:
        size = zstandard.frame_header_size(head)
    except zstandard.ZstdError:
        return
    stream.seek(offset + size)
    yield head[:size]
    for _ in range(_MAX_SEGMENT_BLOCKS):
        header = stream.read(3)
        bits = int.from_bytes(header, "little")
        size = 1 if (bits >> 1) & 3 == _RUN_LENGTH_BLOCK else bits >> 3
        block = header + stream.read(size)
        if len(block) < 3 + size:
            return
        yield block
        if bits & 1:
            if head[4] & _HAS_CHECKSUM:
                yield stream.read(4)
            return


def _lines(stream: BinaryIO, offset: int, *, keep_partial: bool = False) -> list[bytes]:
    """A frame's whole lines. A block expands to 128 KiB at most, so the limit holds throughout."""
    zstd = zstandard.ZstdDecompressor(max_window_size=_MAX_WINDOW_BYTES).decompressobj()
    parts, size = [], 0
    try:
        for piece in _pieces(stream, offset):
            parts.append(zstd.decompress(piece))
            size += len(parts[-1])
            if size > writer.SEGMENT_BYTES + writer.MAX_SNAPSHOT_BYTES:
                raise ValueError("its segment expands past the limit")
    except zstandard.ZstdError:
        # A power cut can leave anything after the last block that reached the disk.
        if not keep_partial:
            raise
    return b"".join(parts).split(b"\n", writer.SEGMENT_SNAPSHOTS)[:-1]
