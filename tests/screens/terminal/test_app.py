"""Keys, dialogs and odd screens, on snapshots that the test supplies."""

import gc
import weakref

import pytest
from textual import events

from screens.shell.commands import COMMANDS
from screens.views.frame import HISTORY
from tests.support.screens import Script, busy_lab, console_on, session, snapshot
from tests.support.waiting import eventually


def sessions_only(*sessions):
    return Script(snapshot(sessions=sessions), has_lab=False)


async def test_the_selection_follows_its_session_and_the_origin_learns_what_is_in_sight():
    origin = sessions_only(*map(session, range(100, 400)))
    async with console_on(origin, size=(80, 24)) as console:
        await console.press("pagedown", "pagedown", "j")
        chosen = console.selected_line().split()[0]
        origin.push(snapshot(1, sessions=tuple(map(session, range(1, 400)))))
        await console.sees("Sessions 399")
        assert console.selected_line().split()[0] == chosen != "100"
        assert ("a/source", int(chosen)) in origin.focused
        assert len(origin.focused) < 24


async def test_among_very_many_sessions_new_rows_are_traced_at_a_key_and_not_at_each_refresh():
    many = tuple(map(session, range(10, 50_000)))
    origin = sessions_only(*many)
    async with console_on(origin) as console:
        await eventually(lambda: origin.focused)
        origin.push(snapshot(1, sessions=(session(1, "SELECT 'new'"), *many)))
        await console.sees("SELECT 'new'")
        assert ("a/source", 1) not in origin.focused
        await console.press("j")
        await eventually(lambda: ("a/source", 1) in origin.focused)


async def test_filter_and_idle_keys_say_that_rows_are_hidden():
    async with console_on(sessions_only(session(1), session(2, "SELECT 'needle'"))) as console:
        await console.press("/", *"needle", "enter")
        await console.sees("Sessions 1 of 2 /needle")
        await console.press("escape", "i")
        await console.sees("Sessions (1 idle hidden) 1")


async def test_a_burst_of_keys_is_taken_in_order():
    """Otherwise the q would quit, and the backspace would remove the wrong letter."""
    async with console_on(sessions_only(session(1), session(2, "SELECT 'qd'"))) as console:
        for key in ("/", "q", "x", "backspace", "d", "enter", "enter"):
            console.app.post_message(events.Key(key, key if len(key) == 1 else None))
        await console.sees("Session 2 on a/source")


async def test_pause_holds_the_picture_and_says_how_far_behind_it_is():
    origin = sessions_only(session(1, "SELECT 'before'"))
    async with console_on(origin) as console:
        await console.press("p")
        origin.push(snapshot(7, sessions=(session(1, "SELECT 'after'"),)))
        await console.sees("PAUSED 7s", "before")
        await console.press("p")
        await console.sees("after")


async def test_a_lost_link_shows_old_data_with_its_age_until_it_is_back():
    origin = sessions_only(session(1, "SELECT 'kept'"))
    async with console_on(origin) as console:
        origin.trouble = "the link to [rig] is lost"
        await console.sees("STALE", "s the link to [rig] is lost", "kept")
        origin.trouble = None
        origin.push(snapshot(9))
        await console.sees("No sessions.")
        assert "STALE" not in console.text()


async def test_a_remapped_key_works_and_is_the_one_that_hints_name():
    async with console_on(sessions_only(session(1)), keys={"detail": "o", "fetch": ""}) as console:
        await console.press("enter")
        await console.sees("o open")
        await console.press("o")
        await console.sees("Session 1 on")


async def test_the_palette_runs_a_command_by_name():
    async with console_on(sessions_only(session(1))) as console:
        await console.press(":", *"idle")
        await console.sees("idle i Hide or show idle sessions")
        await eventually(lambda: "Quit" not in console.text())
        await console.press("enter")
        await console.sees("1 idle hidden")


async def test_a_prompt_survives_a_window_of_one_cell():
    async with console_on(Script(busy_lab())) as console:
        await console.press("j")
        await console.opens_form("T")
        await console.type("stuck 中")
        await console.sees("stuck 中")
        before = console.text()
        for size in ((20, 5), (1, 1), (120, 40)):
            await console.pilot.resize_terminal(*size)
            await console.pilot.pause()
        await eventually(lambda: console.text() == before, "the layout to return", seconds=20)
        assert "Take over slot b" in before


@pytest.mark.parametrize("size", [(1, 1), (7, 3), (20, 5), (80, 24), (400, 120)])
async def test_every_view_draws_at_any_size(size):
    async with console_on(Script(busy_lab())) as console:
        looking = [name for name in COMMANDS if not COMMANDS[name].needs]
        looking = [
            name for name in looking if name not in ("close", "quit", "filter", "palette", "save")
        ]
        for view in ("overview", "sessions", "workers", "runs", "rules", "candidates", "history"):
            for opened in (False, True):
                for name in looking:
                    for step in (view, *("detail",) * opened, name):
                        console.controller.perform(step)
                        assert len(console.controller.draw(*size)) == size[1]


async def test_nothing_piles_up_over_many_refreshes_and_details():
    origin = sessions_only(session(0))
    async with console_on(origin, size=(80, 24)) as console:
        details, counts = [], []
        for poll in range(1, 5001):
            origin.push(snapshot(poll, sessions=tuple(map(session, range(poll, poll + 5)))))
            await origin.drained()
            if poll % 16 == 0:
                console.controller.perform("detail")
                console.controller.draw(80, 24)
                details.append(weakref.ref(console.controller.tab.view))
                console.controller.perform("back")
            if poll in (1000, 5000):
                await console.pilot.pause()
                gc.collect()
                counts.append((len(gc.get_objects()) - len(details), len(console.app.query("*"))))
        assert len(details) > 300
        assert sum(detail() is not None for detail in details) <= 1
        assert counts[1][0] - counts[0][0] < 500
        assert counts[1][1] == counts[0][1]
        assert {len(series) for series in console.controller.tab.frame.history.values()} == {
            HISTORY
        }


async def test_several_hosts_share_one_console():
    near, far = Script(busy_lab(), name="near"), Script(name="far")
    far.trouble = "far refused the connection"
    async with console_on(near, far) as console:
        await console.sees("near (1 of 2) 1 more out of reach")
        await console.press("0", "j")
        await console.sees(
            "near live", "1 running, 1 draining", "far lost", "refused the connection"
        )
        await console.press("enter")
        await console.sees("far (2 of 2)", "NO DATA far refused")
        far.trouble = None
        far.push(snapshot(sessions=(session(77, "SELECT 'far away'"),)))
        await console.press("2")
        await console.sees("far away")
        await console.press("h")
        await console.sees("near (1 of 2)", "Slots 2")


async def test_the_selection_can_be_saved_and_a_file_is_never_overwritten(tmp_path):
    path = tmp_path / "语句 one.sql"
    async with console_on(sessions_only(session(1, "SELECT\t7"))) as console:
        await console.opens_form("w")
        await console.type(path)
        await console.press("enter")
        await console.sees("Saved to")
        assert path.read_text() == "SELECT\t7\n"
        path.write_text("mine")
        await console.opens_form("w")
        await console.type(path)
        await console.press("enter")
        await console.sees("File exists")
        assert path.read_text() == "mine"
        assert (await console.opens_form("w")).fields[0].value == str(path)
