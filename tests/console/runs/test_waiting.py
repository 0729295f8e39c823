"""Queueing for a slot, and ending as a CI system ends a job."""

import json
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from console.lab.leases import queue
from console.lab.leases.store import read_lease
from console.runs.summary import run_ids
from tests.support.operating import in_background, run_arguments
from tests.support.waiting import wait_until

AS_BOB = {"LABDECK_OWNER": "bob"}


def heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_a_run_shows_in_the_queue_and_begins_when_the_slot_is_released(mariadb_lab):
    lab = mariadb_lab
    assert lab.cli("acquire", "a", env=AS_BOB).returncode == 0
    arguments = [*run_arguments(lab, {"one": "pass", "two": "pass"}), "--slots", "b", "a"]
    assert "With --wait 30m, a run queues" in lab.cli(*arguments).stderr
    late = lab.cli(*arguments, "--wait", "1s")
    assert (late.returncode, "bob's lease" in late.stderr) == (4, True)
    with in_background(lab, *arguments, "--wait", "10m") as run:
        wait_until(lambda: queue.waiters(lab.pool), "the run's ticket")
        (waiter,) = lab.cli("status", "--json").json["queue"]
        assert (waiter["owner"], waiter["slot"]) == ("tester", "a")
        assert read_lease(lab.pool, "b") is None, "holding b meanwhile could deadlock two runs"
        assert lab.cli("release", "a", env=AS_BOB).returncode == 0
        ended = json.loads(run.stdout.read())
    assert (ended["verdict"], queue.waiters(lab.pool)) == ("pass", [])
    assert lab.cli("runs", "--json").json["runs"][0]["slots"] == ["b", "a"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_waiter_leaves_the_queue_and_gives_back_its_slots(mariadb_lab, number):
    lab = mariadb_lab
    assert lab.cli("acquire", "b", env=AS_BOB).returncode == 0
    arguments = [*run_arguments(lab, {"one": "pass", "two": "pass"}), "--slots", "a", "b"]
    with in_background(lab, *arguments, "--wait", "10m", preexec_fn=heed_ctrl_c) as run:
        wait_until(lambda: any(it.slot == "b" for it in queue.waiters(lab.pool)), "its ticket")
        run.send_signal(number)
        assert run.wait(120) == 130
        assert "before the run began" in json.loads(run.stdout.read())["error"]
    assert (queue.waiters(lab.pool), run_ids(lab.pool)) == ([], [])
    assert read_lease(lab.pool, "a") is None


def test_sigterm_stops_the_run_writes_its_junit_file_and_frees_the_slot(mariadb_lab):
    lab, begun, junit = mariadb_lab, mariadb_lab.folder / "begun", mariadb_lab.folder / "junit.xml"
    job = f"pathlib.Path({str(begun)!r}).touch(); time.sleep(600)"
    arguments = [*run_arguments(lab, {"long": job}), "--slots", "a", "--junit", junit]

    def as_in_a_ci_job():
        signal.signal(signal.SIGINT, signal.SIG_IGN)

    with in_background(lab, *arguments, stderr=subprocess.PIPE, preexec_fn=as_in_a_ci_job) as run:
        assert any("has begun" in line for line in run.stderr)
        wait_until(begun.exists, "the job to begin")
        run.terminate()
        assert any("stopping run" in line for line in run.stderr)
        run.terminate()
        assert run.wait(120) == 3
        assert "the run was stopped before its end" in json.loads(run.stdout.read())["findings"]
    assert ElementTree.parse(junit).find(".//testcase[@name='long']/error") is not None
    assert read_lease(lab.pool, "a") is None
