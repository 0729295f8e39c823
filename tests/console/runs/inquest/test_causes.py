"""Real cases that die in known ways."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from console.evidence.causes.saved import saved_causes
from console.runs.summary import find_run
from console.watch.recording.opening import open_tape
from tests.support.jvms import line_of, patient_project
from tests.support.labs import run_labdeck
from tests.support.operating import CONNECT, run_arguments, wait_for_log
from tests.support.projects import FEW_PLUGINS, PYTEST, project
from tests.support.waiting import wait_until

DEADLOCK = f"Patient.java:{line_of('// the deadlock')}"


def why(bundle, folder):
    """With no lab, from a copy."""
    copy = shutil.copytree(bundle, folder / "copy")
    return run_labdeck("why", copy, "--json", cwd=folder).json["diagnoses"]


def test_each_death_says_why_in_the_last_lines_why_junit_and_the_report(
    mariadb_lab, patient_classes, tmp_path
):
    arguments = patient_project(
        mariadb_lab,
        patient_classes,
        deadlock={"words": ["deadlock"], "timeout_seconds": 12},
        throws={"words": ["throw"]},
        fills={"words": ["leak", 0]},
        crashes={"words": ["leak", 0], "options": ["-XX:+CrashOnOutOfMemoryError"]},
        python={"argv": [sys.executable, "-c", "{}['stock']"]},
        shot={"argv": ["sh", "-c", "echo last words; kill -9 $$"]},
        fine={"argv": ["true"]},
    )
    bundle, junit = tmp_path / "bundle", tmp_path / "junit.xml"
    done = mariadb_lab.cli(*arguments, "--output", bundle, "--junit", junit)
    causes = {name: it.sentence for name, it in saved_causes(bundle).items()}
    crashed = causes.pop("crashes")
    assert causes == {
        "deadlock": "Timed out after 12 s: "
        f'threads left and right "one" are deadlocked at {DEADLOCK}',
        "throws": "Exited with code 1: "
        f"IllegalStateException at Patient.java:{line_of('no stock')} "
        "(no stock), caused by IOException: disk on fire",
        "fills": causes["fills"],
        "python": "Exited with code 1: KeyError at <string>:1 ('stock')",
        "shot": "Killed by SIGKILL: its log says “last words”",
    }
    assert causes["fills"].startswith("Exited with code 1: OutOfMemoryError")
    assert "the JVM crashed with fatal error: OutOfMemory" in crashed
    assert (next(bundle.glob("crashes-*")) / crashed.split()[-1]).exists()

    assert done.returncode == 1 == mariadb_lab.cli("verify", bundle).returncode
    failures = {
        test.get("name"): failure.get("message")
        for test in ElementTree.parse(junit).iter("testcase")
        for failure in test
    }
    assert failures == causes | {"crashes": crashed}
    page = Path(mariadb_lab.cli("report", bundle, "--json").json["report"]).read_text()
    for name in ("throws", "fills", "shot"):
        assert f"{name}: {causes[name]}" in done.stdout
        assert all(causes[name] in part for part in page.split("<h2>Cases"))
    kinds = {it["case"]: it["kind"] for it in why(bundle, tmp_path)}
    assert kinds == {
        "deadlock": "jvm_deadlock",
        "fills": "heap_full",
        "crashes": "heap_full",
        "throws": "exception",
        "python": "exception",
        "shot": "signal",
    }
    assert not list(bundle.glob("fine-*/labdeck-cause.json"))
    look = next(bundle.glob("deadlock-*")) / "before-kill"
    assert "Found one Java-level deadlock" in next(look.glob("threads-*.txt")).read_text()
    for role in ("source", "state"):
        assert "TRANSACTIONS" in (look / f"{role}-innodb-status.txt").read_text()
        assert json.loads((look / f"{role}-sessions.json").read_text())[role]["sessions"] == []


def test_only_its_holder_may_pause_a_jvm_and_the_bundle_records_it(mariadb_lab, patient_classes):
    job = {"words": ["deadlock"], "observe": "outside"}
    arguments = patient_project(mariadb_lab, patient_classes, stuck=job)
    started = mariadb_lab.cli(*arguments, "--detach", "--json").json
    try:
        wait_for_log(mariadb_lab, started["run"], "stuck: ready")
        workers = mariadb_lab.cli("status", "--json").json["workers"]
        (worker,) = (it for it in workers if "jvm" in it)
        assert {"heap_used", "heap_max", "gc_seconds"} <= worker["jvm"].keys()
        pid = worker["pid"]
        for refused in (("--owner", "mallory"), ("--readonly",)):
            assert mariadb_lab.cli(*refused, "threads", pid).returncode == 4
        assert not Path(f"/tmp/.java_pid{pid}").exists()
        shown = mariadb_lab.cli("threads", pid).stdout
    finally:
        ended = mariadb_lab.cli("stop", started["run"], "--json").json
    assert f"DEADLOCKED at {DEADLOCK}" in shown
    assert "// the deadlock" in shown
    bundle = Path(ended["bundle"])
    (dump,) = bundle.glob("threads/*.txt")
    assert any("as tester asked" in it and dump.name in it for it in ended["findings"])
    assert ended["verdict"] == "evidence_incomplete"
    assert ended["causes"]["stuck"].startswith("Stopped after ")
    assert ended["causes"]["stuck"].endswith(f"deadlocked at {DEADLOCK}")
    assert [it.name for it in bundle.glob("stuck-*/before-kill/*")] == [f"threads-{pid}.txt"]


def test_a_dead_supervisors_jvm_is_dumped_before_stop_kills_it(mariadb_lab, patient_classes):
    arguments = patient_project(mariadb_lab, patient_classes, stuck={"words": ["deadlock"]})
    run = mariadb_lab.cli(*arguments, "--detach", "--json").json["run"]
    try:
        wait_for_log(mariadb_lab, run, "stuck: ready")
        os.kill(find_run(mariadb_lab.pool, run).supervisor.pid, signal.SIGKILL)
    finally:
        ended = mariadb_lab.cli("stop", run, "--json").json
    (dump,) = Path(ended["bundle"]).glob("threads/*.txt")
    assert "Found one Java-level deadlock" in dump.read_text()


def test_threads_leaves_alone_what_is_no_jvm(mariadb_lab):
    refused = mariadb_lab.cli("threads", mariadb_lab.server_pid())
    assert (refused.returncode, "is not a JVM" in refused.stderr) == (2, True)
    assert mariadb_lab.sql("SELECT 1") == ((1,),)


def test_a_job_that_is_no_jvm_is_still_told_whose_lock_it_waited_for(mariadb_lab):
    script = """
