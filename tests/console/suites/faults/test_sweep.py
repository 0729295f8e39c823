"""Sweeps of real copiers, through real drivers, on real servers."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from console.suites.capture.driving.launcher import WORKER_PROJECT
from console.suites.faults.plan import POINT_FAULTS
from console.suites.faults.points import shape_id
from tests.support.capture import compile_java, java
from tests.support.labs import run_labdeck
from tests.support.sweeps import COPIERS, matrix, sweep, worker_candidate, write_plan

ALL = ("sound", "offset_first", "offset_after", "blind_retry")
QUICK = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")


def through_connector_j(folder):
    (driver,) = (it for it in worker_candidate().classpath if _holds_the_driver(it))
    compile_java(COPIERS / "Copiers.java", folder / "classes")
    return {
        "argv": [str(java()), *QUICK, "-cp", f"{folder}/classes:{driver}", "Copiers", "1", *ALL]
    }


def _holds_the_driver(jar):
    return b"com/mysql/cj/jdbc/Driver.class" in jar.read_bytes()


def with_a_certificate(lab):
    """MariaDB makes none for itself."""
    lab.kill_server("a", "source"), lab.kill_server("a", "state")
    for instance in (lab.pool.slot("a").source, lab.pool.slot("a").state):
        files = ("-keyout", instance.base / "key.pem", "-out", instance.base / "cert.pem")
        request = ("req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=slot", *files)
        subprocess.run(["openssl", *request], check=True, capture_output=True)
        with (instance.base / "server.cnf").open("a") as options:
            options.write(f"ssl-cert={instance.base}/cert.pem\nssl-key={instance.base}/key.pem\n")
    lab.start_servers()
    return lab


@pytest.mark.parametrize("driver", ["python", "java"])
@pytest.mark.parametrize("engine", ["mariadb_lab", "mysql_lab"])
def test_each_of_three_bugs_is_caught_at_its_commit(engine, driver, request, tmp_path):
    """A lost reply shows all three: a worker that does not retry dies of it."""
    if (engine, driver) == ("mariadb_lab", "java"):
        lab = with_a_certificate(request.getfixturevalue("own_lab")())
    else:
        lab = request.getfixturevalue(engine)
    work = {"work": through_connector_j(tmp_path)} if driver == "java" else {}
    done, trials = sweep(lab, write_plan(tmp_path, *ALL, sweep={"faults": ["lose-reply"]}, **work))

    assert (done.returncode, trials["no-fault"]["verdict"]) == (1, "pass")
    assert {row.partition(": ")[2]: it for (row, _), it in matrix(trials).items()} == {
        "INSERT sink.sound, UPDATE sink.sound_at": "converged",
        "UPDATE sink.offset_first_at": "diverged",
        "INSERT sink.offset_first": "converged",
        "INSERT sink.offset_after": "diverged",
        "UPDATE sink.offset_after_at": "converged",
        "INSERT sink.blind_retry, UPDATE sink.blind_retry_at": "diverged",
    }
    failed = [it for it in trials.values() if it["verdict"] == "fail"]
    assert [it["findings"][0].partition(". To repeat")[0] for it in failed] == [
        f"diverged: sink.{table} has 12 {kind} (lose-reply at commit 1 of {commit} on state)"
        for table, kind, commit in (
            ("offset_first", "missing", "UPDATE sink.offset_first_at"),
            ("offset_after", "doubled", "INSERT sink.offset_after"),
            ("blind_retry", "doubled", "INSERT sink.blind_retry, UPDATE sink.blind_retry_at"),
        )
    ]
    assert [len(it["starts"]) for it in failed] == [2, 2, 1]
    statements = failed[0]["injections"][0]["transaction"]["statements"]
    spelled = "? -- with 12" if driver == "java" else "12"
    assert statements[-2] == f"UPDATE sink.offset_first_at SET id = {spelled}"
    assert failed[0]["tls_connections"] == failed[0]["connections"] * (driver == "java")


def test_a_right_worker_converges_at_every_point_of_every_fault(mariadb_lab, tmp_path):
    done, trials = sweep(mariadb_lab, write_plan(tmp_path, "sound", batches=4, sweep={}))
    assert (done.returncode, done.json["findings"]) == (0, [])
    label = "INSERT sink.sound, UPDATE sink.sound_at"
    rows = [f"state {place}: {label}" for place in ("#1", "#2", "last")]
    assert matrix(trials) == {(row, fault): "converged" for row in rows for fault in POINT_FAULTS}
    for trial in filter(lambda it: it.get("cell"), trials.values()):
        (injection,) = trial["injections"]
        nth, fault = injection["transaction"]["nth"], injection["fault"]
        assert nth == {"#1": 1, "#2": 2, "la": 4}[trial["cell"]["row"][6:8]]
        assert (trial["starts"][0]["exit_code"] == -9) == fault.startswith("kill")
        # What is left to do shows whether the server got the commit.
        assert len(trial["afterwards"]) == 4 - nth + (fault == "kill-before")
    manifest = json.loads(Path(done.json["bundle"], "manifest.json").read_text())
    assert {it["slot"] for it in manifest["outcome"]["cases"]} == {"a", "b"}


def test_a_rerun_of_new_code_sweeps_it_whole(mariadb_lab, tmp_path):
    """Swapping the commits mends the trial that failed, and breaks one that passed."""
    sweeping = {"sweep": {"faults": ["kill-after"]}}
    plan = write_plan(tmp_path, "offset_first", **sweeping)
    first, trials = sweep(mariadb_lab, plan)
    source = plan.with_name("copiers.py")
    source.write_text(source.read_text().replace("[[save], [write]]", "[[write], [save]]"))
    again = mariadb_lab.cli("rerun", first.json["run"], "--failed", "--refreeze", "--json")
    assert again.returncode == 1 and "all of them are run" in again.stderr
    assert {it.parent.name for it in Path(again.json["bundle"]).glob("*/trial.json")} == {*trials}


def test_a_failed_trial_is_repeated_alone_judged_offline_and_compared(mariadb_lab, tmp_path):
    plan = write_plan(tmp_path, "offset_after", sweep={"faults": ["kill-after"]})
    done, trials = sweep(mariadb_lab, plan)
    (name,) = (name for name, it in trials.items() if it["verdict"] == "fail")
    bundle = Path(done.json["bundle"])
    assert f"{plan.parent.name}: {plan.name}" in mariadb_lab.cli("runs").stdout

    command = shlex.split(trials[name]["findings"][0].partition("To repeat it: ")[2])
    again = mariadb_lab.cli(*command[1:], "--json")
    assert again.returncode == 1
    assert {it.parent.name for it in Path(again.json["bundle"]).glob("*/trial.json")} == {
        "no-fault",
        name,
    }

    story = (bundle / name / "trial.txt").read_text()
    for part in (
        "INSERT INTO sink.offset_after VALUES (1, ",
        "work.2.log",
        "doubled: id=1, 2 times",
    ):
        assert part in story
    assert run_labdeck("report", bundle, "--output", tmp_path / "page.html").returncode == 0
    page = (tmp_path / "page.html").read_text()
    assert f'href="#trial-{name}">diverged' in page
    assert "doubled: id=1, 2 times" in page

    source = plan.with_name("copiers.py")
    keyed = source.read_text().replace("id INT, note", "id INT KEY, note")
    source.write_text(keyed.replace("INSERT INTO sink", "INSERT IGNORE INTO sink"))
    mended, _ = sweep(mariadb_lab, plan)
    compared = run_labdeck("diff", bundle, mended.json["bundle"]).stdout
    (changed,) = (it.split() for it in compared.splitlines() if ", kill-after" in it)
    assert " ".join(changed) == "state #1: INSERT sink.offset_after, kill-after diverged converged"

    forged = shutil.copytree(bundle, tmp_path / "forged") / name / "trial.json"
    forged.chmod(0o644)
    forged.write_text(forged.read_text().replace('"doubled": 12', '"doubled": 0'))
    verified = run_labdeck("verify", tmp_path / "forged")
    assert verified.returncode == 1
    assert f"{name}/trial.json" in verified.stdout


def test_the_capture_pipeline_converges_under_load_and_pauses_at_a_gap(mysql_lab, tmp_path):
    """A few trials of it. `scripts/benchmark sweep` runs them all."""
    offsets = shape_id(frozenset({"replace into offsets values (?)"}))
    log = shape_id(frozenset({"insert into change_log values (?)"}))
    cases = (f"state-{offsets}-1-lose-reply", f"state-{log}-2-kill-after", "binlog-gone")
    chosen = ("--candidate", worker_candidate().path, "--cases", *cases)
    done, trials = sweep(mysql_lab, WORKER_PROJECT / "faults.json", *chosen, timeout=890)
    assert (done.returncode, done.json["findings"]) == (0, [])
    assert list(matrix(trials).values()) == ["converged"] * 2
    assert trials["no-fault"]["check"]["comparisons"][0]["source_rows"] == 204
    assert [it["exit_code"] for it in trials["binlog-gone"]["starts"]] == [-9, 4]
