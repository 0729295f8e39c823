"""Keys and forms."""

import asyncio
import os
import shlex

import psutil

from console.lab.candidates.listing import list_candidates, remember_candidate
from console.lab.paths import completed
from screens.dialogs.form import FormDialog
from tests.support.labs import LABDECK
from tests.support.operating import small_candidate
from tests.support.screens import Script, busy_lab, console_on
from tests.support.terminal import Terminal
from tests.support.waiting import eventually, wait_until


class Slow(Script):
    """Its forms load only once the test lets them."""

    def __init__(self, lab):
        super().__init__(busy_lab(), lab=lab)
        self.go = asyncio.Event()

    async def call(self, request, on_progress=None):
        if request.action is list_candidates:
            await self.go.wait()
        return await super().call(request)


async def test_keys_typed_while_a_form_loads_go_into_it(own_lab):
    origin = Slow(own_lab(start=False).lab())
    async with console_on(origin) as console:
        await console.press("f", *"q2Rxyz")
        origin.go.set()
        await console.sees("Freeze a candidate", "q2Rxyz")
        assert console.controller.tab.main == "overview"


async def test_escape_gives_up_a_form_that_is_loading_and_what_was_typed_for_it(own_lab):
    origin = Slow(own_lab(start=False).lab())
    async with console_on(origin) as console:
        await console.press("f", "2", "escape")
        assert console.controller.tab.main == "overview"
        await console.press("3")
        origin.go.set()
        await console.app.workers.wait_for_complete()
        assert console.controller.tab.main == "workers"
        assert not isinstance(console.app.screen, FormDialog)


async def test_a_path_is_completed_by_the_right_arrow(own_lab, tmp_path):
    (tmp_path / "project").mkdir()
    async with console_on(Script(busy_lab(), lab=own_lab(start=False).lab())) as console:
        await console.opens_form("f")
        await console.type(tmp_path / "pro")
        entry = console.app.focused
        await eventually(lambda: entry._suggestion)
        await console.press("right")
        assert entry.value == f"{tmp_path}/project/"


def test_completion_passes_over_hidden_names_and_bad_paths(tmp_path):
    for name in (".git", "b.json", "a\nb"):
        (tmp_path / name).touch()
    assert completed(f"{tmp_path}/") == f"{tmp_path}/b.json"
    assert completed(f"{tmp_path}/.") == f"{tmp_path}/.git"
    for typed in (f"{tmp_path}/z", f"{tmp_path}/none/x", "a\0/b", "~nobody-here/x"):
        assert completed(typed) == typed


async def test_a_form_offers_no_project_that_only_another_owner_froze(own_lab):
    lab = own_lab(start=False)
    candidate = await asyncio.to_thread(small_candidate, lab)

    async def offered_to(owner):
        async with console_on(Script(busy_lab(), lab=lab.lab(owner))) as console:
            return (await console.opens_form("f")).fields[0].value

    assert await offered_to("tester") == str(lab.folder / "repo")
    assert await offered_to("bob") == ""
    remember_candidate(lab.lab("bob"), candidate / "candidate.json")
    assert await offered_to("bob") == str(lab.folder / "repo")


async def test_a_read_only_console_offers_neither_a_report_nor_a_dump():
    origin = Script(busy_lab())
    origin.readonly = True
    async with console_on(origin) as console:
        assert [it for it in ("report", "threads", "verify") if console.controller.offers(it)] == [
            "verify"
        ]


def test_ctrl_z_leaves_every_server_before_it_stops_and_fg_comes_back(mariadb_lab):
    assert mariadb_lab.cli("acquire", "a").returncode == 0
    for _ in range(3):
        mariadb_lab.connect()
    shell = ["bash", "--norc", "-i"]
    with Terminal(shell, env=mariadb_lab.environment | {"PS1": "shell> "}) as terminal:
        terminal.send(shlex.quote(LABDECK), "enter")
        terminal.wait_for("Slots", 120)
        (console,) = psutil.Process(terminal.pid).children()
        try:
            wait_until(lambda: console.net_connections("tcp"), "the console to join the server")
            terminal.send("\x1a")
            terminal.wait_for("Stopped", 120)
            assert (console.status(), console.net_connections("tcp")) == ("stopped", [])
            terminal.send("fg", "enter")
            wait_until(lambda: console.net_connections("tcp"), "the console to watch again")
            terminal.send("6")
            terminal.wait_for("acquired", 120)
        finally:
            os.kill(console.pid, 9)