holder, waiter = connect(), connect()
holder.cursor().execute("CREATE TABLE stock (id INT PRIMARY KEY)")
for statement in ("BEGIN", "INSERT INTO stock VALUES (1)"):
    holder.cursor().execute(statement)
print("holder", holder.thread_id(), flush=True)
waiter.cursor().execute("SET innodb_lock_wait_timeout = 900")
waiter.cursor().execute("INSERT INTO stock VALUES (1)")
"""
    run = mariadb_lab.cli(*run_arguments(mariadb_lab, {"stuck": script}), "--detach").json["run"]
    try:
        wait_until(lambda: mariadb_lab.cli("why", run, "--json").json["diagnoses"])
    finally:
        ended = mariadb_lab.cli("stop", run, "--json").json
    cause = saved_causes(Path(ended["bundle"]))["stuck"]
    assert cause.excerpt == (f"holder {cause.session}",)
    assert cause.kind == "lock_wait"
    assert f"held by session {cause.session}, which has been idle" in cause.sentence


def test_a_case_that_passes_but_leaks_sessions_says_so(mariadb_lab):
    scripts = {
        "leaks": "kept = [connect() for _ in range(12)]; os._exit(0)",
        "tidy": "[it.close() for it in [connect() for _ in range(12)]]",
    }
    result = mariadb_lab.cli(*run_arguments(mariadb_lab, scripts)).json
    assert result["verdict"] == "pass"
    assert [it for it in result["findings"] if "leaked" in it] == [
        "leaks: It leaked 12 sessions, which it never closed"
    ]


@pytest.mark.timeout(1500)
def test_the_sick_shop_ends_with_the_right_causes(mysql_lab, shared, tmp_path):
    shop = shutil.copytree(shared / "cases" / "found" / "shop", tmp_path / "shop")
    jobs = json.loads((shop / "sick.json").read_text())
    for job in jobs:
        job["timeout_seconds"] = {"deadlock": 20, "locks": 25, "heap": 200, "conns": 50}[
            job["case_id"]
        ]
    (shop / "sick.json").write_text(json.dumps(jobs))
    bundle = tmp_path / "bundle"
    mysql_lab.cli(
        "run", "command", "--repo", shop, "--jobs", shop / "sick.json", "--output", bundle
    )
    found = {}
    for each in why(bundle, tmp_path):
        found.setdefault(each.get("case"), each)
    assert {name: found[name]["kind"] for name in ("deadlock", "locks", "heap", "conns")} == {
        "deadlock": "jvm_deadlock",
        "locks": "lock_wait",
        "heap": "heap_full",
        "conns": "connection_leak",
    }
    assert "threads left and main are deadlocked at Sick.java:4" in found["deadlock"]["message"]
    assert "(Java heap space) at Sick.java:9" in found["heap"]["message"]
    assert "thread Thread-0 waits at Sick.java:13" in found["locks"]["message"]
    assert "innodb_lock_wait_timeout" in "".join(saved_causes(bundle)["locks"].source.lines)

    def first(kind, case):
        snapshots = open_tape(bundle)
        return next(
            it for it in snapshots if (kind, case) in [(d.kind, d.case) for d in it.diagnoses]
        )

    assert first("heap_full", "heap").taken_ns < saved_causes(bundle)["heap"].at_ns
    leaking = next(it for it in first("connection_leak", "conns").workers if it.case == "conns")
    assert leaking.sessions < mysql_lab.pool.mysql_max_connections


STUCK_TEST = """
import threading
from shop import take

