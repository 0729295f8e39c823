"""What keeps a slot from being handed on, and what must not."""

import asyncio
import json
import re
import signal
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from console.lab.slots import turns
from console.lab.slots.idle import SlotObserver
from console.lab.slots.vacancy import check_slot
from tests.support.labs import execute
from tests.support.operating import batch_tool, in_background, run_arguments, running, slot_of
from tests.support.waiting import wait_until


@pytest.fixture(params=["mariadb_lab", "mysql_lab"])
def lab(request):
    return request.getfixturevalue(request.param)


def in_the_way(lab):
    return asyncio.run(check_slot(lab.lab(), lab.pool.slot("a"))).summary


def named_remedy(lab, subject):
    """The slot is not handed on. Gives the statement that the refusal names."""
    refused = lab.cli("release", "a", "--wait", "0")
    assert refused.returncode == lab.cli("acquire", "a", "--owner", "bob").returncode == 4
    return re.search(rf"{subject} \((.*) stops it\)", refused.stderr)[1]


def test_an_enabled_event_is_named_with_the_statement_that_stops_it(lab):
    ((before,),) = lab.sql("SELECT @@event_scheduler")
    try:
        lab.sql("SET GLOBAL event_scheduler = OFF")
        lab.sql("CREATE DATABASE ev")
        lab.sql("CREATE EVENT ev.`odd ``one` ON SCHEDULE EVERY 1 DAY STARTS '2037-01-01' DO DO 1")
        assert lab.cli("acquire", "a").returncode == 0, "with no scheduler it cannot fire"
        lab.sql("SET GLOBAL event_scheduler = ON")
        lab.sql(named_remedy(lab, "enabled event `ev`.`odd ``one` on a/source"))
        assert lab.cli("release", "a").returncode == 0
    finally:
        lab.sql("DROP DATABASE IF EXISTS ev")
        lab.sql(f"SET GLOBAL event_scheduler = {before}")


def test_a_client_with_the_id_and_port_that_labdeck_had_before_a_restart_counts(
    mariadb_lab, monkeypatch
):
    lab = mariadb_lab
    client, long_ago = lab.connect(), time.monotonic() - 10**6
    with monkeypatch.context() as earlier:
        earlier.setattr(turns, "time", SimpleNamespace(monotonic=lambda: long_ago))
        own = client.thread_id(), client._sock.getsockname()[1]
        turns.Turns(lab.pool.slot("a"), "source").note_reading(own)
    assert lab.cli("acquire", "a").returncode == 4


def test_a_running_replica_is_named_with_the_statement_that_stops_it(lab):
    source, is_mariadb = (
        lab.pool.slot("b").address("state"),
        "Maria" in str(lab.sql("SELECT @@version")),
    )
    settings = f"X_HOST = '{source.host}', X_PORT = {source.port}, X_USER = 'nobody'"
    change, start, forget = (
        ("CHANGE MASTER 'it' TO {}", "START SLAVE 'it'", "RESET SLAVE 'it' ALL")
        if is_mariadb
        else (
            "CHANGE REPLICATION SOURCE TO {} FOR CHANNEL 'it'",
            "START REPLICA FOR CHANNEL 'it'",
            "RESET REPLICA ALL FOR CHANNEL 'it'",
        )
    )
    lab.cli("acquire", "a")
    lab.sql(change.format(settings.replace("X_", "MASTER_" if is_mariadb else "SOURCE_")))
    try:
        lab.sql(start)
        lab.sql(named_remedy(lab, f"running replica of 127.0.0.1:{source.port} on a/source"))
        assert lab.cli("release", "a").returncode == 0
    finally:
        lab.sql("STOP ALL SLAVES" if is_mariadb else "STOP REPLICA")
        lab.sql(forget)


def test_a_list_that_shows_nobody_is_unknown(own_lab):
    lab = own_lab("mysql", start=False)
    lab.start_servers()
    options = lab.pool.slot("a").source.base / "server.cnf"
    options.write_text(f"{options.read_text()}\nperformance-schema=OFF\n")
    lab.kill_server()
    lab.start_servers()
    lab.cli("acquire", "a")
    execute(lab.connect(), "SET GLOBAL performance_schema_show_processlist = ON")
    refused = lab.cli("release", "a", "--wait", "0")
    assert (refused.returncode, "a/source is unknown" in refused.stderr) == (4, True)


def test_a_client_cannot_pass_for_the_server_or_for_an_observer(lab):
    lab.sql("CREATE USER 'system user'@'127.0.0.1'")
    named = lab.connect(user="system user", password="", database=None)
    locking = lab.connect()
    execute(locking, "SELECT GET_LOCK('labdeck.observer.31', 0)")
    found = in_the_way(lab)
    assert all(f"session {it.thread_id()} on a/source" in found for it in (named, locking))


