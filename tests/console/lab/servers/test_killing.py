"""`kill`, and `why`, on a real slot."""

import json
import sys
from pathlib import Path

import pytest

from console.base.errors import Refused
from console.lab.servers.killing import Seen, kill
from console.watch.recording.reader import Recording
from tests.support.waiting import wait_until

COM_QUERY = 3
STUCK = """
import os, pymysql
login = {name: os.environ[f"LABDECK_SOURCE_{name.upper()}"] for name in ("user", "password")}
holder, waiter = (
    pymysql.connect(host="127.0.0.1", port=int(os.environ["LABDECK_SOURCE_PORT"]), **login)
    for _ in range(2)
)
for statement in ("CREATE DATABASE shop", "CREATE TABLE shop.t (i INT PRIMARY KEY)"):
    holder.query(statement)
waiter.query("SET innodb_lock_wait_timeout = 900")
for client in (holder, waiter):
    client.query("INSERT INTO shop.t VALUES (1)")
"""


def sleeping(lab, seconds=900):
    client = lab.connect()
    client._execute_command(COM_QUERY, f"DO SLEEP({seconds})")
    wait_until(lambda: f"SLEEP({seconds})" in str(lab.sql("SHOW PROCESSLIST")))
    return client


def test_only_the_holder_kills_and_the_history_says_so(mariadb_lab):
    lab = mariadb_lab
    assert lab.cli("kill", "a", 5).returncode == 4
    assert lab.cli("acquire", "a").returncode == 0
    client = sleeping(lab)
    number = client.thread_id()
    assert lab.cli("--owner", "bob", "kill", "a", number).returncode == 4
    assert lab.cli("--readonly", "kill", "a", number).returncode == 4
    assert "has no client's session" in lab.cli("kill", "a", 10**6).stderr
    assert lab.cli("kill", "a", number, "--query", "--json").json["ended"]
    assert number in {row[0] for row in lab.sql("SHOW PROCESSLIST")}
    assert "runs no statement" in lab.cli("kill", "a", number, "--query").stderr
    assert lab.cli("kill", "a", number).stdout == f"Session {number} on a/source has ended.\n"
    assert number not in {row[0] for row in lab.sql("SHOW PROCESSLIST")}
    ended, cut, _ = lab.cli("history", "--json").json["events"]
    assert (ended["kind"], ended["by"]) == ("session killed", "tester")
    assert cut["detail"].startswith(f"the statement of session {number} ")
    assert cut["detail"].endswith("DO SLEEP(900)")


async def test_a_session_or_statement_that_is_no_longer_the_one_seen_is_spared(mariadb_lab):
    lab = mariadb_lab
    assert lab.cli("acquire", "a").returncode == 0
    number = sleeping(lab).thread_id()
    user, host = next(row[1:3] for row in lab.sql("SHOW PROCESSLIST") if row[0] == number)
    with pytest.raises(Refused, match="is now another"):
        await kill(lab.lab(), slot="a", session=number, seen=Seen(user, "127.0.0.1:1", None))
    with pytest.raises(Refused, match="another statement"):
        await kill(lab.lab(), slot="a", session=number, query=True, seen=Seen(user, host, "DO 1"))
    with pytest.raises(Refused, match="does not hold"):
        await kill(lab.lab(), slot="a", session=number, lease="0" * 12)
    assert "SLEEP(900)" in str(lab.sql("SHOW PROCESSLIST"))


def test_a_stuck_job_is_named_and_the_bundle_keeps_the_cause_and_the_kill(mariadb_lab, tmp_path):
    lab = mariadb_lab
    (tmp_path / "stuck.py").write_text(STUCK)
    job = {"case_id": "transfers", "argv": [sys.executable, "{source}/stuck.py"]}
    (tmp_path / "jobs.json").write_text(json.dumps([job]))
    arguments = ("run", "command", "--jobs", "jobs.json", "--slots", "a", "--detach", "--json")
    run = lab.cli(*arguments, cwd=tmp_path).json
    assert "run" in run, run
    (live,) = wait_until(lambda: lab.cli("why", "a", "--json").json["diagnoses"])
    assert live["message"].endswith(
        f"on shop.t. It is pid {live['pid']}, case transfers, in tester's run."
    )
    assert (live["kind"], live["case"], live["run"]) == ("lock_wait", "transfers", run["run"])
    last_ran = f"  Session {live['session']} last ran: INSERT INTO shop.t VALUES (1)\n"
    assert lab.cli("why", "a").stdout.endswith(last_ran)
    assert lab.cli("why", "b").stdout == "Nothing is seen to be stuck.\n"
    assert "blocks 1 session on shop.t" in lab.cli("status").stdout
    wait_until(lambda: lab.cli("why", run["run"], "--json").json["diagnoses"])
    assert lab.cli("kill", "a", live["session"]).returncode == 0
    wait_until(lambda: not lab.cli("status", "--json").json["runs"])
    for target in (run["run"][-4:], run["bundle"]):
        (saved,) = lab.cli("why", target, "--json").json["diagnoses"]
        assert (saved["session"], saved["case"]) == (live["session"], "transfers")
        assert saved["message"].endswith("case transfers, in tester's run.")
    checked = lab.cli("verify", run["bundle"], "--json").json
    assert checked["verdict"] == "pass"
    assert any(f"tester killed session {live['session']} " in it for it in checked["findings"])
    last = list(Recording(Path(run["bundle"]) / "snapshots.rec"))[-1]
    assert any(it.text.startswith("CREATE TABLE") for it in last.servers[0].statements)
