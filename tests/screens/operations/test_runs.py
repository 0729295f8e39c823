"""Candidates, runs and bundles by keys alone, on real servers."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from console.config import Host
from console.lab.lease_files import read_lease
from console.runs.queries import list_runs
from console.watch.remote import RemoteOrigin
from screens.widgets.text import KEPT_LINES
from tests.support.labs import LABDECK
from tests.support.operating import CONNECT, run_arguments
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
    async with lab_console(lab) as seat:
        await seat.sees("a free")
        await seat.opens_form("a")
        await seat.press("enter")
        await seat.sees("You hold slot a")

        await seat.opens_form("f")
        await seat.type(project)
        await seat.press("tab", "tab")
        await seat.type(f'"{project / "src"}"')
        await seat.press("enter", "5")
        await seat.sees("Froze ", "Candidates 1", "my 项目")

        await seat.opens_form("r")
        await seat.press("enter")
        await seat.sees("Run the command suite", "jobs.json")
        await seat.press("enter", "1")
        await seat.sees("a running tester", "python a", "Sleep")
        await seat.press("4")
        await seat.sees("work running a")
        await seat.press("enter")
        await seat.sees("cannot open [/srv/lab/a] \\x1b[2J")
        done.touch()
        await seat.sees("ended (command: pass)", "State pass", "manifest.json")
        assert len(seat.rings) == 1

        await seat.press("b", "/", *"runner.log", "enter")
        await seat.sees("1 of ")
        await seat.press("enter")
        await seat.sees("› work-a/runner.log", "cannot open [/srv/lab/a]")
        for key, outcome in (("v", "verifies as pass"), ("z", "Archived to"), ("e", ".html")):
            await seat.opens_form(key)
            await seat.press("enter")
            await seat.sees(outcome)
        await seat.opens_form("R")
        await seat.press("enter")
        await seat.sees("Slot a is released")
    (run,) = (await list_runs(lab.lab())).runs
    assert LOG_LINE in Path(run.bundle, "work-a", "runner.log").read_text()
    assert read_lease(lab.pool, "a") is None


async def test_a_remote_run_is_followed_stopped_and_copied_home(lab, tmp_path, monkeypatch):
    script = "print('under way', flush=True); time.sleep(600)"
    run = lab.cli(*run_arguments(lab, {"hold": script}), "--detach").json["run"]
    client = SshClient(tmp_path / "client")
    monkeypatch.setenv("LABDECK_SSH_CONFIG", str(client.config))
    with Sshd(tmp_path / "server") as sshd:
        sshd.install_labdeck(LABDECK, lab.config)
        client.add("rig", sshd)
        origin = RemoteOrigin(Host(name="rig"), owner="tester", readonly=False)
        async with origin, console_on(origin, size=(160, 48)) as seat:
            await seat.sees("labdeck rig", "a running")
            await seat.press("4", "l")
            await seat.sees("hold: under way")
            form = await seat.opens_form("X")
            assert (form.title, form.destructive) == (f"Stop run {run}", True)
            await seat.press("enter")
            await seat.sees(f"Run {run} ended (command: evidence_incomplete)")
            await seat.opens_form("o")
            await seat.press("tab")
            await seat.type(tmp_path / "home")
            await seat.press("enter")
            await seat.sees("checked on arrival")
    assert (tmp_path / "home" / f"{run}-command" / "manifest.json").exists()


async def test_the_log_view_keeps_up_with_a_flood(lab):
    script = """
print("before", flush=True)
while not pathlib.Path(GO).exists():
    time.sleep(0.1)
print("flood\\n" * 40_000 + "after", flush=True)
""".replace("GO", repr(str(lab.folder / "go")))
    lab.cli(*run_arguments(lab, {"loud": script}), "--detach")
    async with lab_console(lab) as seat:
        await seat.sees("a running")
        await seat.press("l")
        await seat.sees("loud: before")
        (lab.folder / "go").touch()
        await seat.sees("labdeck: verdict: pass")
        assert len(seat.desk.tab.view.selected_text().splitlines()) <= KEPT_LINES


async def test_the_batch_tools_bundles_are_listed_and_verified(lab, shared):
    shutil.copytree(shared / "cases/batch-tools/attempt-mixed", lab.folder / "old/attempt-mixed")
    lab.configure('folders = ["old"]')
    async with lab_console(lab) as seat:
        await seat.press("4")
        await seat.sees("Batch tools' bundles 1", "attempt-mixed command unverified")
        await seat.press("enter")
        await seat.sees("plan.json")
        await seat.opens_form("v")
        await seat.press("enter")
        await seat.sees("✗")
        await seat.press("m")
        await seat.sees("attempt-mixed verifies as fail.")


async def test_a_flow_is_started_from_the_rules_view_and_its_counts_are_shown(rule_lab):
    async with lab_console(rule_lab) as seat:
        await seat.press("7")
        await seat.sees("No rule worker is running.", "healthy")
        assert (await seat.opens_form("r")).fields[0].choices == ["nightly"]
        await seat.press("enter")
        await seat.sees("ended (rules: pass)", "nightly clean succeeded 7 3")
        await seat.press("G", "enter")
        await seat.sees("7 input", "1 quarantined", "Masked sample", "email=***", "output ready 3")
        assert "hidden.example" not in seat.text()


async def test_a_rule_worker_is_graphed_against_its_limit_and_can_be_cancelled(rule_lab, postgres):
    source = postgres.new_database()
    source.execute("CREATE VIEW slow AS SELECT 1 AS region, 'x' AS country FROM pg_sleep(120)")
    rule_lab.bind("regions", url=source.url, table="slow")
    rule_lab.trust().cli("run", "rules", "nightly", "--detach")
    async with lab_console(rule_lab, size=(80, 24)) as seat:
        await seat.press("7")
        await seat.sees("nightly clean", "MiB of 1.0 GiB", "■")
        assert (await seat.opens_form("X")).title == "Cancel node clean of nightly"
        await seat.press("enter")
        await seat.sees("No rule worker is running.", "nightly clean cancelled", " ended (rules")


async def test_a_rule_worker_past_its_limit_is_reported_as_out_of_memory(rule_lab):
    rule_lab.set(limits={"memory_mib": 64})
    rule_lab.cli("run", "rules", "nightly", "--detach")
    async with lab_console(rule_lab, size=(80, 24)) as seat:
        await seat.press("7")
        await seat.sees("clean failed: memory", "out of memory")
