"""The console on a stuck lab: what it shows with no key, and what its keys then do."""

from msgspec.structs import replace

from console.watch.snapshot import Client, Diagnosis, Worker
from console.watch.sources.tracker import ServerTracker
from probes.records import LockWait, ServerReading, Transaction
from screens.views.frame import next_frame
from screens.views.slots import ServerTable
from tests.support.labs import execute
from tests.support.operating import open_transaction
from tests.support.screens import (
    Script,
    busy_lab,
    console_on,
    lab_console,
    server,
    session,
    snapshot,
)
from tests.support.waiting import eventually

COM_QUERY = 3


def pile(second=0):
    """The holder has the highest id, and the shortest time."""
    waits = tuple(LockWait(it, 99, "row lock", "shop.stock", "X", "X", 9) for it in range(1, 40))
    held = (Transaction("7", "idle in transaction", 99, 9),)
    sessions = (*(session(it, "UPDATE stock", seconds=9) for it in range(1, 40)), session(99))
    return snapshot(
        second, servers=(server(lock_waits=waits, transactions=held),), sessions=sessions
    )


def idle(second=0):
    return snapshot(second, sessions=tuple(map(session, (*range(1, 40), 99))))


async def test_the_root_is_first_and_stays_on_screen_after_the_top_key():
    origin = Script(idle(), has_lab=False)
    async with console_on(origin, size=(80, 24)) as console:
        await console.press("j", "g", "8")
        await console.sees("Top statements")
        await console.press("escape")
        origin.push(pile(1))
        await console.sees("99 3s holds row lock on shop.stock (X)", "└ 37 more")
        assert console.selected_line().split()[0] == "99"
        await console.press("enter")
        await console.sees("Transaction 7 idle in transaction for 9s Blocking blocks 39 sessions")


async def test_a_filter_matches_what_is_shown_and_comes_before_the_folded_columns():
    async with console_on(Script(pile(), has_lab=False), size=(80, 24)) as console:
        await console.sees("Sessions 40", "· user lab · db orders")
        assert "USER" not in console.text()
        await console.press("/", *"blocks orders", "enter")
        await console.sees("Sessions 1 of 40 /blocks orders · user lab · db orders")


async def test_a_wide_screen_gives_the_statement_its_room_and_shows_the_state():
    statement = "SELECT " + ", ".join(f"column_{it}" for it in range(5))
    sessions = tuple(
        session(
            it, statement, state="Sending data", pid=4242, run="20260601-115825-ab12", lease="7f3a"
        )
        for it in (1, 2)
    )
    origin = Script(snapshot(sessions=sessions), has_lab=False)
    async with console_on(origin, size=(160, 48)) as console:
        await console.sees(f"Sending data {statement}", "· run 20260601-115825-ab12 · lease 7f3a")
        origin.push(snapshot(1, sessions=(sessions[0], replace(sessions[1], user="ann"))))
        await console.sees("USER", "ann")


async def test_the_overviews_panes_keep_still_as_workers_come_and_go():
    crowd = tuple(Worker(it, "python", 1 << 20) for it in range(30))
    for size in ((160, 48), (80, 24)):
        origin = Script(replace(busy_lab(), workers=()))
        async with console_on(origin, size=size) as console:

            def titles():
                lines = enumerate(console.text().splitlines())
                return [(at, it.split()[1]) for at, it in lines if it.startswith(("─ ", "━ "))]

            await console.sees("No workers.")
            before = titles()
            origin.push(replace(busy_lab(1), workers=crowd))
            await console.sees("Workers 30")
            assert titles() == before


async def test_a_diagnosis_tops_the_overview_and_rings_its_owner_once():
    theirs = Diagnosis("lock_wait", "Theirs is stuck.", "b/source", 9, owner="bob")
    own = Diagnosis("lock_wait", "Ours is stuck.", "a/source", 12, owner="ada")
    origin = Script(replace(busy_lab(), diagnoses=(theirs,)))
    async with console_on(origin, size=(80, 24)) as console:
        await console.sees("Theirs is stuck.")
        assert console.text().index("Theirs") < console.text().index("Slots") and not console.rings
        for second, diagnoses in enumerate([(own,), (own,), (), (replace(own, session=13),)], 1):
            origin.push(replace(busy_lab(second), diagnoses=diagnoses))
        await origin.drained()
        assert console.rings == [True]


async def test_connections_seen_only_from_outside_are_not_drawn_as_none():
    outside = server(state="unwatched", clients=(Client(40100, 3, 77), Client(40101, 3, 77)))
    async with console_on(Script(snapshot(servers=(outside,)), has_lab=False)) as console:
        await console.sees("a/source: 2 connections, of pid 77")


def test_lists_that_a_server_hides_are_not_counted_as_zero():
    def drawn(transactions, gaps):
        reading = ServerReading(server().identity, 1, (), transactions, (), {}, (), {}, gaps)
        servers = ServerTracker("db", "", local=True).seen(reading).servers
        frame, table = next_frame(None, snapshot(servers=servers)), ServerTable()
        table.update(frame, servers)
        cells = {column.title: column.text(servers[0]) for column in table.columns}
        return cells["Sessions"], cells["Trx"], frame.series("transactions")

    assert drawn((), {}) == ("0", "0", (0,))
    assert drawn(None, {"transactions": "too slow"}) == ("0", "", (None,))
    assert drawn(None, {"sessions": "no grant"}) == ("", "", (None,))


async def test_the_holder_is_rung_looks_at_the_server_and_kills_the_root(mariadb_lab):
    lab = mariadb_lab
    assert lab.cli("acquire", "a").returncode == 0
    holder, waiter = open_transaction(lab), lab.connect()
    waiter._execute_command(COM_QUERY, "INSERT INTO work VALUES (1)")
    async with lab_console(lab) as console:
        await console.sees(
            f"Session {holder.thread_id()}, idle in a transaction", "on tester's slot"
        )
        await console.press("2", "8")
        await console.sees("Connections 2 of 32", "statements and", "Top statements since")
        execute(holder, "SELECT 'counted'")
        await console.sees("SELECT ?")
        await console.press(*"xxx")
        await console.sees("Connections by application", "pymysql")
        await console.press("q")
        form = await console.opens_form("K")
        assert form.title == f"Kill session {holder.thread_id()} on a/source"
        await console.press("enter")
        await console.sees(f"Session {holder.thread_id()} on a/source has ended.")
        await eventually(lambda: lab.sql("SELECT * FROM work"))
        await console.sees("Sessions 1 ")
        await console.opens_form("R")
        await console.sees(f"Session {waiter.thread_id()} (cdc_lab from")
        await console.press("right", "enter")
        await console.sees("Slot a is released")
