"""A worker's output reaches its log whole, or the run is told that it did not."""

import os
import signal

import psutil
import pytest

from console.runs.output import Output
from console.system.output_copier import MAX_HELD_BYTES
from console.system.spawning import spawn_group
from probes.host.processes import identify
from tests.support.waiting import eventually


@pytest.fixture
def output(tmp_path):
    yield (made := Output(tmp_path))
    made.close()


async def written(output, log, script):
    with output.pipe_to(log) as pipe:
        child = await spawn_group(["sh", "-c", script], stdout=pipe, stderr=pipe)
    assert await child.wait() == 0
    return await output.catch_up(log)


async def with_room_for(output, size, folder):
    """To the copier, a limit on a file's size is like a full disk."""
    await written(output, folder / "first", "true")
    psutil.Process(output.pid).rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))


async def test_opening_dev_stderr_keeps_the_earlier_lines(output, tmp_path):
    script = "seq 1000; echo warning > /dev/stderr; echo done > /dev/stdout"
    assert await written(output, log := tmp_path / "log", script) is None
    assert log.read_text().split() == [*map(str, range(1, 1001)), "warning", "done"]


async def test_lines_that_a_full_disk_refused_are_written_once_there_is_room(output, tmp_path):
    await with_room_for(output, 100, tmp_path)
    assert "could not be written" in await written(output, log := tmp_path / "log", "seq 50000")
    await with_room_for(output, psutil.RLIM_INFINITY, tmp_path)
    assert await output.catch_up(log) is None
    assert log.read_text().split() == list(map(str, range(1, 50001)))


async def test_what_is_too_much_to_hold_is_counted_and_its_place_is_marked(output, tmp_path):
    await with_room_for(output, 100, tmp_path)
    await written(output, log := tmp_path / "log", f"head -c {2 * MAX_HELD_BYTES} /dev/zero")
    await with_room_for(output, psutil.RLIM_INFINITY, tmp_path)
    assert "16 MiB could not be written" in await output.catch_up(log)
    kept, _, mark = log.read_bytes().partition(b"\n")
    assert mark == b"[labdeck: %d bytes were lost here]\n" % (2 * MAX_HELD_BYTES - len(kept))


async def test_a_killed_copier_is_a_loss_for_its_logs_alone(output, tmp_path):
    await written(output, first := tmp_path / "first", "echo one")
    os.kill(output.pid, signal.SIGKILL)
    await eventually(lambda: identify(output.pid) is None, "the copier's end")
    assert await written(output, second := tmp_path / "second", "echo two") is None
    assert second.read_text() == "two\n"
    assert "was killed" in await output.catch_up(first)


async def test_the_copier_ends_with_the_last_writer_once_its_supervisor_has_gone(output, tmp_path):
    log, gate = tmp_path / "log", tmp_path / "gate"
    with output.pipe_to(log) as pipe:
        script = f"until [ -e {gate} ]; do sleep 0.05; done; seq 100000"
        child = await spawn_group(["sh", "-c", script], stdout=pipe)
    output.close()
    gate.touch()
    assert await child.wait() == 0
    await eventually(lambda: identify(output.pid) is None, "the copier's end")
    assert len(log.read_text().split()) == 100000
