"""Candidates, runs and bundles by keys alone, on real servers."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from console.config import Host
from console.lab.leases.store import read_lease
from console.runs.queries import list_runs
from console.watch.origins.remote import RemoteOrigin
from screens.panes.text import KEPT_LINES
from tests.support.labs import LABDECK
from tests.support.operating import CONNECT, run_arguments
from tests.support.projects import project as make_project
from tests.support.screens import console_on, lab_console
from tests.support.sshd import SshClient, Sshd

LOG_LINE = "cannot open [/srv/lab/a] \x1b[2J"
WORK = f"""
held = connect()
print({LOG_LINE!r}, flush=True)
while not pathlib.Path(sys.argv[1]).exists():
    time.sleep(0.1)
"""


@pytest.fixture
def lab(mariadb_lab):
    yield mariadb_lab
    for run in mariadb_lab.cli("status", "--json").json.get("runs", []):
        mariadb_lab.cli("stop", run["id"])


async def test_acquire_freeze_run_open_the_bundle_and_release(lab):
    project, done = lab.folder / "my 项目", lab.folder / "done"
    (project / "src").mkdir(parents=True)
    (project / "src" / "Main.java").write_text("class Main {}\n")
    (project / "pom.xml").write_text("<project/>\n")
    job = {"case_id": "work", "argv": [sys.executable, "-c", CONNECT + WORK, str(done)]}
    (project / "jobs.json").write_text(json.dumps([job]))
    async with lab_console(lab) as console:
        await console.sees("a free")
        await console.opens_form("a")
        await console.press("enter")
        await console.sees("You hold slot a")

        await console.opens_form("f")
        await console.type(project)
        await console.press("tab", "tab")
        await console.type(f'"{project / "src"}"')
        await console.press("enter", "5")
        await console.sees("Froze ", "Candidates 1", "my 项目")

        await console.opens_form("r")
        await console.press("enter")
        await console.sees("Run the command suite", "jobs.json")
        await console.press("enter", "1")
        await console.sees("a running tester", "python a", "Sleep")
        await console.press("4")
        await console.sees("work running a")
        await console.press("enter")
        await console.sees("cannot open [/srv/lab/a] \\x1b[2J")
        done.touch()
        await console.sees("ended (command: pass)", "State pass", "manifest.json")
        assert len(console.rings) == 1

        await console.press("b", "/", *"runner.log", "enter")
        await console.sees("1 of ")
        await console.press("enter")
        await console.sees("› work-a/runner.log", "cannot open [/srv/lab/a]")
        for key, outcome in (("v", "verifies as pass"), ("z", "Archived to"), ("e", ".html")):
            await console.opens_form(key)
            await console.press("enter")
            await console.sees(outcome)
        await console.opens_form("R")
        await console.press("enter")
        await console.sees("Slot a is released")
    (run,) = (await list_runs(lab.lab())).runs
    assert LOG_LINE in Path(run.bundle, "work-a", "runner.log").read_text()
    assert read_lease(lab.pool, "a") is None


async def test_a_sweep_is_offered_no_folder_in_place_of_its_plans(lab, tmp_path, monkeypatch):
    monkeypatch.chdir(make_project(tmp_path / "elsewhere", {"a.txt": ""}))
    async with lab_console(lab) as console:
        await console.sees("a free")
        console.controller._memory.values["go on", "suite"] = "faults"
        await console.opens_form("r")
        await console.press("enter")
        await console.sees("Run the faults suite")
        assert "elsewhere" not in console.text()


async def test_a_chosen_candidate_is_not_joined_by_the_last_runs_folder(lab, tmp_path):
    lab.cli("freeze", "--repo", make_project(tmp_path / "frozen", {"a.txt": ""})).check_returncode()
    async with lab_console(lab) as console:
        await console.press("5")
        await console.sees("Candidates 1")
        console.controller._memory.values["run command", "repo"] = "/srv/earlier"
        await console.opens_form("r")
        await console.press("enter")
        await console.sees("Run the command suite")
        assert "/srv/earlier" not in console.text()


async def test_a_remote_run_is_followed_stopped_and_copied_home(lab, tmp_path, monkeypatch):
    script = "print('under way', flush=True); time.sleep(600)"
    run = lab.cli(*run_arguments(lab, {"hold": script}), "--detach").json["run"]
    client = SshClient(tmp_path / "client")
    monkeypatch.setenv("LABDECK_SSH_CONFIG", str(client.config))
    with Sshd(tmp_path / "server") as sshd:
        sshd.install_labdeck(LABDECK, lab.config)
        client.add("rig", sshd)
        origin = RemoteOrigin(Host(name="rig"), owner="tester", readonly=False)
        async with origin, console_on(origin, size=(160, 48)) as console:
            await console.sees("labdeck rig", "a running")
            await console.press("4", "l")
            await console.sees("hold: under way")
            form = await console.opens_form("X")
            assert (form.title, form.destructive) == (f"Stop run {run}", True)
            await console.press("enter")
            await console.sees(f"Run {run} ended (command: evidence_incomplete)")
            await console.opens_form("o")
            await console.press("tab")
            await console.type(tmp_path / "home")
            await console.press("enter")
            await console.sees("checked on arrival")
    assert (tmp_path / "home" / f"{run}-command" / "manifest.json").exists()


async def test_the_log_view_keeps_up_with_a_flood(lab):
    script = """
