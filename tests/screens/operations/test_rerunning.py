"""The edit loop by keys, on this machine and from a laptop."""

import shlex
from contextlib import asynccontextmanager

import pytest

from console.config import Host
from console.runs.queries import list_runs
from console.watch.origins.remote import RemoteOrigin
from tests.support.projects import MENDED_SUMS, PYTEST, SUMS, laptop, project
from tests.support.screens import console_on, lab_console


@asynccontextmanager
async def remote_console(lab, folder, monkeypatch):
    with laptop(lab, folder) as rig:
        monkeypatch.setenv("LABDECK_SSH_CONFIG", str(rig.client.config))
        origin = RemoteOrigin(Host(name="rig"), owner="tester", readonly=False)
        async with origin, console_on(origin) as console:
            yield console


@pytest.mark.parametrize("where", ["here", "over ssh"])
async def test_a_failing_test_is_found_fixed_and_rerun(
    mariadb_lab, tmp_path_factory, monkeypatch, where
):
    folder = project(tmp_path_factory.mktemp("checkout") / "sums", SUMS)
    monkeypatch.chdir(folder)
    opened = (
        lab_console(mariadb_lab)
        if where == "here"
        else remote_console(mariadb_lab, folder.parent, monkeypatch)
    )
    async with opened as console:
        await console.sees("a free")
        await console.opens_form("r")
        await console.press("enter")
        await console.sees("Run the command suite")
        await console.type(shlex.join(PYTEST))
        await console.press("enter")
        await console.sees("ended (command: fail)")
        await console.press("4")
        await console.sees("Cases of ", "1 of 1 failed")
        await console.press("enter")
        await console.sees("python", "State fail")
        await console.press("enter")
        await console.sees("test_sums.test_two", "one and one")

        project(folder, MENDED_SUMS)
        await console.opens_form("A")
        await console.press("enter")
        await console.sees("ended (command: pass)")
    again, first = (await list_runs(mariadb_lab.lab())).runs
    assert again.name == first.name and first.name.startswith("sums: python -m pytest")
