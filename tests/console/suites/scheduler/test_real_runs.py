"""Runs against the real admin, which the person who runs the tests supplies."""

import json
import os
import signal
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from console.base.hashing import sha256_file
from console.runs.worker import RUN_VARIABLE
from console.suites.scheduler.judges import JUDGES
from probes.host import processes, sockets
from tests.support.waiting import wait_until

JAR, SCHEMA = (os.environ.get(name) for name in ("XXL_JOB_ADMIN_JAR", "XXL_JOB_SCHEMA"))

pytestmark = pytest.mark.skipif(
    not (JAR and SCHEMA),
    reason="xxl-job is not shipped: set XXL_JOB_ADMIN_JAR and XXL_JOB_SCHEMA to your copies",
)


@pytest.fixture
def lab(mariadb_lab):
    jar, schema = (json.dumps(str(Path(it).absolute()), ensure_ascii=False) for it in (JAR, SCHEMA))
    mariadb_lab.configure(f"[suites.scheduler]\nadmin_jar = {jar}\nschema = {schema}")
    yield mariadb_lab
    for run in mariadb_lab.cli("status", "--json").json.get("runs", ()):
        mariadb_lab.cli("stop", run["id"])


def databases(lab):
    return lab.sql(r"SHOW DATABASES LIKE 'labdeck\_%'", role="state")


def assert_nothing_is_left(lab, run):
    assert processes.started_with({RUN_VARIABLE: run["run"]}) == []
    assert databases(lab) == ()
    assert lab.cli("status", "--json").json["slots"][0]["state"] == "free"
    evidence = json.loads(Path(run["bundle"], "evidence.json").read_text())
    assert (evidence["cleanup"]["processesLeft"], evidence["cleanup"]["databaseLeft"]) == (
        [],
        False,
    )
    assert lab.cli("verify", run["bundle"]).returncode == evidence["exitCode"]
    return evidence


def post(url, body, headers=()):
    with build_opener(ProxyHandler({})).open(Request(url, body.encode(), dict(headers))) as reply:
        return json.load(reply)


def assert_unsafe_defaults_are_off(admin_pid, executor_url, token):
    (port,) = (it.local_port for it in sockets.sockets_of(admin_pid) if it.state == "listen")
    login = post(f"http://127.0.0.1:{port}/auth/doLogin", "userName=admin&password=123456")
    assert login["code"] == 500

    def call(path, token, body):
        headers = {"XXL-JOB-ACCESS-TOKEN": token, "XXL-JOB-APPNAME": "shared"}
        return post(executor_url + path, json.dumps(body), headers)

    assert call("beat", token, {})["code"] == 200
    assert call("beat", "default_token", {})["code"] == 500
    script = {"jobId": 999, "logId": 999, "glueType": "GLUE_SHELL", "glueSource": "true"}
    assert "not supported" in call("trigger", token, script)["msg"]


@pytest.mark.timeout(1800)
def test_all_fifteen_pass(lab):
    run = lab.cli("run", "scheduler", "--json", timeout=1700).json
    assert (run["verdict"], run["findings"]) == ("pass", [])
    evidence = assert_nothing_is_left(lab, run)
    assert evidence["exitCode"] == 0
    assert set(evidence["scenarios"]) == set(JUDGES)
    assert evidence["sha256"]["adminJar"] == sha256_file(Path(JAR))
    assert evidence["sha256"]["schema"] == sha256_file(Path(SCHEMA))
    hosts = {place.split(":")[0] for places in evidence["listeners"].values() for place in places}
    assert hosts == {"127.0.0.1"}


@pytest.mark.parametrize("supervisor_dies", [False, True])
def test_stopping_mid_scenario_leaves_only_a_bundle(lab, supervisor_dies):
    run = lab.cli("run", "scheduler", "--cases", "crash", "timeout", "--detach", "--json").json

    def status_once_timeout_is_done():
        status = lab.cli("status", "--json").json
        states = {case["name"]: case["state"] for case in status["runs"][0]["cases"]}
        return states == {"crash": "running", "timeout": "done"} and status

    status = wait_until(status_once_timeout_is_done, "one scenario to end", seconds=600, every=3)
    pids = {worker["kind"]: worker["pid"] for worker in status["workers"]}
    assert {"admin", "executor"} <= set(pids)
    ((database,),) = databases(lab)
    assert any((it["pid"], it["db"]) == (pids["admin"], database) for it in status["sessions"])
    tables = {table["title"]: table["rows"] for table in status["runs"][0]["tables"]}
    assert {"shared-E1", "shared-E2"} <= {row[0] for row in tables["Registry"]}
    assert ("timeout: slow", "200/502") in [(row[1], row[4]) for row in tables["Trigger log"]]
    ((token,),) = lab.sql(
        f"SELECT DISTINCT access_token FROM {database}.xxl_job_group", role="state"
    )
    password = lab.pool.slot("a").login("state").password
    argv = " ".join(word for pid in pids.values() for word in processes.command_line(pid))
    assert token not in argv
    assert password not in argv
    executor_url = next(row[1] for row in tables["Registry"] if row[0] == "shared-E1")
    assert_unsafe_defaults_are_off(pids["admin"], executor_url, token)

    if supervisor_dies:
        os.kill(pids["supervisor"], signal.SIGKILL)
    lab.cli("stop", run["run"])
    evidence = assert_nothing_is_left(lab, run)
    assert evidence["exitCode"] == 3
    verdicts = {name: it["verdict"] for name, it in evidence["scenarios"].items()}
    assert verdicts == {"crash": "evidence_incomplete", "timeout": "pass"}
    for path in Path(run["bundle"]).rglob("*"):
        assert path.is_dir() or token.encode() not in path.read_bytes()
