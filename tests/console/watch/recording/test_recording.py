import io
import json
import os
import random
import subprocess
import sys

import msgspec
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from console.base.errors import BadInput
from console.watch.recording.reader import Recording
from console.watch.recording.writer import SEGMENT_SNAPSHOTS, Recorder
from tests.support.bundles import record, snapshot

SNAPSHOTS = [snapshot(n, statements=[f"SELECT {n}"], pids=[n // 50]) for n in range(150)]
HEADER = zstandard.ZstdCompressor(write_checksum=True).compress(
    b'{"format":"labdeck-recording","version":1}\n'
)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A recording's bytes, its size after each snapshot, and a path to damage it at."""
    path, sizes = tmp_path_factory.mktemp("recording") / "whole.rec", []
    with Recorder(path) as recorder:
        for each in SNAPSHOTS:
            recorder.add(each)
            sizes.append(path.stat().st_size)
    return path.read_bytes(), sizes, path.with_name("damaged.rec")


def test_snapshots_come_back_at_any_position(tmp_path):
    assert record(tmp_path / "r", SNAPSHOTS).cut is None
    recording = Recording(tmp_path / "r")
    assert (len(recording), recording.cut) == (150, None)
    for position in random.Random(1).sample(range(150), 150):
        assert recording.at(position) == SNAPSHOTS[position]
        assert recording.position_at(SNAPSHOTS[position].taken_ns + 5) == position
    assert recording.position_at(0) == 0


def test_a_recording_that_ends_with_a_segment_is_whole(tmp_path):
    record(tmp_path / "r", SNAPSHOTS[:SEGMENT_SNAPSHOTS])
    recording = Recording(tmp_path / "r")
    assert (list(recording), recording.cut) == (SNAPSHOTS[:SEGMENT_SNAPSHOTS], None)


def test_snapshots_of_many_blocks_come_back(tmp_path):
    large = [snapshot(n, statements=[os.urandom(400_000).hex(), " " * 500_000]) for n in range(6)]
    record(tmp_path / "r", large)
    assert list(Recording(tmp_path / "r")) == large


def test_it_is_json_lines_in_plain_zstd(written):
    reader = zstandard.ZstdDecompressor().stream_reader(written[0], read_across_frames=True)
    header, *lines = map(json.loads, io.BufferedReader(reader))
    assert header == {"format": "labdeck-recording", "version": 1}
    assert [line["taken_ns"] for line in lines] == [each.taken_ns for each in SNAPSHOTS]


def test_a_file_cut_anywhere_opens_up_to_its_last_whole_snapshot(written):
    data, sizes, path = written
    for length in {*range(sizes[0], len(data), 37), *range(sizes[62], sizes[65]), len(data) - 1}:
        path.write_bytes(data[:length])
        recording, whole = Recording(path), sum(size <= length for size in sizes)
        assert whole <= len(recording) <= whole + 1
        assert recording.at(len(recording) - 1) == SNAPSHOTS[len(recording) - 1]
        assert "killed" in recording.cut


def test_zeros_after_a_power_cut_lose_nothing(written):
    data, sizes, path = written
    path.write_bytes(data[: sizes[99]] + bytes(100_000))
    assert list(Recording(path)) == SNAPSHOTS[:100]


def test_the_cap_holds_and_shows(tmp_path):
    recorder = record(tmp_path / "r", SNAPSHOTS * 10, max_bytes=8192)
    recording = Recording(tmp_path / "r")
    assert 6000 < (tmp_path / "r").stat().st_size <= 8192
    assert recording.cut == recorder.cut == "it reached its size cap of 8 KiB"
    assert list(recording) == (SNAPSHOTS * 10)[: len(recording)]


def test_a_failed_write_ends_the_recording_and_not_the_caller(tmp_path):
    program = (
        "import pathlib, resource, sys; from tests.support.bundles import record, snapshot;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000));"
        "print(record(pathlib.Path(sys.argv[1]), map(snapshot, range(500))).cut)"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", program, tmp_path / "r"]
    assert b"could not be written" in subprocess.check_output(command, env=environment)
    saved = list(Recording(tmp_path / "r"))
    assert len(saved) > 10
    assert saved == [snapshot(n) for n in range(len(saved))]


def test_an_existing_file_is_kept(tmp_path):
    (tmp_path / "r").write_text("mine")
    with pytest.raises(FileExistsError):
        record(tmp_path / "r", SNAPSHOTS)
    assert (tmp_path / "r").read_text() == "mine"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a labdeck recording"),
        (b"plain text\n", "not a labdeck recording"),
        (HEADER, "holds no snapshot"),
        (zstandard.compress(b'{"format":"labdeck-recording","version":2}\n'), "format version"),
        (HEADER + zstandard.compress(b" " * (100 << 20)), "damaged"),
    ],
    ids=["empty", "text", "no snapshot", "later version", "bomb"],
)
def test_other_files_are_refused_by_name(tmp_path, content, message):
    (tmp_path / "r").write_bytes(content)
    with pytest.raises(BadInput, match=message):
        Recording(tmp_path / "r")


@given(st.data())
def test_damage_gives_an_error_or_true_snapshots(written, choose):
    data, sizes, path = written
    # Only a closed segment has a checksum, and the first two stay closed whatever the byte.
    at = choose.draw(st.integers(0, sizes[2 * SEGMENT_SNAPSHOTS - 2]))
    path.write_bytes(data[:at] + choose.draw(st.binary(min_size=1, max_size=1)) + data[at + 1 :])
    try:
        recording = Recording(path)
        saved = list(recording)
    except BadInput as error:
        assert str(path) in str(error)
    else:
        assert recording.cut or set(map(repr, saved)) <= set(map(repr, SNAPSHOTS))


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**400), 10**400) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=5,
)


@given(st.sampled_from(SNAPSHOTS[0].__struct_fields__), _JSON)
def test_any_json_in_a_snapshot_decodes_or_is_refused(written, field, value):
    line = json.dumps(msgspec.to_builtins(SNAPSHOTS[0]) | {field: value}).encode() + b"\n"
    path = written[2]
    path.write_bytes(HEADER + zstandard.compress(line))
    try:
        (decoded,) = Recording(path)
    except BadInput as error:
        assert "damaged" in str(error)
    else:
        assert 0 <= decoded.taken_ns < 2**63
