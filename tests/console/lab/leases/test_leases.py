import json
import os
import signal
import stat
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.support.batch_tool import BatchRefusal
from tests.support.labs import execute
from tests.support.operating import (
    batch_tool,
    events,
    in_background,
    leave_prepared_xa,
    open_transaction,
    running,
    slot_of,
)
from tests.support.waiting import wait_until

SLEEP = (sys.executable, "-c", "import time; time.sleep(600)")


@pytest.fixture(params=["mariadb_lab", "mysql_lab"])
def either_lab(request):
    return request.getfixturevalue(request.param)


def test_one_of_twelve_racing_acquires_wins(mariadb_lab):
    with ExitStack() as stack:
        racers = [
            stack.enter_context(
                in_background(mariadb_lab, "acquire", "a", "--json", "--owner", f"o{n}")
            )
            for n in range(12)
        ]
        answers = [json.loads(racer.stdout.read()) for racer in racers]
        codes = [racer.wait() for racer in racers]
    assert sorted(codes) == [0] + [4] * 11, answers
    winner = codes.index(0)
    lease = slot_of(mariadb_lab)["lease"]
    assert (lease["id"], lease["owner"]) == (answers[winner]["lease"], f"o{winner}")


def test_release_names_an_open_transaction_and_leaves_the_slot_draining(either_lab):
    lab = either_lab
    lab.cli("acquire", "a")
    connection = open_transaction(lab)
    refused = lab.cli("release", "a", "--wait", "0")
    assert refused.returncode == 4
    assert f"session {connection.thread_id()} on a/source" in refused.stderr
    for fact in ("user cdc_lab", f"process {os.getpid()}", "transaction", "open for"):
        assert fact in refused.stderr
    assert slot_of(lab)["state"] == "draining"
    assert lab.cli("acquire", "a", "--owner", "next").returncode == 4
    connection.close()
    assert lab.cli("release", "a").returncode == 0
    assert slot_of(lab)["state"] == "free"


def test_a_prepared_xa_with_no_session_blocks_release_until_it_is_rolled_back(either_lab):
    lab = either_lab
    lab.cli("acquire", "a")
    leave_prepared_xa(lab, "left-behind")
    refused = lab.cli("release", "a", "--wait", "1s")
    assert refused.returncode == 4
    assert "prepared XA transaction 'left-behind' on a/source" in refused.stderr
    assert "left-behind" in slot_of(lab)["why"]
    assert lab.cli("sql", "a", "--", "-e", "XA ROLLBACK 'left-behind'").returncode == 0
    assert lab.cli("release", "a").returncode == 0


def test_renew_takes_back_a_draining_lease(mariadb_lab):
    lab = mariadb_lab
    lease = lab.cli("acquire", "a", "--json").json["lease"]
    connection = lab.connect()
    assert lab.cli("release", "a", "--wait", "0").returncode == 4
    assert lab.cli("renew", "a", "--json").json["lease"] == lease
    connection.close()
    assert lab.cli("acquire", "a", "--owner", "next").returncode == 4
    assert slot_of(lab)["state"] == "leased"


def test_an_expired_lease_is_handed_on_only_after_its_sessions_end(mariadb_lab):
    lab = mariadb_lab
    lab.cli("acquire", "a", "--ttl", "1h")
    connection = lab.connect()
    lab.cli("renew", "a", "--ttl", "1ms")
    wait_until(lambda: slot_of(lab)["state"] == "overdue", "overdue")
    assert lab.cli("acquire", "a", "--owner", "next").returncode == 4
    connection.close()
    assert slot_of(lab)["lease"]["owner"] == "tester", "status must not settle a lease"
    assert lab.cli("acquire", "a", "--owner", "next", "--wait", "1m").returncode == 0
    assert [event["kind"] for event in events(lab)][-2:] == ["expired", "acquired"]


def test_a_dirty_slot_is_refused_unless_taken_for_repair(mariadb_lab):
    lab = mariadb_lab
    lab.connect()
    assert slot_of(lab)["state"] == "dirty"
    refused = lab.cli("acquire", "a")
    assert (refused.returncode, batch_tool(lab).lease("a")) == (4, None)
    assert lab.cli("acquire", "--json").json["slot"] == "b"
    assert lab.cli("acquire", "a", "--repair").returncode == 0


