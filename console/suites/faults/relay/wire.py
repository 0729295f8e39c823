"""The MySQL protocol's packets, numbers and flags."""

from typing import NamedTuple

FULL_FRAME = 0xFFFFFF
MAX_WAITING_BYTES = 1025 << 20
"""A little over the largest packet that a server can be set to take."""
OK, LOCAL_FILE, EOF, ERROR = 0x00, 0xFB, 0xFE, 0xFF

# Capabilities. MariaDB's own are above bit 31.
MYSQL_ONLY = 1
COMPRESS = 1 << 5 | 1 << 26
PROTOCOL_41 = 1 << 9
TLS = 1 << 11
NO_EOF = 1 << 24
OPTIONAL_METADATA = 1 << 25
ATTRIBUTES = 1 << 27
MARIADB_FOLLOWED = 1 << 34 | 1 << 35  # Bulk execution, and longer column definitions.

# A session's status.
IN_TRANSACTION = 0x1
AUTOCOMMIT = 0x2
MORE_RESULTS = 0x8
HAS_CURSOR = 0x40
NO_BACKSLASH_ESCAPES = 0x200

_NOT_SUPPORTED = 1235
_LENGTH_BYTES = {0xFC: 2, 0xFD: 3, 0xFE: 8}


class Unfollowable(Exception):
    """Past this, the relay could miss a commit. It never quotes the bytes."""


class Packet(NamedTuple):
    sequence: int
    payload: bytes


class Packets:
    """Takes bytes as they come, and gives whole packets, however many frames each spans."""

    def __init__(self) -> None:
        self._bytes = bytearray()

    def feed(self, data: bytes) -> None:
        if len(self._bytes) + len(data) > MAX_WAITING_BYTES:
            raise Unfollowable("more than 1 GiB at once")
        self._bytes += data

    @property
    def next_sequence(self) -> int | None:
        return self._bytes[3] if len(self._bytes) > 3 else None

    def take(self) -> Packet | None:
        data, end = self._bytes, 0
        spans = []
        while True:
            if len(data) < end + 4:
                return None
            start = end + 4
            end = start + (data[end] | data[end + 1] << 8 | data[end + 2] << 16)
            if len(data) < end:
                return None
            spans.append((start, end))
            if end - start < FULL_FRAME:
                break
        packet = Packet(data[3], b"".join([data[start:stop] for start, stop in spans]))
        del data[:end]
        return packet

    def rest(self) -> bytes:
        rest, self._bytes = bytes(self._bytes), bytearray()
        return rest


def framed(sequence: int, payload: bytes) -> bytes:
    if len(payload) < FULL_FRAME:
        return (len(payload) | (sequence & 0xFF) << 24).to_bytes(4, "little") + payload
    parts = (payload[at : at + FULL_FRAME] for at in range(0, len(payload) + 1, FULL_FRAME))
    return b"".join(
        (len(part) | (number & 0xFF) << 24).to_bytes(4, "little") + part
        for number, part in enumerate(parts, sequence)
    )


def refusal(sequence: int, message: str) -> bytes:
    code = _NOT_SUPPORTED.to_bytes(2, "little")
    return framed(sequence, b"\xff" + code + b"#42000" + message.encode())


class Fields:
    """Reads a payload from left to right."""

    def __init__(self, payload: bytes, at: int = 0) -> None:
        self._payload, self.at = payload, at

    def take(self, size: int) -> bytes:
        start, self.at = self.at, self.at + size
        if self.at > len(self._payload):
            raise Unfollowable("a packet that ends too soon")
        return self._payload[start : self.at]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def length(self) -> int:
        first = self.number(1)
        return self.number(_LENGTH_BYTES[first]) if first in _LENGTH_BYTES else first

    def text(self) -> bytes:
        return self.take(self.length())
