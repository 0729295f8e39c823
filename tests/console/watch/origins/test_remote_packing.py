import msgspec
import pytest

from console.watch.origins.packing import Packer, Unpacker
from console.watch.snapshot import Snapshot
from probes.records import ProbeError, Session


def resting(second, sessions=400):
    rows = tuple(
        Session(
            "a/source",
            n,
            "lab",
            f"127.0.0.1:{n**3 % 65521}",
            "shop",
            "Sleep",
            n + second,
            None,
            None,
            n,
        )
        for n in range(sessions)
    )
    return Snapshot(1, "rig", second * 10**9, (), (), rows, (), ())


def test_each_line_gives_its_snapshot_at_once_and_later_ones_are_small():
    packer, unpacker = Packer(), Unpacker()
    assert unpacker.json_in(b"Welcome\n") is None
    for snapshot in map(resting, range(5)):
        line, plain = packer.line(snapshot), msgspec.json.encode(snapshot)
        assert unpacker.json_in(b"a prompt without a newline> " + line + b"\n") == plain
    assert len(plain) > 32 << 10
    assert len(line) < len(plain) / 25


def test_a_stream_that_lost_its_start_is_an_error():
    packer = Packer()
    packer.line(resting(0))
    with pytest.raises(ProbeError, match="damaged"):
        Unpacker().json_in(packer.line(resting(1)))