def test_waiters_are_served_in_order_and_a_dead_one_leaves_the_queue(mariadb_lab):
    lab = mariadb_lab

    def queue():
        return [waiter["owner"] for waiter in lab.cli("status", "--json").json.get("queue", [])]

    lab.cli("acquire", "a")
    with ExitStack() as stack:
        waiters = {}
        for name in ("dies", "first", "second"):
            waiting = in_background(lab, "acquire", "a", "--wait", "5m", "--owner", name)
            waiters[name] = stack.enter_context(waiting)
            wait_until(lambda: queue() == list(waiters), f"{name} to queue")
        waiters["dies"].kill()
        wait_until(lambda: queue() == ["first", "second"], "the dead waiter to leave")
        waiters["first"].send_signal(signal.SIGSTOP)
        assert lab.cli("release", "a").returncode == 0
        assert "first, who is ahead" in lab.cli("acquire", "a", "--owner", "pushy").stderr
        waiters["first"].send_signal(signal.SIGCONT)
        assert waiters["first"].wait(120) == 0
        assert (slot_of(lab)["lease"]["owner"], queue()) == ("first", ["second"])


def test_a_batch_tool_can_release_our_lease_with_our_token_file(mariadb_lab, tmp_path):
    lab, token_file = mariadb_lab, tmp_path / "token.json"
    granted = lab.cli("acquire", "a", "--token-file", token_file, "--json")
    token = json.loads(token_file.read_text())
    assert (token["slot"], token["owner"]) == ("a", "tester")
    assert stat.S_IMODE(token_file.stat().st_mode) == 0o600
    assert sorted(batch_tool(lab).lease("a")) == ["created_ns", "owner", "pid", "token"]
    shown = granted.stdout + lab.cli("status", "--json").stdout + lab.cli("history").stdout
    assert token["token"] not in shown
    with pytest.raises(BatchRefusal):
        batch_tool(lab).acquire("a")
    batch_tool(lab).release("a", token["token"])
    assert slot_of(lab)["state"] == "free"
    assert lab.cli("acquire", "a", "--token-file", token_file).returncode == 2


def test_we_can_release_a_batch_lease_with_its_token_and_no_other(mariadb_lab, tmp_path):
    lab, token_file = mariadb_lab, tmp_path / "token.json"
    token = batch_tool(lab).acquire("a", owner="tester")
    assert lab.cli("release", "a").returncode == 4
    token_file.write_text(json.dumps({"token": "0" * 48}))
    assert lab.cli("release", "a", "--token-file", token_file).returncode == 4
    token_file.write_text(json.dumps({"token": token}))
    assert lab.cli("release", "a", "--token-file", token_file).returncode == 0


def test_releasing_another_owners_lease_takes_its_id_and_a_reason(mariadb_lab):
    lab = mariadb_lab
    lease = lab.cli("acquire", "a", "--owner", "other", "--json").json["lease"]
    assert lab.cli("release", "a").returncode == 4
    assert lab.cli("release", "a", "--lease", "0" * 12, "--reason", "stale").returncode == 4
    assert lab.cli("release", "a", "--lease", lease).returncode == 2
    assert lab.cli("release", "a", "--lease", lease, "--reason", "gone home").returncode == 0
    forced = next(event for event in events(lab) if event["kind"] == "release forced")
    assert (forced["by"], forced["owner"], forced["detail"]) == ("tester", "other", "gone home")


def test_takeover_moves_a_busy_slot_and_voids_the_old_token(mariadb_lab):
    lab = mariadb_lab
    token = batch_tool(lab).acquire("a")
    lab.connect()
    lease = slot_of(lab)["lease"]["id"]
    assert lab.cli("takeover", "a", "--lease", lease, "--reason", "cleaning").returncode == 0
    assert slot_of(lab)["lease"]["owner"] == "tester"
    assert [path.name for path in (lab.pool.leases_folder / "a").iterdir()] == ["lease.json"]
    with pytest.raises(BatchRefusal):
        batch_tool(lab).release("a", token)


@pytest.mark.parametrize("runner", ["jobs", "capture"])
def test_a_live_batch_runner_keeps_its_slot_even_between_jobs(mariadb_lab, tmp_path, runner):
    lab, token_file = mariadb_lab, tmp_path / "lease.json"
    with running(*SLEEP, *(["--lease", token_file] if runner == "capture" else [])) as process:
        if runner == "jobs":
            batch_tool(lab).acquire("a", owner=tmp_path / "attempt", pid=process.pid)
        else:
            token_file.write_text(json.dumps({"token": batch_tool(lab).acquire("a")}))
        naming = ("a", "--lease", slot_of(lab)["lease"]["id"], "--reason", "looks idle")
        for verb in ("release", "takeover"):
            refused = lab.cli(verb, *naming)
            assert (refused.returncode, f"process {process.pid}" in refused.stderr) == (4, True)
    assert lab.cli("release", *naming).returncode == 0