print("before", flush=True)
while not pathlib.Path(GO).exists():
    time.sleep(0.1)
print("flood\\n" * 40_000 + "after", flush=True)
""".replace("GO", repr(str(lab.folder / "go")))
    lab.cli(*run_arguments(lab, {"loud": script}), "--detach")
    async with lab_console(lab) as console:
        await console.sees("a running")
        await console.press("l")
        await console.sees("loud: before")
        (lab.folder / "go").touch()
        await console.sees("labdeck: verdict: pass")
        assert len(console.controller.tab.view.selected_text().splitlines()) <= KEPT_LINES


async def test_the_batch_tools_bundles_are_listed_and_verified(lab, shared):
    shutil.copytree(shared / "cases/batch-tools/attempt-mixed", lab.folder / "old/attempt-mixed")
    lab.configure('folders = ["old"]')
    async with lab_console(lab) as console:
        await console.press("4")
        await console.sees("Batch tools' bundles 1", "attempt-mixed command unverified")
        await console.press("enter")
        await console.sees("plan.json")
        await console.opens_form("v")
        await console.press("enter")
        await console.sees("✗")
        await console.press("m")
        await console.sees("attempt-mixed verifies as fail.")


async def test_a_flow_is_started_from_the_rules_view_and_its_counts_are_shown(rule_lab):
    async with lab_console(rule_lab) as console:
        await console.press("7")
        await console.sees("No rule worker is running.", "healthy")
        assert (await console.opens_form("r")).fields[0].choices == ["nightly"]
        await console.press("enter")
        await console.sees("ended (rules: pass)", "nightly clean succeeded 7 3")
        await console.press("G", "enter")
        await console.sees(
            "7 input", "1 quarantined", "Masked sample", "email=***", "output ready 3"
        )
        assert "hidden.example" not in console.text()


async def test_a_rule_worker_is_graphed_against_its_limit_and_can_be_cancelled(rule_lab, postgres):
    source = postgres.new_database()
    source.execute("CREATE VIEW slow AS SELECT 1 AS region, 'x' AS country FROM pg_sleep(120)")
    rule_lab.bind("regions", url=source.url, table="slow")
    rule_lab.trust().cli("run", "rules", "nightly", "--detach")
    async with lab_console(rule_lab, size=(80, 24)) as console:
        await console.press("7")
        await console.sees("nightly clean", "MiB of 1.0 GiB", "■")
        assert (await console.opens_form("X")).title == "Cancel node clean of nightly"
        await console.press("enter")
        await console.sees("No rule worker is running.", "nightly clean cancelled", " ended (rules")


async def test_a_rule_worker_past_its_limit_is_reported_as_out_of_memory(rule_lab):
    rule_lab.set(limits={"memory_mib": 64})
    rule_lab.cli("run", "rules", "nightly", "--detach")
    async with lab_console(rule_lab, size=(80, 24)) as console:
        await console.press("7")
        await console.sees("clean failed: memory", "out of memory")
