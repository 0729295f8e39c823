import json
import os
import signal
import socket

import pymysql
import pytest

from console.base.errors import BadInput, LabError, Refused, Unknown
from console.base.hashing import sha256_file
from console.lab.history import read_history
from console.lab.leases.actions import acquire
from console.lab.leases.store import read_lease
from console.lab.servers.actions import archive_binlogs, start_servers, stop_servers


def outcomes(report):
    return {it.server: it.outcome for it in report.servers}


@pytest.mark.parametrize("engine", ["mariadb", "mysql"])
async def test_data_survives_a_stop_and_a_crash(own_lab, engine):
    servers = own_lab(engine)
    lab = servers.lab()
    servers.sql("CREATE TABLE kept AS SELECT 7 AS n")
    pid_file = servers.pool.slot("a").source.base / "mysqld.pid"

    assert outcomes(await stop_servers(lab, role="source", crash=True)) == {"a/source": "killed"}
    assert pid_file.exists() and not servers.server_pid()
    pid_file.with_name("mysql.sock.lock").write_text("1\n")  # As if its pid had been given anew.
    assert outcomes(await start_servers(lab)) == {
        "a/source": "started",
        "a/state": "already running",
    }
    assert servers.sql("SELECT n FROM kept") == ((7,),)

    assert outcomes(await stop_servers(lab)) == {"a/source": "stopped", "a/state": "stopped"}
    assert not pid_file.exists()
    assert set(outcomes(await stop_servers(lab)).values()) == {"already down"}
    assert read_lease(lab.pool, "a") is None
    events = [it for it in (await read_history(lab)).events if it.kind.startswith("server ")]
    assert [it.kind[7:] for it in events] == ["stopped", "stopped", "started", "killed"]
    assert all(event.lease for event in events)


@pytest.mark.parametrize("work", [stop_servers, archive_binlogs])
async def test_someone_elses_lease_is_respected(mariadb_lab, work):
    await acquire(mariadb_lab.lab("ann"), slot="a")
    pid = mariadb_lab.server_pid()
    with pytest.raises(Refused, match="ann's lease"):
        await work(mariadb_lab.lab("bob"), slot="a")
    assert mariadb_lab.server_pid() == pid


async def test_one_refused_slot_does_not_spare_the_others(mariadb_lab):
    await acquire(mariadb_lab.lab("ann"), slot="a")
    with pytest.raises(Refused, match="b/state: stopped"):
        await stop_servers(mariadb_lab.lab("bob"), role="state")
    assert mariadb_lab.server_pid("a", "state") and not mariadb_lab.server_pid("b", "state")


async def test_a_dirty_slot_is_leased_and_stopped_and_its_sessions_are_named(mariadb_lab):
    lab, user = mariadb_lab.lab(), mariadb_lab.connect()
    cut = f"cutting 1 session: {user.thread_id()} (cdc_lab)"
    stopping = mariadb_lab.cli("servers", "stop", "a", "--role", "source", "--crash")
    assert stopping.returncode == 0 and cut in stopping.stderr
    assert not mariadb_lab.server_pid() and read_lease(lab.pool, "a") is None
    killed = next(it for it in (await read_history(lab)).events if it.kind == "server killed")
    assert killed.lease and killed.detail.endswith(cut)


async def test_a_holder_keeps_the_lease_after_stopping_a_server(mariadb_lab):
    lab = mariadb_lab.lab()
    grant = await acquire(lab, slot="a")
    await stop_servers(lab, slot="a", role="source", crash=True)
    assert not mariadb_lab.server_pid()
    assert read_lease(lab.pool, "a").id == grant.lease


async def test_a_hung_server_can_be_stopped(mariadb_lab):
    mariadb_lab.configure("[watch]\ndeadline_seconds = 0.5")
    os.kill(mariadb_lab.server_pid(), signal.SIGSTOP)
    try:
        report = await stop_servers(mariadb_lab.lab(), slot="a", role="source")
        assert outcomes(report) == {"a/source": "stopped"} and not mariadb_lab.server_pid()
    finally:
        mariadb_lab.kill_server()


async def test_a_full_server_can_be_stopped(mariadb_lab):
    with pytest.raises(pymysql.OperationalError, match="Too many connections"):
        for _ in range(100):
            mariadb_lab.connect()
    await stop_servers(mariadb_lab.lab(), slot="a", role="source")
    assert not mariadb_lab.server_pid()


@pytest.mark.parametrize("work", [stop_servers, archive_binlogs, start_servers])
@pytest.mark.parametrize("leased", [False, True])
async def test_a_server_with_another_identity_is_left_alone(own_lab, work, leased):
    servers = own_lab()
    if leased:
        await acquire(servers.lab(), slot="a")
    servers.sql("UPDATE labdeck.identity SET uuid = 'another'")
    pids = servers.server_pid(), servers.server_pid(role="state")
    with pytest.raises(Unknown, match="wrong identity"):
        await work(servers.lab())
    assert (servers.server_pid(), servers.server_pid(role="state")) == pids
    assert len(servers.sql("SHOW BINARY LOGS")) == 1
    assert bool(read_lease(servers.pool, "a")) == leased


async def test_start_explains_what_is_in_its_way(own_lab):
    servers = own_lab()
    servers.configure("[watch]\ndeadline_seconds = 0.5")
    servers.kill_server()
    lab, instance = servers.lab(), servers.pool.slot("a").source

    with socket.create_server(("127.0.0.1", instance.port)):
        with pytest.raises(Refused, match=f"port {instance.port} is in use"):
            await start_servers(lab)
        with pytest.raises(Unknown, match="no process of this account"):
            await stop_servers(lab, role="source")
    assert read_lease(lab.pool, "a") is None

    for name, old, new, kind, message in [
        ("data/auto.cnf", instance.uuid, "0" * 36, BadInput, "server-uuid is not"),
        ("server.cnf", f"port={instance.port}", "port=x", BadInput, "port is not"),
        ("server.cnf", "[mysqld]", "[mysqld]\nno-such-option=1", LabError, "no-such-option"),
    ]:
        path = instance.base / name
        original = path.read_text()
        path.write_text(original.replace(old, new))
        with pytest.raises(kind, match=message):
            await start_servers(lab)
        path.write_text(original)
    assert outcomes(await start_servers(lab))["a/source"] == "started"


@pytest.mark.parametrize("fixture", ["mariadb_lab", "mysql_lab"])
def test_archive_copies_binlogs_before_it_purges_them(request, fixture):
    servers = request.getfixturevalue(fixture)
    servers.sql("CREATE TABLE written_before_the_archive (n INT)", "b")
    before = [row[0] for row in servers.sql("SHOW BINARY LOGS", "b")]

    [outcome] = servers.cli("servers", "archive", "b", "--role", "source", "--json").json["servers"]

    folder = servers.folder / outcome["archive"]
    assert json.loads((folder / "manifest.json").read_text()) == {
        "slot": "b",
        "role": "source",
        "uuid": servers.pool.slot("b").source.uuid,
        "files": {name: sha256_file(folder / name) for name in before},
    }
    assert b"written_before_the_archive" in (folder / before[-1]).read_bytes()
    [(remaining, *_)] = servers.sql("SHOW BINARY LOGS", "b")
    assert remaining not in before
    assert not any(path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir()))


def test_readonly_and_misplaced_flags_change_nothing(mariadb_lab):
    assert mariadb_lab.cli("servers", "stop", "--readonly").returncode == 4
    assert mariadb_lab.cli("servers", "start", "--crash").returncode == 2
    assert mariadb_lab.cli("servers", "stop", "z").returncode == 2
    assert mariadb_lab.server_pid()