def test_clear_lifts_a_batch_quarantine_only_when_idle(mariadb_lab, tmp_path):
    lab = mariadb_lab
    (tmp_path / "index.json").write_text(json.dumps({"leases": {"a": {"status": "quarantined"}}}))
    batch_tool(lab).acquire("a", owner=tmp_path)
    slot = slot_of(lab)
    assert slot["state"] == "quarantined"
    assert lab.cli("release", "a", "--lease", slot["lease"]["id"], "--reason", "x").returncode == 4
    connection = lab.connect()
    assert lab.cli("clear", "a", "--reason", "checked").returncode == 4
    connection.close()
    wait_until(lambda: lab.cli("clear", "a", "--reason", "checked").returncode == 0, "clear")
    assert (slot_of(lab)["state"], events(lab)[-1]["kind"]) == ("free", "cleared")


def test_a_lease_folder_with_no_file_still_holds_the_slot(mariadb_lab):
    lab = mariadb_lab
    (lab.pool.leases_folder / "a").mkdir(parents=True)
    slot = slot_of(lab)
    assert slot["state"] == "unknown"
    assert lab.cli("acquire", "a").returncode == 4
    assert lab.cli("release", "a", "--lease", slot["lease"]["id"], "--reason", "x").returncode == 0


def test_any_folder_in_leases_uses_up_the_budget(mariadb_lab):
    (mariadb_lab.pool.leases_folder / "stray").mkdir(parents=True)
    assert mariadb_lab.cli("acquire", "a").returncode == 0
    assert "budget" in mariadb_lab.cli("acquire", "b").stderr


def test_a_daemon_left_by_exec_blocks_release_until_it_ends(mariadb_lab):
    lab = mariadb_lab
    lab.cli("acquire", "a")
    script = (
        "import subprocess as s; print(s.Popen(['sleep', '600'], start_new_session=True,"
        "stdout=s.DEVNULL, stderr=s.DEVNULL).pid); raise SystemExit(9)"
    )
    done = lab.cli("exec", "a", "--", sys.executable, "-c", script)
    daemon = int(done.stdout)
    try:
        assert done.returncode == 9
        refused = lab.cli("release", "a", "--wait", "0")
        assert (refused.returncode, f"process {daemon} sleep" in refused.stderr) == (4, True)
    finally:
        os.kill(daemon, signal.SIGKILL)
    assert lab.cli("release", "a").returncode == 0


def test_sql_needs_the_lease_and_keeps_the_password_out_of_argv(mariadb_lab):
    lab = mariadb_lab
    assert lab.cli("sql", "a").returncode == 4
    lab.cli("acquire", "a")
    with in_background(lab, "sql", "a", "--role", "state", stdin=subprocess.PIPE) as sql:
        client = wait_until(
            lambda: [
                it for it in lab.cli("status", "--json").json["workers"] if it["kind"] == "sql"
            ]
        )[0]
        argv = subprocess.check_output(["ps", "-ww", "-o", "args=", "-p", str(client["pid"])])
        assert lab.pool.slot("a").login("state").password.encode() not in argv
        sql.stdin.write("SELECT @@port;")
        sql.stdin.close()
        sql.stdin = None
        assert str(lab.pool.slot("a").state.port) in sql.stdout.read()


def test_a_dead_server_leaves_down_and_never_free(own_lab):
    lab = own_lab()
    lab.cli("acquire", "a")
    lab.kill_server("a", "state")
    assert lab.cli("release", "a", "--json").json["down"] is True
    assert slot_of(lab)["state"] == "down"
    assert lab.cli("acquire", "a").returncode == 4


@pytest.mark.parametrize("fault", ["hung", "stranger", "no PROCESS"])
def test_unknown_is_never_idle(own_lab, fault):
    lab = own_lab()
    lab.configure("[watch]\ndeadline_seconds = 1")
    if fault == "hung":
        os.kill(lab.server_pid(), signal.SIGSTOP)
    elif fault == "stranger":
        lab.sql("UPDATE labdeck.identity SET uuid = UUID()")
    else:
        with lab.connect() as connection:
            for host in ("localhost", "127.0.0.1"):
                execute(connection, f"REVOKE PROCESS ON *.* FROM cdc_lab@'{host}'")
    status = lab.cli("status", "--json").json
    assert status["slots"][0]["state"] == "unknown"
    assert "a/source" in [gap["source"] for gap in status["unknown"]]
    assert lab.cli("acquire", "a").returncode == 3
    assert lab.cli("acquire", "a", "--repair").returncode == 0
    assert lab.cli("release", "a", "--wait", "0").returncode == 4
    assert slot_of(lab)["state"] == "draining"


def test_readonly_refuses_actions_but_not_queries(mariadb_lab):
    assert mariadb_lab.cli("--readonly", "acquire", "a").returncode == 4
    assert mariadb_lab.cli("history", "--readonly").returncode == 0
    assert not mariadb_lab.pool.state_folder.exists()
