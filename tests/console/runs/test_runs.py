import json
import os
import signal
from pathlib import Path

import msgspec
import pytest

from console.lab.leases import store
from console.runs.queries import follow_run
from console.runs.summary import find_run
from probes.host.processes import identify
from tests.support.operating import batch_tool, in_background, run_arguments, slot_of, wait_for_log
from tests.support.waiting import finish, wait_until

HOLD = """
held = connect()
pathlib.Path("partial.txt").write_text(env["CDC_WINDOW_MYSQL_PASSWORD"])
print("holding", flush=True)
time.sleep(600)
"""
LEAVE_XA = """
cursor = connect().cursor()
for sql in ("CREATE TABLE t (i INT)", "XA START 'x'", "INSERT INTO t VALUES (1)", "XA END 'x'",
            "XA PREPARE 'x'"):
    cursor.execute(sql)
"""


@pytest.fixture
def lab(mariadb_lab):
    yield mariadb_lab
    for run in mariadb_lab.cli("status", "--json").json.get("runs", []):
        mariadb_lab.cli("stop", run["id"])


def result(ended, folder):
    return json.loads(Path(ended["bundle"], folder, "result.json").read_text())


def start_holding(lab, *more):
    arguments = run_arguments(lab, {"hold": HOLD, "later": "pass"})
    started = lab.cli(*arguments, "--slots", "a", "--detach", *more).json
    assert started["verdict"] is None
    wait_for_log(lab, started["run"], "holding")
    status = lab.cli("status", "--json").json
    return started["run"], next(it["pid"] for it in status["workers"] if it.get("case") == "hold")


def test_a_live_run_joins_sessions_to_their_worker_run_and_lease(lab):
    run, worker = start_holding(lab)
    status = lab.cli("status", "--json").json
    (session,) = status["sessions"]
    slot = status["slots"][0]
    assert (session["pid"], session["run"], session["lease"]) == (worker, run, slot["lease"]["id"])
    assert slot["state"] == "running"
    assert [case["state"] for case in status["runs"][0]["cases"]] == ["running", "waiting"]
    refused = lab.cli("takeover", "a", "--lease", slot["lease"]["id"], "--reason", "x")
    assert (refused.returncode, run in refused.stderr) == (4, True)
    refused = lab.cli("--owner", "bob", "release", "a").stderr
    assert f"labdeck stop {run}" in refused and "--token-file" not in refused


def test_stop_ends_the_workers_and_leaves_a_bundle(lab):
    run, worker = start_holding(lab)
    ended = lab.cli("stop", run, "--json").json
    assert (ended["verdict"], identify(worker)) == ("evidence_incomplete", None)
    assert Path(ended["bundle"], "hold-a", "partial.txt").read_text() == "[REDACTED]"
    assert result(ended, "later-a")["exit_code"] == 125
    assert [it.word for it in find_run(lab.pool, run).status.cases] == ["incomplete", "skipped"]
    assert slot_of(lab)["state"] == "free"
    assert lab.cli("verify", ended["bundle"]).returncode == 3


def test_ctrl_c_stops_the_run_and_a_hangup_does_not(lab):
    for number, goes_on in ((signal.SIGINT, False), (signal.SIGHUP, True)):
        output = lab.folder / number.name
        arguments = run_arguments(lab, {"hold": HOLD})
        with in_background(lab, *arguments, "--output", output) as attached:
            run = wait_until(lambda: lab.cli("status", "--json").json.get("runs"))[0]["id"]
            wait_for_log(lab, run, "holding")
            attached.send_signal(number)
            assert attached.wait(120) == (-number if goes_on else 3)
        assert (slot_of(lab)["state"] == "running") is goes_on
        assert (output / "manifest.json").exists() is not goes_on


def test_a_killed_supervisor_shows_and_stop_closes_its_bundle(lab):
    run, worker = start_holding(lab)
    os.kill(find_run(lab.pool, run).supervisor.pid, signal.SIGKILL)
    wait_until(lambda: slot_of(lab)["state"] == "overdue", "overdue")
    assert lab.cli("runs", "--json").json["runs"][0]["state"] == "orphaned"
    assert lab.cli("acquire", "a", "--owner", "next").returncode == 4
    ended = lab.cli("stop", run, "--json").json
    assert (ended["verdict"], identify(worker)) == ("evidence_incomplete", None)
    assert Path(ended["bundle"], "hold-a", "runner.log").read_text() == "holding\n"
    assert Path(ended["bundle"], "hold-a", "partial.txt").read_text() == "[REDACTED]"
    assert lab.cli("verify", ended["bundle"], "--json").json["verdict"] == "evidence_incomplete"
    assert slot_of(lab)["state"] == "free"


def test_a_run_borrows_the_operators_lease_and_keeps_it_from_expiring(lab):
    lease = lab.cli("acquire", "b", "--ttl", "1h", "--json").json
    gate = lab.folder / "gate"
    waits = (
        f"print('waiting', flush=True)\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.1)"
    )
    run = lab.cli(*run_arguments(lab, {"one": waits, "two": "pass"}), "--detach").json["run"]
    wait_for_log(lab, run, "waiting")
    due = store.renew(lab.pool, store.read_lease(lab.pool, "b"), 1).note.expires_ns
    wait_until(lambda: store.read_lease(lab.pool, "b").note.expires_ns > due, "a later expiry")
    gate.touch()
    ended = msgspec.to_builtins(finish(follow_run(lab.lab(), run=run)))
    assert (ended["verdict"], result(ended, "two-b")["exit_code"]) == ("pass", 0)
    assert slot_of(lab, "b")["lease"]["id"] == lease["lease"]


