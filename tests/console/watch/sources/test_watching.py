import os
import re
import signal
import socket

import pytest

from tests.support.labs import execute
from tests.support.operating import (
    batch_tool,
    in_background,
    open_transaction,
    slot_of,
    start_dump,
    watched_until,
)
from tests.support.waiting import wait_until


@pytest.fixture
def lab(mariadb_lab):
    mariadb_lab.configure('[watch]\ninterval_seconds = 0.25\nnamed_locks = ["owner lock"]')
    return mariadb_lab


def connections_so_far(lab):
    return int(lab.sql("SHOW GLOBAL STATUS LIKE 'Connections'")[0][1])


def others_listed(lab):
    return len(lab.sql("SHOW PROCESSLIST")) - 1


def test_watch_never_connects_to_a_batch_slot_that_has_no_clients(lab):
    batch_tool(lab).acquire("a")
    before = connections_so_far(lab)
    with in_background(lab, "watch", "--json") as watch:
        snapshots = [watched_until(watch, lambda _: True) for _ in range(8)]
    assert connections_so_far(lab) == before + 1, "only this test's own query may have connected"
    assert "no clients seen" in snapshots[-1]["slots"][0]["why"]
    assert [slot["state"] for slot in snapshots[-1]["slots"]] == ["leased", "free"]


def test_watch_joins_a_lasting_client_and_leaves_with_it(lab):
    batch_tool(lab).acquire("a")
    with in_background(lab, "watch", "--json") as watch:
        connection = open_transaction(lab)
        execute(connection, "SELECT GET_LOCK('owner lock', 0)")
        number = connection.thread_id()
        snapshot = watched_until(
            watch, lambda it: it["servers"][0].get("named_locks") == {"owner lock": number}
        )
        (session,) = snapshot["sessions"]
        assert (session["server"], session["id"], session["pid"]) == (
            "a/source",
            number,
            os.getpid(),
        )
        assert session["lease"] == snapshot["slots"][0]["lease"]["id"]
        assert (session["info"], session["db"]) == (None, "pekko_test_shared_wire")
        assert snapshot["servers"][0]["transactions"][0]["session"] == number
        (worker,) = snapshot["workers"]
        assert (worker["pid"], worker["sessions"], worker["rss"] > 0) == (os.getpid(), 1, True)
        connection.close()
        watched_until(watch, lambda it: it["servers"][0]["state"] == "unwatched")
        assert others_listed(lab) == 0


def test_two_consoles_never_block_a_release_or_see_each_other(lab):
    lab.cli("acquire", "a")
    connections = lab.connect(), lab.connect()
    with in_background(lab, "watch", "--json") as one, in_background(lab, "watch", "--json") as two:
        for watch in (one, two):
            watched_until(watch, lambda it: it["sessions"])
        wait_until(lambda: others_listed(lab) == 3, "one observer beside the clients")
        assert len(lab.cli("status", "--json").json["sessions"]) == 2
        for connection in connections:
            connection.close()
        assert lab.cli("release", "a", "--wait", "30s").returncode == 0


def test_a_suspended_console_is_dropped_by_the_server(lab):
    batch_tool(lab).acquire("a")
    lab.connect(), lab.connect()
    with in_background(lab, "watch", "--json") as watch:
        watched_until(watch, lambda it: it["sessions"])
        watch.send_signal(signal.SIGSTOP)
        lab.close_connections()
        wait_until(lambda: others_listed(lab) == 0, "the observer to be dropped", every=0.5)


def test_statements_keep_their_bytes_but_not_their_secrets(lab):
    password = lab.pool.slot("a").login("source").password
    statement = b"SELECT 'na\xefve \\\\ [/x] \x1b[2J %b', SLEEP(60)" % password.encode()
    connection = lab.connect()
    connection._execute_command(3, statement)
    session = wait_until(
        lambda: [it for it in lab.cli("status", "--json").json["sessions"] if it["info"]]
    )[0]
    assert session["info"].endswith("[/x] \x1b[2J [REDACTED]', SLEEP(60)")
    text = lab.cli("status").stdout
    assert "\x1b" not in text
    assert r"[/x] \x1b[2J" in text


def test_a_lingering_dump_says_whose_it_was_and_when_it_should_end(lab):
    lab.cli("acquire", "a")
    connection = lab.connect()
    start_dump(connection, heartbeat_seconds=48)
    with in_background(lab, "watch", "--json") as watch:
        alive = watched_until(
            watch, lambda it: [s for s in it["sessions"] if s["command"] == "Binlog Dump"]
        )
        assert "note" not in alive["sessions"][0]
        connection._sock.shutdown(socket.SHUT_WR)
        assert lab.cli("release", "a", "--wait", "0").returncode == 4
        slot = watched_until(watch, lambda it: it["slots"][0]["state"] == "draining")["slots"][0]
    assert f"process {os.getpid()}" in slot["why"]
    assert re.search(r"client is gone, and the server should notice in about 1m\d\ds", slot["why"])


def test_a_hung_server_is_unknown_while_the_other_slot_stays_live(own_lab):
    lab = own_lab(slots=2)
    lab.configure("[watch]\ninterval_seconds = 0.25")
    lab.connect("a")
    with in_background(lab, "watch", "--json") as watch:
        watched_until(watch, lambda it: it["sessions"])
        os.kill(lab.server_pid("a"), signal.SIGSTOP)
        hung = watched_until(
            watch, lambda it: [s["state"] for s in it["slots"]] == ["unknown", "free"]
        )
        assert hung["servers"][0]["state"] == "unknown"
        assert len(hung["sessions"]) == 1, "old rows stay, marked by their server's state"
        os.kill(lab.server_pid("a"), signal.SIGCONT)
        watched_until(watch, lambda it: it["slots"][0]["state"] == "dirty")


def test_a_restart_shows_as_a_gap_and_the_lease_stays(own_lab):
    lab = own_lab()
    lab.configure("[watch]\ninterval_seconds = 0.25")
    lease = lab.cli("acquire", "a", "--json").json["lease"]
    with in_background(lab, "watch", "--json") as watch:
        lab.kill_server()
        down = watched_until(watch, lambda it: it["servers"][0]["state"] == "down")
        assert down["unknown"][0]["source"] == "a/source"
        lab.start_servers()
        watched_until(watch, lambda it: not it["unknown"])
    assert slot_of(lab)["lease"]["id"] == lease
