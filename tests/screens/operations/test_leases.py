"""Leases by keys alone, on real servers."""

import asyncio

from console.lab.history import read_history
from console.lab.leases import actions as leases
from console.lab.leases.store import quarantine, read_lease
from tests.support.operating import open_transaction
from tests.support.screens import lab_console
from tests.support.waiting import eventually


async def test_acquire_renew_and_release(mariadb_lab):
    async with lab_console(mariadb_lab) as console:
        await console.sees("a free", "b free")
        await console.press("j")
        await console.opens_form("a")
        await console.type("[bold]why[/x]")
        await console.press("tab", "tab", *"soon", "enter")
        await console.sees("Expire after: 'soon' is not a duration", "[bold]why[/x]")
        await console.press("ctrl+u", *"2h", "enter")
        await console.sees("You hold slot b until", "b leased tester")
        note = read_lease(mariadb_lab.pool, "b").note
        assert (note.reason, note.ttl_seconds) == ("[bold]why[/x]", 7200)

        await console.opens_form("n")
        await console.sees("Renew slot b", "[bold]why[/x]")
        await console.press(*"5h", "enter")
        await eventually(lambda: read_lease(mariadb_lab.pool, "b").note.ttl_seconds == 18000)

        assert (await console.opens_form("R")).destructive
        await console.press("escape")
        assert not read_lease(mariadb_lab.pool, "b").ending()
        await console.opens_form("R")
        await console.press("y")
        await console.sees("Slot b is released: it was seen idle.", "b free")
        await console.press("6")
        await console.sees("released b tester", "renewed b tester", "acquired b tester")


async def test_a_prompt_ends_only_the_lease_that_it_named(mariadb_lab):
    grace = mariadb_lab.lab("grace")
    first = await leases.acquire(grace, slot="a")
    async with lab_console(mariadb_lab) as console:
        await console.sees("a leased grace")
        await console.opens_form("R")
        await console.press("enter")
        await console.sees("Release slot a from grace", first.lease, "Reason is needed.")
        await leases.release(grace, slot="a")
        second = await leases.acquire(grace, slot="a")
        await console.type("gone home")
        await console.press("enter")
        await console.sees("that lease does not hold the slot")
        assert not read_lease(mariadb_lab.pool, "a").ending()

        await eventually(
            lambda: console.controller.tab.frame.snapshot.slots[0].lease.id == second.lease
        )
        await console.opens_form("T")
        await console.type("gone home")
        await console.press("enter")
        await console.sees("a leased tester")
    events = (await read_history(grace)).events
    assert next(it for it in events if it.kind == "taken over").lease == second.lease


async def test_a_release_that_waits_blocks_no_key_and_outlives_the_console(mariadb_lab):
    await leases.acquire(mariadb_lab.lab(), slot="a")
    connection = open_transaction(mariadb_lab)
    async with lab_console(mariadb_lab) as console:
        await console.sees("You hold slot a.")
        await console.opens_form("R")
        await console.press("enter")
        await console.sees("▸ Releasing slot a", "a draining")
        await console.press("2", "enter")
        await console.sees(f"Session {connection.thread_id()} on a/source", "changed 1")
    connection.close()
    await eventually(lambda: read_lease(mariadb_lab.pool, "a") is None, "the release to finish")


async def test_only_a_writable_console_settles_an_expired_lease(mariadb_lab):
    await leases.acquire(mariadb_lab.lab(), slot="a", ttl_seconds=0.01)
    async with lab_console(mariadb_lab, readonly=True) as console:
        await console.sees("read-only", "expired")
        assert "acquire" not in console.text().splitlines()[-1]
        await console.press("R")
        await console.sees("This console is read-only.")
        await eventually(lambda: len(console.controller.tab.frame.series("queries")) > 8)
        assert read_lease(mariadb_lab.pool, "a")
    async with lab_console(mariadb_lab) as console:
        await console.sees("a free", "Your lease on slot a: expired")
        assert console.rings


async def test_a_quarantine_is_cleared_with_a_reason(mariadb_lab):
    await leases.acquire(mariadb_lab.lab("grace"), slot="a")
    quarantine(mariadb_lab.pool, read_lease(mariadb_lab.pool, "a"), "a worker hung")
    async with lab_console(mariadb_lab) as console:
        await console.sees("a quarantined")
        await console.opens_form("C")
        await console.sees("Clear the quarantine of slot a", "a worker hung")
        await console.type("looked")
        await console.press("enter")
        await console.sees("a free")


async def test_the_bell_rings_when_a_queued_lease_is_granted(mariadb_lab):
    grace = mariadb_lab.lab("grace")
    await leases.acquire(grace, slot="a")
    async with lab_console(mariadb_lab) as console:
        waiting = asyncio.create_task(leases.acquire(mariadb_lab.lab(), slot="a", wait_seconds=200))
        await console.sees("Queue 1", "tester a")
        assert not console.rings
        await leases.release(grace, slot="a")
        await waiting
        await console.sees("Your turn in the queue has come: you hold slot a.")
        assert len(console.rings) == 1


async def test_what_ended_while_away_is_told_once(mariadb_lab):
    lease = await leases.acquire(mariadb_lab.lab("ada"), slot="a")
    await leases.release(mariadb_lab.lab("grace"), slot="a", lease=lease.lease, reason="needed")
    async with lab_console(mariadb_lab, owner="ada") as console:
        await console.sees("While you were away: Your lease on slot a: release forced by grace")
    lease = await leases.acquire(mariadb_lab.lab("ada"), slot="b")
    await leases.takeover(mariadb_lab.lab("lin"), slot="b", lease=lease.lease, reason="mine")
    async with lab_console(mariadb_lab, owner="ada") as console:
        await console.sees("While you were away: Your lease on slot b: taken over by lin")
        assert "grace" not in console.text()


async def test_servers_are_started_and_stopped_under_the_held_lease(own_lab):
    lab = own_lab()
    await leases.acquire(lab.lab(), slot="a")
    lab.connect()
    async with lab_console(lab) as console:
        await console.sees("a/source watched", "Sleep")
        lab.kill_server()
        await console.sees("a/source down")
        await console.opens_form("u")
        await console.press("enter")
        await console.sees("a/source: started", "a leased tester")
        assert (await console.opens_form("D")).title == "Stop the servers of slot a"
        await console.press("right", "right", "tab", "y", "enter")
        await console.sees("a/state down", "a/state: ")
        assert lab.server_pid(role="source") and not lab.server_pid(role="state")
