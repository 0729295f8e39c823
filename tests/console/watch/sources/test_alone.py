"""A job that is alone finds itself alone, and is shown all the same."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from console.watch.recording.opening import open_tape
from tests.support.labs import execute
from tests.support.operating import (
    batch_tool,
    in_background,
    run_arguments,
    wait_for_log,
    watched_until,
)
from tests.support.waiting import wait_until
from tests.support.wrapper import WRAPPER

COUNTS_CONNECTIONS = """
cursor = connect().cursor()
def connections():
    cursor.execute("SHOW GLOBAL STATUS LIKE 'Connections'")
    return int(cursor.fetchone()[1])
before = connections()
print("connected as", cursor.connection.thread_id(), flush=True)
while not os.path.exists({done!r}):
    time.sleep(0.05)
pathlib.Path("others").write_text(str(connections() - before))
"""


@pytest.fixture(params=["mariadb_lab", "mysql_lab"])
def lab(request):
    lab = request.getfixturevalue(request.param)
    lab.configure("[watch]\ninterval_seconds = 0.25")
    return lab


@contextmanager
def two_consoles(lab):
    """The second one's output is thrown away."""
    with (
        in_background(lab, "watch", "--json") as watch,
        in_background(lab, "watch", "--json", stdout=subprocess.DEVNULL),
    ):
        watch.stdout.readline()
        yield watch


def counting_run(lab, while_connected, **settings):
    """How many connections were made beside the job's one client, and the visits on record."""
    done = lab.folder / "done"
    job = run_arguments(lab, {"job": COUNTS_CONNECTIONS.format(done=str(done))}, **settings)
    with two_consoles(lab) as watch:
        started = lab.cli(*job, "--slots", "a", "--detach").json
        try:
            wait_for_log(lab, started["run"], "connected")
            while_connected(watch, started["run"])
        finally:
            done.touch()
        lab.cli("logs", started["run"], "--follow")
    bundle = Path(started["bundle"])
    recorded = {it.pid for snapshot in open_tape(bundle) for it in snapshot.workers}
    assert recorded and watch.pid not in recorded, "a console is no worker"
    visits = bundle / "visits.jsonl"
    lines = visits.read_text().splitlines() if visits.exists() else []
    return int((bundle / "job-a/others").read_text()), list(map(json.loads, lines))


def test_the_wrappers_check_passes_under_a_run_and_under_exec(lab):
    jobs = run_arguments(lab, {f"job{n}": "" for n in range(3)}, argv=["bash", "-c", WRAPPER])
    brief = {"CLIENT_SECONDS": "0"}
    with two_consoles(lab):
        assert lab.cli(*jobs, "--slots", "a", env=brief).json["verdict"] == "pass"
        lab.cli("acquire", "a")
        assert lab.cli("exec", "a", "--", "bash", "-c", WRAPPER).returncode == 0


def test_only_the_supervisor_visits_and_each_visit_is_on_record(lab):
    def while_connected(watch, run):
        seen = set()
        while len(seen) < 4:
            snapshot = watched_until(watch, lambda it: [s for s in it["sessions"] if s.get("run")])
            seen.add(snapshot["servers"][0]["observed_ns"])
        assert [it["run"] for it in lab.cli("status", "--json").json["sessions"]] == [run]
        for command in (["doctor"], ["drift", "a"], ["why", "a"], ["acquire", "a", "--owner", "b"]):
            lab.cli(*command)

    others, visits = counting_run(lab, while_connected)
    assert 3 <= others <= len(visits), "it leaves after each reading, and nobody else comes"
    assert {it["server"] for it in visits} == {"a/source"}
    assert all(it["from_ns"] < it["to_ns"] for it in visits)


def test_a_job_observed_from_the_outside_gets_no_connection(lab):
    def while_connected(watch, run):
        snapshot = watched_until(
            watch, lambda it: [c for c in it["servers"][0].get("clients", ()) if c["seconds"] >= 2]
        )
        (client,) = snapshot["servers"][0]["clients"]
        (worker,) = (it for it in snapshot["workers"] if it.get("case") == "job")
        assert (client["pid"], worker["sessions"]) == (worker["pid"], 1)
        assert "1 connection" in lab.cli("status").stdout

    assert counting_run(lab, while_connected, observe="outside") == (0, [])


def test_under_a_batch_lease_it_visits_beside_one_and_stays_beside_two(lab):
    def listed():
        return {row[0] for row in execute(first, "SHOW PROCESSLIST") if row[1] == "cdc_lab"}

    def readings(count):
        for _ in range(count):
            watched_until(watch, lambda it: it["sessions"])

    batch_tool(lab).acquire("a")
    visits = lab.pool.state_folder / "looks" / "a-visits.jsonl"
    with two_consoles(lab) as watch:
        first = lab.connect()
        wait_until(lambda: visits.exists() and visits.read_text().count("\n") >= 3, "three visits")
        second = lab.connect()
        clients = {first.thread_id(), second.thread_id()}

        def one_stays():
            before = listed() - clients
            readings(4)
            return len(before) == 1 and before == listed() - clients

        wait_until(one_stays, "one observer to stay")
        second.close()
        wait_until(lambda: listed() == {first.thread_id()}, "it to leave")


@pytest.mark.skipif(not Path("/proc/net/unix").exists(), reason="only Linux lists these")
def test_a_client_on_the_unix_socket_is_shown(lab):
    batch_tool(lab).acquire("a")
    client = lab.connect(unix_socket=str(lab.pool.slot("a").source.base / "mysql.sock"))
    assert [it["id"] for it in lab.cli("status", "--json").json["sessions"]] == [client.thread_id()]


def test_a_released_lease_is_not_looked_at_while_its_job_works(mariadb_lab):
    lab = mariadb_lab
    lab.cli("acquire", "a")

    def while_connected(watch, run):
        assert f"supervisor of run {run}" in lab.cli("release", "a", "--wait", "1s").stderr

    assert counting_run(lab, while_connected, observe="outside")[0] == 0


def test_a_stranger_on_the_port_voids_a_job_that_labdeck_stays_away_from(own_lab):
    lab = own_lab()
    lab.configure("[watch]\ninterval_seconds = 0.25\n[runs]\nidle_wait_seconds = 1")
    port, look = lab.pool.slot("a").source.port, lab.pool.state_folder / "looks" / "a.look"
    script = f"""
import socket
def some_looks():
    seen = set()
    while len(seen) < 4:
        seen.add(open({str(look)!r}, "rb").read(8) if os.path.exists({str(look)!r}) else b"")
        time.sleep(0.1)
some_looks()
os.kill({lab.server_pid()}, 9)
while not socket.socket().connect_ex(("127.0.0.1", {port})): time.sleep(0.05)
with socket.create_server(("127.0.0.1", {port})):
    some_looks()
"""
    ended = lab.cli(*run_arguments(lab, {"job": script}, observe="outside")).json
    assert any("listened on its port" in it for it in ended["findings"])
