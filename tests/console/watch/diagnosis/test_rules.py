"""The rules on made-up snapshots: above all, what must raise nothing."""

import random
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from console.watch.diagnosis.chains import chains
from console.watch.diagnosis.recent import MAX_KEPT, Recent
from console.watch.diagnosis.rules import Diagnostician
from console.watch.snapshot import LeaseStatus, SlotStatus
from probes.looks import a_cycle, only_table_in
from probes.mysql.deadlocks import latest_deadlock
from probes.records import Deadlock, LockWait, Party, Replica, Transaction
from tests.support.screens import NOON, SECOND, server, session, snapshot

numbers = st.integers(1, 8)
graphs = st.lists(st.tuples(numbers, numbers).filter(lambda it: it[0] != it[1]), unique=True)


def diagnosed(*snapshots):
    diagnostician = Diagnostician()
    return [diagnostician.diagnosed(it).diagnoses for it in snapshots]


def kinds(*snapshots):
    return {it.kind for each in diagnosed(*snapshots) for it in each}


@given(graphs)
def test_every_waiter_is_in_a_tree_below_one_that_it_waits_for(edges):
    waits = [LockWait(*it) for it in edges]
    found = chains(waits)
    placed = set()
    for chain in found:
        path = [chain.root]
        for depth, wait in chain.links:
            assert wait in waits and wait.blocking == path[depth - 1]
            path[depth:] = [wait.waiting]
        behind = [link.wait.waiting for link in chain.links]
        assert len(set(behind)) == len(behind)
        assert chain.is_circle == any(it.waiting == chain.root for it in waits)
        placed |= {chain.root, *behind}
    assert placed >= {it.waiting for it in waits}


@given(graphs)
def test_a_cycle_is_found_if_and_only_if_there_is_one(edges):
    circle = a_cycle(LockWait(*it) for it in edges)
    assert set(zip(circle, circle[1:] + circle[:1], strict=True)) <= set(edges)
    left = set(edges)
    while ends := {it for it in left if it[1] not in {waiting for waiting, _ in left}}:
        left -= ends
    assert bool(circle) == bool(left)


@given(st.text(max_size=200))
def test_no_statement_breaks_the_reading_of_a_deadlock(statement):
    status = (
        "2026-01-01 10:00:09 0x1 INNODB MONITOR OUTPUT\nLATEST DETECTED DEADLOCK\n---\n"
        "2026-01-01 10:00:02 0x2\n*** (1) TRANSACTION:\nMySQL thread id 7, OS thread\n"
        f"{statement}\n*** WE ROLL BACK TRANSACTION (1)\n"
    )
    found = latest_deadlock(status)
    assert (found.victim, found.parties) == (7, (Party(7, statement.strip() or None),))


@pytest.mark.parametrize(
    ("statement", "table"),
    [
        ('update "stock" set n = 1', "stock"),
        ("SELECT * FROM shop.stock WHERE id = 1 FOR UPDATE NOWAIT", "shop.stock"),
        ("SELECT * FROM a JOIN b USING (id) FOR UPDATE", None),
        ("SELECT * FROM a, b FOR UPDATE", None),
        ("CALL restock()", None),
    ],
)
def test_a_table_is_taken_from_a_statement_only_if_there_is_one(statement, table):
    assert only_table_in(statement) == table


def queue(second, holder, waited, *, idle=0, waiters=20, what="row lock"):
    behind = range(100, 100 + waiters)
    waits = tuple(LockWait(it, holder, what, "shop.stock", seconds=waited) for it in behind)
    sessions = (session(holder, seconds=idle), *(session(it, "UPDATE") for it in behind))
    held = (Transaction("1", "RUNNING", holder, idle),)
    return snapshot(
        second, servers=(server(lock_waits=waits, transactions=held),), sessions=sessions
    )


def test_brief_waits_and_a_queue_that_moves_raise_nothing():
    assert not kinds(*(queue(at, 7, 1.2, idle=5) for at in range(5)))
    assert not kinds(*(queue(at, 7 + at, 2.5) for at in range(5)))


def test_a_long_alter_that_waits_a_moment_at_its_end_raises_nothing():
    assert not kinds(queue(0, 7, 60, waiters=1, what="metadata lock"))


def test_a_session_that_has_just_committed_is_not_blamed_for_a_row():
    shot = queue(0, 7, 9)
    assert kinds(shot)
    assert not kinds(replace(shot, servers=(replace(shot.servers[0], transactions=()),)))


def test_a_holder_that_keeps_busy_is_named_at_the_second_look():
    first, second = diagnosed(queue(0, 7, 0.6), queue(1, 7, 1.6))
    assert (first, [it.session for it in second]) == ((), [7])


def test_stale_waits_raise_nothing():
    stuck = queue(0, 7, 30, idle=30)
    assert kinds(stuck) == {"lock_wait"}
    assert not kinds(replace(stuck, servers=(replace(stuck.servers[0], state="unknown"),)))


