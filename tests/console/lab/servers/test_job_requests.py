"""A running job asks for its own server's restart, crash or purge."""

import json
from pathlib import Path

import pytest

from tests.support.labs import LABDECK
from tests.support.operating import run_arguments, wait_for_log

ASKING = f"""
import subprocess
def servers(*words):
    return subprocess.run([{LABDECK!r}, "servers", *words]).returncode
"""


@pytest.mark.parametrize("engine", ["mariadb", "mysql"])
def test_a_job_restarts_crashes_and_purges_its_own_server_and_the_bundle_says_so(own_lab, engine):
    lab = own_lab(engine)
    job = """
connect().cursor().execute("CREATE TABLE kept SELECT 1 AS n")
assert servers("stop", "--role", "source", "--crash") == 0
assert servers("start", "a") == 0
assert servers("restart", "--role", "source") == 0
assert servers("archive", "--role", "source") == 0
assert connect().cursor().execute("SELECT * FROM kept") == 1
"""
    state = lab.server_pid(role="state")
    arguments = run_arguments(lab, {"recovers": ASKING + job, "next": "connect()"})
    named = ("--config", lab.config, "--owner", "alice")
    result = lab.cli(*named, *arguments, env={"LABDECK_CONFIG": "", "LABDECK_OWNER": ""}).json

    assert result["verdict"] == "pass", result
    requests = json.loads(Path(result["bundle"], "server-requests.json").read_text())["requests"]
    assert [it["kind"].removeprefix("server ") for it in requests] == [
        "killed", "started", "stopped", "started", "binlogs archived",
    ]  # fmt: skip
    assert {it["job"] for it in requests} == {"recovers"}
    assert all("as recovers asked" in it for it in result["findings"]), result["findings"]
    assert lab.server_pid(role="state") == state
    assert lab.cli("acquire", "a").returncode == 0


def test_only_the_job_may_and_only_on_its_own_slot(mariadb_lab):
    lab, gate = mariadb_lab, mariadb_lab.folder / "gate"
    pids = [lab.server_pid(slot) for slot in "ab"]
    job = f"""
print("the other slot:", servers("stop", "b"), flush=True)
while not os.path.exists({str(gate)!r}): time.sleep(0.05)
"""
    run = lab.cli(*run_arguments(lab, {"job": ASKING + job}), "--slots=a", "--detach").json["run"]
    try:
        wait_for_log(lab, run, "the other slot:")
        assert "the other slot: 4" in lab.cli("logs", run).stdout
        assert lab.cli("servers", "stop", "a", env=lab.pool.slot("a").variables()).returncode == 4
    finally:
        gate.touch()
        lab.cli("logs", run, "--follow")
    assert [lab.server_pid(slot) for slot in "ab"] == pids