def test_top_on_a_slots_server_is_not_a_user(mariadb_lab):
    lab, address = mariadb_lab, mariadb_lab.pool.slot("a").address("source")
    url = f"mysql://{address.user}:{address.password}@127.0.0.1:{address.port}"
    lab.configure(f'[[servers]]\nname = "again"\nurl = "{url}"')
    with in_background(lab, "watch", "--json") as watch:
        watch.stdout.readline()
        assert len(lab.sql("SHOW PROCESSLIST")) >= 2
        assert in_the_way(lab) == ""


async def test_observers_that_come_and_go_never_count_each_other(lab, monkeypatch):
    monkeypatch.setattr("console.lab.slots.idle._LONGEST_WAIT_FOR_A_TURN_SECONDS", 60)

    async def look_often():
        states = set()
        for _ in range(10):
            async with SlotObserver(lab.pool.slot("a"), 60) as observer:
                states.add((await observer.check_server("source")).state)
        return states

    assert set().union(*await asyncio.gather(*(look_often() for _ in range(8)))) == {"idle"}


def test_only_the_front_of_the_queue_looks_and_a_suspended_waiter_lapses(mariadb_lab):
    lab = mariadb_lab

    def queue():
        return [it["owner"] for it in lab.cli("status", "--json").json.get("queue", [])]

    def connections():
        return int(lab.sql("SHOW GLOBAL STATUS LIKE 'Connections'")[0][1])

    lab.cli("acquire", "a")
    with ExitStack() as stack:
        waiters = {}
        for name, wait in (("sleeper", "10s"), ("patient", "5m")):
            waiting = in_background(lab, "acquire", "a", "--wait", wait, "--owner", name, stderr=-1)
            waiters[name] = stack.enter_context(waiting)
            assert "queued" in waiters[name].stderr.readline()
            if name == "sleeper":
                waiters[name].send_signal(signal.SIGSTOP)
                (ticket,) = (lab.pool.state_folder / "queue").iterdir()
        lab.cli("release", "a")
        before = connections()
        time.sleep(1)
        looks = connections() - before - 1
        assert looks == 0 or time.monotonic() > json.loads(ticket.read_text())["lapses"]
        assert waiters["patient"].wait(120) == 0
        assert (slot_of(lab)["lease"]["owner"], queue()) == ("patient", [])
        waiters["sleeper"].send_signal(signal.SIGCONT)
        assert waiters["sleeper"].wait(120) == 4


def test_a_slot_under_a_capture_runner_is_running(mariadb_lab, tmp_path):
    token_file = tmp_path / "lease.json"
    token_file.write_text(json.dumps({"token": batch_tool(mariadb_lab).acquire("a")}))
    with running("sh", "-c", "read line", "runner", "--lease", token_file, stdin=-1) as runner:
        slot = slot_of(mariadb_lab)
    assert (slot["state"], f"process {runner.pid}" in slot["why"]) == ("running", True)
    assert slot_of(mariadb_lab)["state"] == "leased"


def test_a_truncated_file_costs_only_its_own_item(mariadb_lab):
    lab, folder = mariadb_lab, mariadb_lab.pool.state_folder
    runs = [lab.cli(*run_arguments(lab, {"job": "pass"}), "--json").json["run"] for _ in range(2)]
    lease = lab.cli("acquire", "b", "--json").json["lease"]
    for name in ("sightings/a.json", "workers/torn.json", f"runs/{runs[0]}/record.json"):
        (folder / name).write_text('{"version": 1, "at')
    (folder / "lease-notes" / f"{lease}.json").write_text("")
    listed = {it["id"]: it["verdict"] for it in lab.cli("runs", "--json").json["runs"]}
    assert listed == {runs[0]: "unknown", runs[1]: "pass"}
    status = lab.cli("status", "--json").json
    assert [it["state"] for it in status["slots"]] == ["free", "unknown"]
    assert ["torn.json" in it["reason"] for it in status["unknown"]] == [True]
    assert lab.cli("acquire", "--json").json["slot"] == "a"
    assert lab.cli("release", "b", "--lease", lease, "--reason", "torn").returncode == 0


def test_a_truncated_registration_still_holds_its_slot(mariadb_lab):
    lab = mariadb_lab
    lab.cli("acquire", "a")
    with in_background(lab, "exec", "a", "--", "cat", stdin=-1):
        (path,) = wait_until(lambda: list(lab.pool.state_folder.glob("workers/[0-9]*-exec-a.json")))
        path.write_text("{")
        refused = lab.cli("release", "a", "--wait", "0")
        assert (refused.returncode, "cat (exec)" in refused.stderr) == (4, True)
