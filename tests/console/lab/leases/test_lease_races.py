"""Interleavings that are too narrow for chance, each brought about on purpose."""

import json

import pytest

from console.base.errors import Refused
from console.lab.leases import acquiring, queue, settling, store
from console.lab.leases import actions as leases
from console.lab.leases.holding import holding, using
from console.lab.leases.store import read_lease
from console.lab.slots.registry import Registry


def after_each_look(monkeypatch, module, meanwhile):
    check_slot = module.check_slot

    async def inspect_and_be_overtaken(*arguments):
        inspection = await check_slot(*arguments)
        return await meanwhile(lambda: check_slot(*arguments)) or inspection

    monkeypatch.setattr(module, "check_slot", inspect_and_be_overtaken)


async def test_a_settle_that_reads_a_users_revision_also_finds_the_user(mariadb_lab, monkeypatch):
    lab, mark_used, found = mariadb_lab.lab(), store.mark_used, []
    await leases.acquire(lab, slot="a")

    def mark_and_look(*arguments):
        mark_used(*arguments)
        found.extend(entry.kind for entry in Registry(lab.pool).live("a"))

    monkeypatch.setattr(store, "mark_used", mark_and_look)
    with using(lab, read_lease(lab.pool, "a"), "terminal"):
        assert found == ["terminal"]


async def test_a_refused_acquire_drains_a_lease_that_its_owner_used(mariadb_lab, monkeypatch):
    lab = mariadb_lab.lab()

    async def use_it_from_another_terminal(look_again):
        if lease := read_lease(lab.pool, "a"):
            with using(lab, lease, "terminal"):
                mariadb_lab.connect()
            return await look_again()
        return None

    after_each_look(monkeypatch, acquiring, use_it_from_another_terminal)
    with pytest.raises(Refused, match="dirty"):
        await leases.acquire(lab, slot="a")
    assert read_lease(lab.pool, "a").ending() == "released"


async def test_a_takeover_on_one_slot_does_not_refuse_another(mariadb_lab, monkeypatch):
    lab = mariadb_lab.lab()
    grant = await leases.acquire(lab, slot="a", ttl_seconds=1e-9)

    async def take_it_over(_):
        await leases.takeover(lab, slot="a", lease=grant.lease, reason="mine")

    after_each_look(monkeypatch, settling, take_it_over)
    assert (await leases.acquire(lab)).slot == "b"


async def test_a_killed_settle_vouches_for_no_later_use(mariadb_lab, monkeypatch):
    lab = mariadb_lab.lab()
    await leases.acquire(lab, slot="a")
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(store, "_remove", None)
        await leases.release(lab, slot="a")
    lease = read_lease(lab.pool, "a")
    assert lease.note.ended
    with using(lab, lease, "terminal"):
        await leases.takeover(lab, slot="a", lease=lease.id, reason="mine")
    with pytest.raises(Refused, match="taken over"):
        await settling.settle(lab, lease)


async def test_whoever_ends_a_lease_leaves_the_slot_at_once(mariadb_lab):
    lab = mariadb_lab.lab()
    await leases.acquire(lab, slot="a")
    with using(lab, lease := read_lease(lab.pool, "a"), "supervisor"):
        assert (await settling.drain(lab, lease, 60)).ended
        assert Registry(lab.pool).live("a") == []


async def test_a_lease_is_not_taken_over_while_its_servers_are_worked_on(mariadb_lab):
    async with holding(mariadb_lab.lab(), "a", reason="stopping servers") as lease:
        with pytest.raises(Refused, match="is working on slot a's servers"):
            await leases.takeover(mariadb_lab.lab("other"), slot="a", lease=lease.id, reason="x")


async def test_waiters_do_not_keep_the_budget_from_the_repair_that_they_need(mariadb_lab):
    pool_file = mariadb_lab.folder / "pool.json"
    pool_file.write_text(json.dumps(json.loads(pool_file.read_text()) | {"max_parallel": 1}))
    lab, _ = mariadb_lab.lab(), [mariadb_lab.connect(slot) for slot in "ab"]
    with queue.waiting(lab.pool, "patient", None, "", 600):
        assert (await leases.acquire(lab, slot="a", repair=True)).slot == "a"


async def test_a_lease_that_is_used_during_the_idle_check_stays(mariadb_lab, monkeypatch):
    lab = mariadb_lab.lab()
    await leases.acquire(lab, slot="a", ttl_seconds=1e-9)

    async def use_it(_):
        with using(lab, read_lease(lab.pool, "a"), "terminal"):
            mariadb_lab.connect()

    after_each_look(monkeypatch, settling, use_it)
    settlement = await settling.settle(lab, read_lease(lab.pool, "a"))
    assert settlement.obstacles == ("the lease was used or renewed during the check",)
    assert read_lease(lab.pool, "a")