def test_first():
    pass

def test_both_take_it():
    threading.Thread(target=take, args=["other"], daemon=True).start()
    held = take("stock")
    take("stock")
"""
SHOP = f"""{CONNECT}
def take(name):
    connection = connect()
    connection.query(f"SELECT GET_LOCK('{{name}}', 600)")  # It waits here.
    return connection
"""
CLOSES_ALL = """
import os, time
os.closerange(3, 100)
with open(os.environ["LABDECK_EVIDENCE"] + "/data", "w"):
    time.sleep(600)
"""


def test_a_timeout_names_the_python_test_that_hung_and_writes_in_no_other_file(
    mariadb_lab, tmp_path
):
    jobs = [
        {"case_id": "hangs", "argv": [*PYTEST, "-q"], "cwd": ".", "timeout_seconds": 15},
        {"case_id": "closes", "argv": [sys.executable, "-c", CLOSES_ALL], "timeout_seconds": 5},
    ]
    files = {"test_shop.py": STUCK_TEST, "shop.py": SHOP, "jobs.json": jobs}
    words = ("run", "command", "--jobs", "jobs.json", "--json")
    done = mariadb_lab.cli(*words, cwd=project(tmp_path / "shop", files), env=FEW_PLUGINS)
    bundle, line = Path(done.json["bundle"]), SHOP.partition("# It waits")[0].count("\n") + 1
    cause = saved_causes(bundle)["hangs"]
    assert cause.sentence.startswith(
        f"Timed out after 15 s: test_both_take_it was at shop.py:{line} from test_shop.py:11; "
    )
    assert (cause.kind, cause.source.path) == ("lock_wait", "shop.py")
    assert "test_both_take_it" in next(bundle.glob("hangs-*/before-kill/threads-*")).read_text()
    assert next(bundle.glob("closes-*/data")).read_text() == ""
