"""Nothing that a job or `exec` starts goes on under the next lease."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from console.system.descendants import Lineage, keeping_descendants
from console.system.spawning import spawn_group
from console.system.stopping import send_signal
from probes.host import processes
from tests.support.operating import run_arguments, slot_of
from tests.support.waiting import eventually, wait_until

pytestmark = pytest.mark.skipif(not processes.HAS_PROC, reason="only Linux lets a parent adopt")

_NOTE_PID = "echo $$ >{0}.new; mv {0}.new {0}; exec sleep 600"
DAEMONS = {
    "renamed": """perl -MPOSIX -e 'exit if fork; setsid; $0 = "loader: " . "x" x 9000;"""
    """open F, ">{0}.new"; print F $$; close F; rename "{0}.new", "{0}"; sleep 600'""",
    "no environment": f"(setsid env -i sh -c '{_NOTE_PID}' &)",
    "no limits": f"(ulimit -S -x unlimited; setsid env -i sh -c '{_NOTE_PID}' &)",
}


@pytest.fixture
def daemons(tmp_path):
    """`daemons(kind)` is shell text that leaves one behind; `daemons.alive()` lists those left."""

    class Daemons:
        def __call__(self, kind):
            path = tmp_path / f"{kind.replace(' ', '-')}.pid"
            start = DAEMONS[kind].format(path)
            return f"{start} >/dev/null 2>&1; until [ -e {path} ]; do sleep 0.02; done"

        def alive(self):
            pids = (int(path.read_text()) for path in tmp_path.glob("*.pid"))
            return list(filter(None, map(processes.identify, pids)))

    yield Daemons()
    for process in Daemons().alive():
        send_signal(process, signal.SIGKILL)


def in_bash(text):
    return f"import subprocess; subprocess.run(['bash', '-c', {text!r}], check=True)\n"


def test_a_jobs_daemons_end_with_it_however_they_hide(mariadb_lab, daemons, tmp_path):
    lab, start = mariadb_lab, "; ".join(map(daemons, DAEMONS))
    gone = f"for f in {tmp_path}/*.pid; do while kill -0 $(<$f); do sleep 0.05; done; done"
    jobs = run_arguments(lab, {"leaves": in_bash(start), "next": in_bash(gone)}, timeout_seconds=60)
    ended = lab.cli(*jobs, "--slots", "a", "--json").json
    cleanup = json.loads(Path(ended["bundle"], "leaves-a/result.json").read_text())["cleanup"]
    assert (ended["verdict"], cleanup["term_sent"]) == ("pass", True)
    assert len(list(tmp_path.glob("*.pid"))) == 3
    assert daemons.alive() == []


def test_a_dead_supervisors_daemon_holds_the_slot_until_stop_ends_it(mariadb_lab, daemons):
    lab = mariadb_lab
    script = in_bash(daemons("no environment")) + "os.kill(os.getppid(), 9)"
    run = lab.cli(*run_arguments(lab, {"job": script}), "--slots", "a", "--json").json["run"]
    (daemon,) = daemons.alive()
    refused = lab.cli("acquire", "a", "--owner", "next")
    assert (refused.returncode, f"process {daemon.pid}" in refused.stderr) == (4, True)
    lab.cli("stop", run)
    assert daemons.alive() == []
    assert lab.cli("acquire", "a", "--owner", "next").returncode == 0


@pytest.mark.parametrize("kind", DAEMONS)
def test_a_daemon_of_exec_holds_the_slot(mariadb_lab, daemons, kind):
    lab = mariadb_lab
    lab.cli("acquire", "a")
    assert lab.cli("exec", "a", "--", "bash", "-c", daemons(kind)).returncode == 0
    (daemon,) = daemons.alive()
    refused = lab.cli("release", "a", "--wait", "0")
    assert (refused.returncode, f"process {daemon.pid}" in refused.stderr) == (4, True)
    send_signal(daemon, signal.SIGKILL)
    assert lab.cli("release", "a").returncode == 0


def test_status_and_acquire_agree_beside_a_batch_jobs_stray(mariadb_lab):
    lab = mariadb_lab
    with subprocess.Popen(["sleep", "600"], env=os.environ | lab.pool.slot("a").markers()) as stray:
        try:
            slot, refused = slot_of(lab), lab.cli("acquire", "a")
        finally:
            stray.kill()
    assert (slot["state"], refused.returncode) == ("dirty", 4)
    assert all(f"process {stray.pid} sleep" in it for it in (slot["why"], refused.stderr))
    assert slot_of(lab)["state"] == "free"


def test_a_server_that_a_job_starts_is_not_ended_with_it(own_lab):
    lab = own_lab()
    instance = lab.pool.slot("a").state
    old = lab.server_pid("a", "state")
    words = [it for it in processes.command_line(old) if not it.startswith("--init-file")]
    script = f"""
import socket, subprocess
os.kill({old}, 9)
address, server = ("127.0.0.1", {instance.port}), None
while not socket.socket().connect_ex(address): time.sleep(0.05)
while not server or socket.socket().connect_ex(address):
    if not server or server.poll() is not None:  # The old one may still hold its files.
        server = subprocess.Popen({words!r}, start_new_session=True, stdout=-3, stderr=-3)
    time.sleep(0.05)
"""
    lab.configure("[runs]\nidle_wait_seconds = 10")
    ended = lab.cli(*run_arguments(lab, {"restarts": script}))
    assert lab.server_pid("a", "state") not in (None, old), ended
    wait_until(lambda: lab.cli("acquire", "a").returncode == 0, "the slot to be free")


async def test_a_worker_takes_its_own_daemon_and_not_its_neighbours(daemons, tmp_path):
    async with keeping_descendants():
        one, other = (Lineage("slot", "run", {}, lambda _: False) for _ in range(2))
        for lineage, kind in ((one, "renamed"), (other, "no environment")):
            await (await lineage.spawn(spawn_group, ["bash", "-c", daemons(kind)])).wait()
        helper = await spawn_group(["sleep", "600"])
        assert (await one.end(5))["confirmed_exited"]
        spared = int((tmp_path / "no-environment.pid").read_text())
        assert [it.pid for it in daemons.alive()] == [spared]
        await other.end(5)
        assert (daemons.alive(), helper.returncode) == ([], None)
        helper.kill()
        assert await helper.wait() == -signal.SIGKILL
        await eventually(lambda: not Path(f"/proc/{spared}").exists(), "it to be reaped")


async def test_where_environments_are_hidden_a_detached_child_is_remembered(monkeypatch):
    monkeypatch.setattr(processes, "HAS_PROC", False)
    monkeypatch.setattr(processes, "environment", lambda _: {})
    script = "import subprocess as s, time; s.Popen(['sleep', '600'], process_group=0); "
    script += "s.Popen(['sleep', '600'], start_new_session=True); time.sleep(600)"
    lineage = Lineage("slot", "run", {"WORKER": "1"}, lambda _: False)
    async with keeping_descendants():
        leader = await lineage.spawn(spawn_group, [sys.executable, "-c", script])
        members = await eventually(lambda: len(found := lineage.members()) == 3 and found)
        leader.kill()
        await leader.wait()
        assert (await lineage.end(5))["confirmed_exited"]
    assert not any(processes.is_alive(it.id) for it in members)