def connections(second, idle_for, limit=151):
    sessions = tuple(session(at, seconds=age) for at, age in enumerate(idle_for, 1))
    figures = {"connected": len(sessions), "max_connections": limit, "room": limit - len(sessions)}
    status = server(observed_ns=NOON + second * SECOND, **figures)
    return snapshot(second, servers=(status,), sessions=sessions)


@pytest.mark.parametrize(("every", "by_second"), [(0.2, 5), (1, 11), (10, 111)])
def test_a_leak_is_named_with_its_rate_and_the_time_left(every, by_second):
    def at(second):
        return connections(second, [int(second - it * every) for it in range(int(second / every))])

    (found,), *_, (later,) = diagnosed(*map(at, range(by_second + 4)))[by_second:]
    assert (later.key, later.since_ns) == (found.key, found.since_ns)
    rate = {0.2: "5.0 a second", 1: "1.0 a second", 10: " a minute"}[every]
    assert rate in found.message and "is full in about" in found.message
    assert found.message.endswith("It is lab at 127.0.0.1.")


def test_a_busy_ramp_a_pool_that_fills_at_once_and_churn_are_no_leak():
    assert not kinds(*(connections(at, [0] * min(100, 5 * at)) for at in range(60)))
    assert not kinds(*(connections(at, [max(0, at - 5)] * 100 * (at > 5)) for at in range(60)))
    chance = random.Random(1)
    churn = (
        connections(at, [chance.randrange(3) for _ in range(chance.randrange(90, 110))])
        for at in range(600)
    )
    assert not kinds(*churn)


@pytest.mark.parametrize("seed", range(10))
def test_clients_that_ramp_up_and_pause_for_seconds_are_no_leak(seed):
    chance = random.Random(seed)
    uses = [
        list(accumulate((chance.uniform(0.5, 3.5) for _ in range(30)), initial=number / 10))
        for number in range(100)
    ]

    def at(second):
        last = (max(it for it in each if it <= second) for each in uses if each[0] <= second)
        return connections(second, [int(second - it) for it in last], limit=120)

    assert not kinds(*map(at, range(15)))


def test_a_program_that_slowly_opens_a_small_pool_is_no_leak():
    shots = (connections(at, [at - it for it in range(min(at, 10))], limit=32) for at in range(30))
    assert not kinds(*shots)


def test_a_server_that_was_just_full_blames_nobody_who_is_there_now():
    def at(second, refused):
        shot = connections(second, [0, 0, 0])
        return replace(shot, servers=(replace(shot.servers[0], missed={"refused": refused}),))

    _, (found,) = diagnosed(at(0, 0), at(1, 4))
    assert found.message.endswith("just full, and refused 4; it now has 3 of 151 connections.")
    assert found.session is None


@pytest.mark.parametrize("first_look", [0.5, 0.9, 1.3, 1.7, 2.1])
def test_a_leak_that_fills_a_small_server_in_five_seconds_is_named_before(first_look):
    def at(look):
        second = first_look + 1.1 * look
        ages = [int(second - it / 6.4) for it in range(min(32, int(6.4 * second)))]
        return connections(round(second * 10) / 10, ages, limit=32)

    assert "connection_leak" in kinds(*(it for it in map(at, range(5)) if it.servers[0].room))


def test_a_pool_that_takes_most_of_a_small_server_at_once_is_no_leak():
    looks = [[], [0] * 12, [1] * 12 + [0] * 12, [2] * 12 + [1] * 12, [3] * 12 + [2] * 12]
    assert not kinds(*(connections(at, ages, limit=32) for at, ages in enumerate([[], *looks])))


def test_an_earlier_holders_deadlock_is_not_told_to_the_next():
    def with_lease(since):
        lease = LeaseStatus("1", "ada", NOON + since * SECOND)
        servers = (server(deadlock=Deadlock(NOON)),)
        return snapshot(10, servers=servers, slots=(SlotStatus("a", "leased", "", lease),))

    assert [it.owner for it in diagnosed(with_lease(-5))[0]] == ["ada"]
    assert not kinds(with_lease(5))
    assert not kinds(snapshot(61, servers=(server(deadlock=Deadlock(NOON)),)))


def test_a_replica_is_stuck_only_if_it_is_behind_and_stands_still():
    def at(second, position, lag):
        replica = Replica("", "db:3306", True, True, True, lag, str(position))
        return snapshot(
            second, servers=(server(replicas=(replica,), observed_ns=NOON + second * SECOND),)
        )

    assert not kinds(*(at(it, it, 500) for it in range(30)))
    assert not kinds(*(at(it, 1, 0) for it in range(30)))
    assert kinds(*(at(it, 1, 1 + it) for it in range(12))) == {"replica_stuck"}


def test_the_past_is_bounded_and_reaches_ten_minutes_back():
    recent = Recent(queue(0, 7, 1))
    for second in range(1, 2000):
        recent = recent.followed_by(queue(second, 7, 1, waiters=1))
    ages = [(recent.now.taken_ns - it.taken_ns) // SECOND for it in recent.past]
    assert len(ages) <= MAX_KEPT and 550 < ages[0] <= 600
    assert ages[-60:] == list(range(60, 0, -1))
    assert not any(it.sessions for it in recent.past)
