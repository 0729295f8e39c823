"""Whatever befalls a run, its bundle is whole or says what it lacks."""

import errno
import json
import os
import re
import sys
from base64 import b64encode
from pathlib import Path

import pytest

from console import suite_actions
from console.base.files import disk_of
from console.base.hashing import own_code_sha256
from console.runs.summary import Order, find_run, new_run_id, result_of
from tests.faults.mishaps import suffers
from tests.support.operating import run_arguments, small_candidate
from tests.support.waiting import wait_until


def read(bundle, name):
    return json.loads(Path(bundle, name).read_text())


def test_a_weak_password_in_the_config_changes_no_verdict_and_no_file(mariadb_lab):
    lab = mariadb_lab
    lab.configure('[[servers]]\nname = "x"\nurl = "mysql://dev@127.0.0.1:1"\npassword = "class"')
    jobs = {"smoke_class": "print('12 classes, one class')", "class": "print('PASSWORD=class')"}
    ended = lab.cli(*run_arguments(lab, jobs), "--slots", "a").json
    bundle = Path(ended["bundle"])
    assert (ended["verdict"], ended["findings"]) == ("pass", [])
    assert (bundle / "candidate" / "source.zip").exists(), "its source says `class Main`"
    assert (bundle / "smoke_class-a" / "runner.log").read_text() == "12 classes, one class\n"
    assert (bundle / "class-a" / "runner.log").read_text() == "PASSWORD=[REDACTED]\n"
    assert lab.cli("archive", ended["run"][-4:]).returncode == 0


def test_an_encoded_password_is_redacted_or_withheld_and_what_passed_verifies(mariadb_lab):
    lab = mariadb_lab
    job = """
import base64, textwrap
password = env["CDC_WINDOW_MYSQL_PASSWORD"]
print("Basic", base64.b64encode(f"me:{password}".encode()).decode())
print(*textwrap.wrap(f"password={password}", 40), password.encode().hex(), sep="\\n")
pathlib.Path("wide.txt").write_text(password, "utf-32")
os.makedirs("d/" * 70)
pathlib.Path("d/" * 70, "f").touch()
"""
    ended = lab.cli(*run_arguments(lab, {"job": job}), "--slots", "a").json
    bundle, password = Path(ended["bundle"]), lab.pool.slot("a").login("source").password
    for name in ("job-a/runner.log", "run.log"):
        log = (bundle / name).read_text()
        spellings = (password[:12], password[-12:], password.encode().hex()[:24])
        assert not any(it in log for it in (*spellings, b64encode(password.encode()).decode()[:16]))
        assert log.count("[REDACTED]") == 3
    reasons = sorted(finding.rpartition(": ")[2] for finding in ended["findings"])
    assert reasons == ["it holds a secret", "it is more than 64 levels deep"]
    short = ended["run"][-4:]
    assert ended["verdict"] == lab.cli("verify", short, "--json").json["verdict"] == "pass"
    assert read(bundle, "plan.json")["runner_tool_sha256"] == own_code_sha256()
    assert read(bundle, "candidate/candidate.json")["tool_sha256"] == own_code_sha256()
    for given, status in (((), None), (("--platform-status", "fail"), "fail")):
        output = lab.cli("archive", short, "--output", f"as-{status}", *given, "--json").json[
            "output"
        ]
        summary = read(output, "summary.json")
        assert (summary["status"], summary["overall_platform_status"]) == ("pass", status)
    assert lab.cli("report", short).stdout.strip() == f"{bundle}.html"
    assert lab.cli("diff", short, ended["run"], "--json").json["after"]["bundle"] == str(bundle)
    assert "no run 'abcdef'" in lab.cli("verify", "abcdef").stderr


def test_a_job_loses_no_line_to_its_supervisors_death(mariadb_lab):
    lab, done = mariadb_lab, mariadb_lab.folder / "done"
    job = f"""
supervisor = os.getppid()
os.kill(supervisor, 9)
while os.getppid() == supervisor:
    time.sleep(0.01)
print(*range(100000), sep="\\n", flush=True)
pathlib.Path({str(done)!r}).touch()
"""
    run = lab.cli(*run_arguments(lab, {"job": job}), "--slots", "a").json["run"]
    wait_until(done.exists, "the orphan to write it all")
    log = Path(lab.cli("stop", run, "--json").json["bundle"], "job-a", "runner.log")
    assert log.read_text().split() == list(map(str, range(100000)))


def test_a_log_that_lacks_lines_keeps_the_run_from_passing(mariadb_lab):
    fill_the_copiers_disk = """
import psutil
family = psutil.Process().parent().children()
(copier,) = (it for it in family if "output_copier" in it.cmdline()[-1][-20:])
copier.rlimit(psutil.RLIMIT_FSIZE, (10, 10))
print("more than ten bytes")
"""
    ended = mariadb_lab.cli(*run_arguments(mariadb_lab, {"job": fill_the_copiers_disk})).json
    assert ended["verdict"] == "evidence_incomplete"
    assert ended["findings"][0].startswith("job-a/runner.log is not whole: 10 B could not be")


def test_a_server_that_crashed_and_came_back_is_a_finding_with_its_time(own_lab):
    lab = own_lab()
    begun, gate = lab.folder / "begun", lab.folder / "gate"
    job = f"""
pathlib.Path({str(begun)!r}).touch()
while not os.path.exists({str(gate)!r}):
    time.sleep(0.05)
"""
    run = lab.cli(*run_arguments(lab, {"soak": job}), "--detach").json["run"]
    wait_until(begun.exists, "the job to begin")
    lab.kill_server()
    lab.start_servers()
    gate.touch()
    wait_until(lambda: find_run(lab.pool, run).verdict, "the run's end")
    crash = r"a/source crashed, or .* at \d{4}-\d\d-\d\d \d\d:\d\d:\d\d \S+, during soak"
    assert len([it for it in find_run(lab.pool, run).findings if re.fullmatch(crash, it)]) == 1


@pytest.mark.parametrize("full", ["the output's disk", "every disk"])
def test_a_supervisor_that_a_full_disk_ended_names_the_disk(mariadb_lab, full):
    lab, filled = mariadb_lab, mariadb_lab.folder / "filled"
    (lab.folder / "jobs.json").write_text(
        json.dumps([{"case_id": "j", "argv": ["touch", str(filled)]}])
    )
    options = {"candidate": str(small_candidate(lab)), "jobs": f"{lab.folder}/jobs.json"}
    order = Order(new_run_id(), "command", options, lab.folder / "bundle", ("a",))
    under = str(order.bundle) if full == "the output's disk" else "/"

    def refuse_new_files(event, arguments):
        creates = event == "open" and arguments[2] & os.O_EXCL
        if creates and str(arguments[0]).startswith(under) and filled.exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(arguments[0]))

    def supervise():
        sys.addaudithook(refuse_new_files)
        return suite_actions.supervise(lab.lab(), order=order)

    suffers("kill", 10**6, supervise)
    (finding,) = result_of(find_run(lab.pool, order.run)).findings
    assert f"the disk at {disk_of(order.bundle)} had no room left" in finding
    assert finding.endswith(f"`labdeck stop {order.run}` closes the bundle")
    closed = lab.cli("stop", order.run, "--json").json
    assert any("had no room left" in it for it in closed["findings"])
    assert (order.bundle / "j-a" / "result.json").exists()
