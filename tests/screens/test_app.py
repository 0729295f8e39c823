"""Keys, dialogs and odd screens, on snapshots that the test supplies."""

import gc
import weakref

import pytest
from textual import events

from screens.feed import HISTORY
from screens.keys import COMMANDS
from tests.support.screens import Script, busy_lab, console_on, session, snapshot
from tests.support.waiting import eventually


def sessions_only(*sessions):
    return Script(snapshot(sessions=sessions), has_lab=False)


async def test_the_selection_follows_its_session_and_the_origin_learns_what_is_in_sight():
    origin = sessions_only(*map(session, range(100, 400)))
    async with console_on(origin, size=(80, 24)) as seat:
        await seat.press("pagedown", "pagedown", "j")
        chosen = seat.selected_line().split()[0]
        origin.push(snapshot(1, sessions=tuple(map(session, range(1, 400)))))
        await seat.sees("Sessions 399")
        assert seat.selected_line().split()[0] == chosen != "100"
        assert ("a/source", int(chosen)) in origin.focused
        assert len(origin.focused) < 24


async def test_among_very_many_sessions_new_rows_are_traced_at_a_key_and_not_at_each_refresh():
    many = tuple(map(session, range(10, 50_000)))
    origin = sessions_only(*many)
    async with console_on(origin) as seat:
        await eventually(lambda: origin.focused)
        origin.push(snapshot(1, sessions=(session(1, "SELECT 'new'"), *many)))
        await seat.sees("SELECT 'new'")
        assert ("a/source", 1) not in origin.focused
        await seat.press("j")
        await eventually(lambda: ("a/source", 1) in origin.focused)


async def test_filter_and_idle_keys_say_that_rows_are_hidden():
    async with console_on(sessions_only(session(1), session(2, "SELECT 'needle'"))) as seat:
        await seat.press("/", *"needle", "enter")
        await seat.sees("Sessions 1 of 2 /needle")
        await seat.press("escape", "i")
        await seat.sees("Sessions (1 idle hidden) 1")


async def test_a_burst_of_keys_is_taken_in_order():
    """Otherwise the q would quit, and the backspace would remove the wrong letter."""
    async with console_on(sessions_only(session(1), session(2, "SELECT 'qd'"))) as seat:
        for key in ("/", "q", "x", "backspace", "d", "enter", "enter"):
            seat.app.post_message(events.Key(key, key if len(key) == 1 else None))
        await seat.sees("Session 2 on a/source")


async def test_pause_holds_the_picture_and_says_how_far_behind_it_is():
    origin = sessions_only(session(1, "SELECT 'before'"))
    async with console_on(origin) as seat:
        await seat.press("p")
        origin.push(snapshot(7, sessions=(session(1, "SELECT 'after'"),)))
        await seat.sees("PAUSED 7s", "before")
        await seat.press("p")
        await seat.sees("after")


async def test_a_lost_link_shows_old_data_with_its_age_until_it_is_back():
    origin = sessions_only(session(1, "SELECT 'kept'"))
    async with console_on(origin) as seat:
        origin.trouble = "the link to [rig] is lost"
        await seat.sees("STALE", "s the link to [rig] is lost", "kept")
        origin.trouble = None
        origin.push(snapshot(9))
        await seat.sees("No sessions.")
        assert "STALE" not in seat.text()


async def test_a_remapped_key_works_and_is_the_one_that_hints_name():
    async with console_on(sessions_only(session(1)), keys={"detail": "o", "fetch": ""}) as seat:
        await seat.press("enter")
        await seat.sees("o open")
        await seat.press("o")
        await seat.sees("Session 1 on")


async def test_the_palette_runs_a_command_by_name():
    async with console_on(sessions_only(session(1))) as seat:
        await seat.press(":", *"idle")
        await seat.sees("idle i Hide or show idle sessions")
        await eventually(lambda: "Quit" not in seat.text())
        await seat.press("enter")
        await seat.sees("1 idle hidden")


async def test_a_prompt_survives_a_window_of_one_cell():
    async with console_on(Script(busy_lab())) as seat:
        await seat.press("j")
        await seat.opens_form("T")
        await seat.type("stuck 中")
        await seat.sees("stuck 中")
        before = seat.text()
        for size in ((20, 5), (1, 1), (120, 40)):
            await seat.pilot.resize_terminal(*size)
            await seat.pilot.pause()
        await eventually(lambda: seat.text() == before, "the layout to return", seconds=20)
        assert "Take over slot b" in before


@pytest.mark.parametrize("size", [(1, 1), (7, 3), (20, 5), (80, 24), (400, 120)])
async def test_every_view_draws_at_any_size(size):
    async with console_on(Script(busy_lab())) as seat:
        looking = [name for name in COMMANDS if not COMMANDS[name].needs]
        looking = [
            name for name in looking if name not in ("close", "quit", "filter", "palette", "save")
        ]
        for view in ("overview", "sessions", "workers", "runs", "rules", "candidates", "history"):
            for opened in (False, True):
                for name in looking:
                    for step in (view, *("detail",) * opened, name):
                        seat.desk.perform(step)
                        assert len(seat.desk.draw(*size)) == size[1]


async def test_nothing_piles_up_over_many_refreshes_and_details():
    origin = sessions_only(session(0))
    async with console_on(origin, size=(80, 24)) as seat:
        details, counts = [], []
        for poll in range(1, 5001):
            origin.push(snapshot(poll, sessions=tuple(map(session, range(poll, poll + 5)))))
            await origin.drained()
            if poll % 16 == 0:
                seat.desk.perform("detail")
                seat.desk.draw(80, 24)
                details.append(weakref.ref(seat.desk.tab.view))
                seat.desk.perform("back")
            if poll in (1000, 5000):
                await seat.pilot.pause()
                gc.collect()
                counts.append((len(gc.get_objects()) - len(details), len(seat.app.query("*"))))
        assert len(details) > 300
        assert sum(detail() is not None for detail in details) <= 1
        assert counts[1][0] - counts[0][0] < 500
        assert counts[1][1] == counts[0][1]
        assert {len(series) for series in seat.desk.tab.frame.history.values()} == {HISTORY}


async def test_several_hosts_share_one_console():
    near, far = Script(busy_lab(), name="near"), Script(name="far")
    far.trouble = "far refused the connection"
    async with console_on(near, far) as seat:
        await seat.sees("near (1 of 2) 1 more out of reach")
        await seat.press("0", "j")
        await seat.sees("near live", "1 running, 1 draining", "far lost", "refused the connection")
        await seat.press("enter")
        await seat.sees("far (2 of 2)", "NO DATA far refused")
        far.trouble = None
        far.push(snapshot(sessions=(session(77, "SELECT 'far away'"),)))
        await seat.press("2")
        await seat.sees("far away")
        await seat.press("h")
        await seat.sees("near (1 of 2)", "Slots 2")


async def test_the_selection_can_be_saved_and_a_file_is_never_overwritten(tmp_path):
    path = tmp_path / "语句 one.sql"
    async with console_on(sessions_only(session(1, "SELECT\t7"))) as seat:
        await seat.opens_form("w")
        await seat.type(path)
        await seat.press("enter")
        await seat.sees("Saved to")
        assert path.read_text() == "SELECT\t7\n"
        path.write_text("mine")
        await seat.opens_form("w")
        await seat.type(path)
        await seat.press("enter")
        await seat.sees("File exists")
        assert path.read_text() == "mine"
        assert (await seat.opens_form("w")).fields[0].value == str(path)
