"""Snapshots as short lines for a network: each is compressed against those before it.

SSH's own compression looks back 32 kB, so a larger snapshot would cost it ten times as much.
"""

import base64
import binascii

import msgspec
import zstandard

from console.watch.snapshot import Snapshot
from probes.records import ProbeError

_MARK = b"labdeck-packed-1 "


class Packer:
    def __init__(self) -> None:
        self._stream = zstandard.ZstdCompressor().compressobj()

    def line(self, snapshot: Snapshot) -> bytes:
        packed = self._stream.compress(msgspec.json.encode(snapshot))
        packed += self._stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        return _MARK + base64.b64encode(packed)


class Unpacker:
    """Needs every line of one Packer, in order."""

    def __init__(self) -> None:
        self._stream = zstandard.ZstdDecompressor().decompressobj()

    def json_in(self, line: bytes) -> bytes | None:
        """None for a line that is not a Packer's, such as a login script's greeting."""
        _, marked, packed = line.partition(_MARK)
        try:
            return self._stream.decompress(base64.b64decode(packed)) if marked else None
        except (binascii.Error, zstandard.ZstdError) as error:
            raise ProbeError(f"the stream of snapshots is damaged: {error}") from error