def test_a_run_uses_a_batch_lease_by_its_token_file(lab, tmp_path):
    token = batch_tool(lab).acquire("b")
    (tmp_path / "token.json").write_text(json.dumps({"token": token}))
    arguments = run_arguments(lab, {"one": "pass"})
    ended = lab.cli(*arguments, "--token-file", tmp_path / "token.json").json
    assert (ended["verdict"], result(ended, "one-b")["slot"]) == ("pass", "b")
    batch_tool(lab).release("b", token)


def test_a_refused_run_leaves_no_lease_and_no_folder(lab):
    batch_tool(lab).acquire("b")
    output = lab.folder / "out"
    arguments = run_arguments(lab, {"one": "pass", "two": "pass"})
    assert lab.cli(*arguments, "--slots", "a", "b", "--output", output).returncode == 4
    assert (batch_tool(lab).lease("a"), output.exists()) == (None, False)
    assert lab.cli(*arguments, "--output", lab.folder).returncode == 2


def test_a_job_that_leaves_the_slot_busy_blocks_the_next_and_the_release(lab):
    lab.configure("[runs]\nidle_wait_seconds = 1")
    done = lab.cli(*run_arguments(lab, {"messy": LEAVE_XA, "next": "pass"}), "--slots", "a")
    assert (done.returncode, done.json["verdict"]) == (3, "evidence_incomplete")
    assert "not seen idle after messy" in result(done.json, "next-a")["error"]
    assert any("prepared XA" in finding for finding in done.json["findings"])
    assert slot_of(lab)["state"] == "draining"


def test_children_are_ended_even_if_they_ignore_term_or_leave_the_group(lab):
    script = """
import subprocess
for name, escapes in (("stubborn", False), ("escaped", True)):
    child = subprocess.Popen(["sh", "-c", "trap '' TERM; echo; exec sleep 600"],
                             start_new_session=escapes, stdout=subprocess.PIPE)
    child.stdout.readline()
    pathlib.Path(name).write_text(str(child.pid))
"""
    ended = lab.cli(*run_arguments(lab, {"parent": script})).json
    cleanup = result(ended, "parent-a")["cleanup"]
    assert (cleanup["kill_sent"], cleanup["confirmed_exited"]) == (True, True)
    for name in ("stubborn", "escaped"):
        assert identify(int(Path(ended["bundle"], "parent-a", name).read_text())) is None


def test_no_password_reaches_a_bundle_and_a_workers_own_result_is_kept(lab):
    script = """
import zipfile
secret = env["CDC_WINDOW_MYSQL_PASSWORD"]
print(secret)
pathlib.Path("result.json").write_text('{"mine": "%s"}' % secret)
pathlib.Path(secret + ".txt").write_text("named")
pathlib.Path("core.bin").write_bytes(b"\\0" + secret.encode())
with zipfile.ZipFile("logs.zip", "w", zipfile.ZIP_DEFLATED) as archive:
    archive.writestr("inner.txt", secret * 9)
os.symlink("/etc/passwd", "link")
connect().cursor().execute("SELECT SLEEP(1.5), %s", secret)
"""
    ended = lab.cli(*run_arguments(lab, {"leaky": script})).json
    folder = Path(ended["bundle"], "leaky-a")
    names = {"runner.log", "worker-result.json", "[REDACTED].txt"}
    assert {path.name for path in folder.iterdir()} == {*names, "result.json"}
    assert set(result(ended, "leaky-a")["evidence_files"]) == names
    assert sum("withheld" in finding for finding in ended["findings"]) == 3
    password = lab.pool.slot("a").login("source").password.encode()
    files = [path for path in Path(ended["bundle"]).rglob("*") if path.is_file()]
    assert not [path for path in files if password in path.read_bytes()]
    assert Path(ended["bundle"], "snapshots.rec") in files, "it is withheld if it holds a secret"
    assert password.decode() not in lab.cli("logs", ended["run"]).stdout


def test_a_candidate_that_changes_during_a_job_voids_it(lab):
    jar = lab.folder / "candidate" / "classpath-0.jar"
    script = f"os.chmod({str(jar)!r}, 0o644); open({str(jar)!r}, 'ab').write(b'x')"
    done = lab.cli(*run_arguments(lab, {"tamper": script, "next": "pass"}), "--slots", "a")
    assert done.returncode != 0
    for case in ("tamper-a", "next-a"):
        assert result(done.json, case)["exit_code"] == 125
        assert "changed" in result(done.json, case)["error"]


def test_a_swapped_server_is_caught_before_the_next_job(own_lab):
    lab = own_lab()
    lab.configure("[runs]\nidle_wait_seconds = 1")
    swap = """
swapper = connect().cursor()
swapper.execute("UPDATE labdeck.identity SET uuid = UUID()")
swapper.execute("SELECT id FROM information_schema.PROCESSLIST WHERE id <> CONNECTION_ID()")
for (session,) in swapper.fetchall():
    swapper.execute("KILL %s", session)
"""
    done = lab.cli(*run_arguments(lab, {"swap": swap, "next": "print('ran')"}))
    assert done.returncode == 3
    assert "argv" not in result(done.json, "next-a")
    assert any("wrong identity" in finding for finding in done.json["findings"])
