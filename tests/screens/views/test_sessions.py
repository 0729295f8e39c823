"""Sessions that broke other tools, on a real server."""

import threading
from contextlib import contextmanager, suppress

import pymysql

from console.databases.urls import parse_url
from console.watch.origins.single_server import SingleServerOrigin
from tests.support.labs import execute
from tests.support.screens import Script, console_on, lab_console, server, session, snapshot
from tests.support.waiting import eventually


@contextmanager
def executing(lab, statement):
    connection = lab.connect()

    def execute_until_killed():
        with suppress(pymysql.Error):
            connection.query(statement)

    thread = threading.Thread(target=execute_until_killed)
    thread.start()
    try:
        yield connection.thread_id()
    finally:
        lab.sql(f"KILL {connection.thread_id()}")
        thread.join()


async def test_brackets_and_bad_bytes_show_as_they_are(mariadb_lab):
    bracketed = "SELECT '[/x] [bold]y', SLEEP(500)"
    with (
        executing(mariadb_lab, bracketed),
        executing(mariadb_lab, b"SELECT _binary'na\xefve', SLEEP(500)"),
        executing(mariadb_lab, "SELECT '中文', SLEEP(500)"),
    ):
        async with lab_console(mariadb_lab, size=(200, 40)) as console:
            await console.press("2")
            await console.sees(bracketed, "'na\\xefve'", "'中文'")
            await console.press("/", *"[bold]", "enter", "enter")
            await console.sees(f"Statement {'─' * 188} {bracketed}")
            await console.press("y")
            await console.sees(f"“{bracketed}” sent to the terminal")


async def test_sessions_without_a_statement_or_a_database(mariadb_lab):
    nowhere, somewhere = mariadb_lab.connect(database=None), mariadb_lab.connect()
    ids = [nowhere.thread_id(), somewhere.thread_id()]
    async with lab_console(mariadb_lab) as console:
        await console.press("2")
        await console.sees("Sessions 2")
        table = console.controller.tab.view.table
        await console.press(*"sssss")
        await console.sees("by db")
        assert [row.id for row in table.rows] == ids
        await console.press("d")
        assert [row.id for row in table.rows] == ids[::-1]
        await console.press("/", *"db:pekko", "enter")
        assert [row.id for row in table.rows] == ids[1:]
        await console.press("escape", "G", "enter")
        await console.sees(f"Session {ids[0]} ", "Database none", "no statement")
        assert "None" not in console.text()


async def test_top_shows_who_blocks_whom_and_rides_out_a_restart(own_lab):
    lab = own_lab()
    address, holder = lab.pool.slot("a").address("source"), lab.connect()
    for statement in ("CREATE TABLE t (i INT PRIMARY KEY)", "BEGIN", "INSERT INTO t VALUES (1)"):
        execute(holder, statement)
    url = parse_url(f"mysql://{address.user}:{address.password}@{address.host}:{address.port}")
    origin = SingleServerOrigin(url, ssh=None, interval_seconds=0.25)
    async with console_on(origin, size=(160, 30)) as console:
        with executing(lab, "INSERT INTO t VALUES (1)") as waiter:
            await console.sees(f"blocks #{waiter}", f"waits for #{holder.thread_id()}")
        lab.kill_server()
        await console.sees("connected unknown", "s old", "Sleep")
        lab.start_servers()
        await console.sees("No sessions.")
        await eventually(lambda: "unknown" not in console.text().lower())
        connected = console.controller.tab.frame.series("connected")
        assert None in connected and connected[-1] is not None
        assert address.password not in console.text()


async def test_an_unread_server_never_looks_empty():
    origin = Script(snapshot(servers=(server(state="unknown"),)), has_lab=False)
    async with console_on(origin) as console:
        await console.sees("No sessions seen; a/source is unknown.", "connected unknown")
        origin.push(snapshot(1, sessions=(session(5),)))
        await console.press("enter")
        origin.push(snapshot(2))
        await console.sees("Session 5 on", "No longer listed")
