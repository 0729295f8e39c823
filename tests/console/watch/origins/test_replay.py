import json
import os
from contextlib import aclosing

import pytest
from msgspec.structs import replace

from console.base.errors import BadInput
from console.watch.origins.replay import ReplayOrigin
from console.watch.recording.events import events_between
from console.watch.recording.opening import open_tape
from console.watch.snapshot import Gap
from tests.support.bundles import SECOND, START_NS, record, snapshot


def story(second):
    """A case runs from 100 to 300, and its session lingers until 301."""
    running = 100 <= second < 300
    return snapshot(
        second,
        pids=[7] * running,
        statements=[None] * (100 <= second < 301),
        cases={"load": "running" if running else "waiting" if second < 100 else "draining"},
    )


@pytest.fixture
def replay(tmp_path):
    record(tmp_path / "snapshots.rec", map(story, range(400)))
    return ReplayOrigin(tmp_path)


def test_jumps_visit_each_event_both_ways(replay):
    events = [(100, "case load starts"), (300, "jvm worker 7 exits"), (301, "slot a goes idle")]
    assert [(replay.position, text) for text in iter(lambda: replay.jump(1), None)] == events
    replay.seek(replay.end_ns)
    assert [(replay.position, text) for text in iter(lambda: replay.jump(-1), None)] == events[::-1]
    assert not replay.playing


def test_an_event_on_the_first_snapshot_of_a_segment_is_found(tmp_path):
    record(tmp_path / "r", (snapshot(n, pids=[7] * (n < 64), server="down") for n in range(200)))
    assert open_tape(tmp_path / "r").next_event(0, 1) == (64, "jvm worker 7 exits")


@pytest.mark.parametrize("server", ["unknown", "unwatched", "down"])
def test_a_server_that_was_not_read_does_not_go_idle(server):
    assert events_between(snapshot(0, statements=["x"]), snapshot(1, server=server)) == []


def test_an_empty_list_that_is_partial_is_not_idle():
    partial = replace(snapshot(1), unknown=(Gap("a/source", "it needs GRANT PROCESS"),))
    assert events_between(snapshot(0, statements=["x"]), partial) == []


async def test_each_control_shows_its_snapshot(replay):
    async with aclosing(replay.snapshots()) as stream:
        assert await anext(stream) == story(0)
        replay.step(1)
        assert (await anext(stream), replay.playing) == (story(1), False)
        replay.seek(START_NS + 250 * SECOND + 9)
        assert await anext(stream) == story(250)
        replay.step(-1000)
        assert await anext(stream) == story(0)
        replay.seek(2 * START_NS)
        assert await anext(stream) == story(399)
        replay.toggle()
        assert (await anext(stream), replay.playing) == (story(0), True)


@pytest.mark.parametrize(
    ("seconds", "speed", "shown"),
    [
        (range(4), 8, [0, 1, 2, 3]),
        (range(7), 15, [0, 1, 3, 4, 6]),
        (range(300), 1000, [0, 100, 200, 299]),
        ([0, 1, -50, -49, -48], 10, [0, 1, -50, -49, -48]),
        ([0, 1, -50, -49, -48], 15, [0, 1, -50, -49, -48]),
    ],
    ids=["every one", "between", "skipping", "clock set back", "set back, fast"],
)
async def test_playing_reaches_the_end_at_its_speed(tmp_path, seconds, speed, shown):
    record(tmp_path / "r", map(snapshot, seconds))
    replay, seen = ReplayOrigin(tmp_path / "r"), []
    replay.set_speed(speed)
    async with aclosing(replay.snapshots()) as stream:
        while replay.playing:
            seen.append(((await anext(stream)).taken_ns - START_NS) // SECOND)
    assert seen == shown


def test_the_batch_capture_runner_replays(shared):
    bundle = shared / "cases/batch-tools/capture-cold"
    tape = open_tape(bundle / "first-heartbeat-0/resources.json")
    assert [each.slots[0].state for each in tape] == ["running", "running", "draining", "leased"]
    assert [(it.server, it.id, it.db, it.command, it.pid) for it in tape.at(1).sessions] == [
        ("a/source", 71, None, "Sleep", 22419),
        ("a/source", 75, None, "Binlog Dump", 22419),
    ]
    assert tape.at(0).servers[1].named_locks == {"capture owner": 71}
    assert tape.at(0).servers[1].identity.port == 14366
    assert tape.at(0).taken_ns == 1798672154712767382
    assert open_tape(bundle).next_event(1, 1) == (2, "case first-heartbeat-0 starts")


def test_an_observation_that_failed_is_unknown(tmp_path):
    (tmp_path / "resources.json").write_text('[{"observed_ns": 5, "error": "timed out"}]')
    (only,) = open_tape(tmp_path)
    assert {it.state for it in (*only.slots, *only.servers)} == {"unknown"}


def test_a_malformed_row_is_named(tmp_path):
    source = {"identity": "u\t1\t/r/a/source/data\t9\n", "sessions": "7\tx\n", "transactions": ""}
    observations = [{"observed_ns": 5, "instances": {"source": source}}]
    (tmp_path / "resources.json").write_text(json.dumps(observations))
    with pytest.raises(BadInput, match=r"resources.json: a row is malformed .*\$\[0\]"):
        open_tape(tmp_path)


def test_links_and_pipes_in_a_bundle_are_not_opened(tmp_path):
    outside, bundle = tmp_path / "outside", tmp_path / "bundle"
    outside.mkdir(), bundle.mkdir()
    record(outside / "r", [snapshot(0)])
    (outside / "resources.json").write_text('[{"observed_ns": 5}]')
    (bundle / "snapshots.rec").symlink_to(outside / "r")
    (bundle / "case").symlink_to(outside)
    os.mkfifo(bundle / "resources.json")
    with pytest.raises(BadInput, match="nothing to replay"):
        open_tape(bundle)
