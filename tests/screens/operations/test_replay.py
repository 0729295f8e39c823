import time

import pytest
from msgspec.structs import replace

from console import wiring
from console.base.errors import BadInput
from console.watch.origins.replay import ReplayOrigin
from console.watch.recording.writer import Recorder
from screens.operations.replay import parse_moment
from tests.support.operating import open_transaction
from tests.support.screens import NOON, SECOND, Script, busy_lab, console_on
from tests.support.waiting import eventually


def recorded(path, snapshots):
    with Recorder(path) as recorder:
        for snapshot in snapshots:
            recorder.add(snapshot)
    origin = ReplayOrigin(path)
    origin.step(0)
    return origin


def views(console):
    """Each view's lines with their tones, without the header and footer around them."""
    drawn = []
    for commands in (["overview"], ["overview", "detail"], ["sessions"], ["workers"]):
        for command in commands:
            console.controller.perform(command)
        console.controller.draw(150, 44)
        drawn.append(console.controller.tab.view.draw(150, 40))
    return drawn


async def test_replay_draws_what_the_live_view_drew(mariadb_lab, tmp_path):
    async with wiring.lab_sampler(mariadb_lab.lab()) as sampler:
        snapshots = [await sampler.sample()]
        connection = open_transaction(mariadb_lab)
        snapshots += [await sampler.sample(), await sampler.sample()]
        connection.close()
        snapshots.append(await sampler.sample())
    live, seen = Script(), []
    live.push(snapshots[0])
    async with console_on(live) as console:
        for snapshot in snapshots:
            live.push(snapshot)
            await live.drained()
            seen.append(views(console))
    assert seen[0] != seen[2]
    async with console_on(recorded(tmp_path / "lab.rec", snapshots)) as console:
        for snapshot, drawn in zip(snapshots, seen, strict=True):
            await eventually(
                lambda wanted=snapshot: console.controller.tab.frame.snapshot == wanted
            )
            assert views(console) == drawn
            await console.press("]")


async def test_the_keys_of_a_replay(tmp_path):
    snapshots = [busy_lab(second) for second in range(100)]
    snapshots[40:] = [replace(it, workers=()) for it in snapshots[40:]]
    origin = recorded(tmp_path / "lab.rec", snapshots)
    async with console_on(origin) as console:
        await console.press("]", "]", "[")
        await console.sees("paused", " 1s of 1m39s")
        await console.press("}")
        await console.sees("40s of 1m39s", "4242")
        await console.opens_form("t")
        await console.press(*"-10s", "enter")
        await console.sees("30s of 1m39s")
        await console.press("R")
        await console.sees("is not a live lab")
        await console.press(*"++++++", "p")
        await console.sees("1m39s of 1m39s")
        assert origin.speed == 64


@pytest.mark.parametrize(
    ("typed", "second"), [("90", 90), ("2m", 120), ("+30s", 330), ("-1m", 240), ("50 %", 300)]
)
def test_moments(typed, second):
    assert (
        parse_moment(typed, NOON, NOON + 600 * SECOND, NOON + 300 * SECOND)
        == NOON + second * SECOND
    )


def test_a_time_of_day_is_found_on_whichever_day_the_recording_has_it():
    def of_day(hours):
        return time.strftime("%H:%M", time.localtime(NOON // SECOND + hours * 3600))

    end = NOON + 23 * 3600 * SECOND
    assert parse_moment(of_day(22), NOON, end, NOON) // SECOND == NOON // SECOND + 22 * 3600
    with pytest.raises(BadInput, match="is not within the 1h from"):
        parse_moment(of_day(2), NOON, NOON + 3600 * SECOND, NOON)
