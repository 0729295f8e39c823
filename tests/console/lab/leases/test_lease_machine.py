"""Random operators, a batch tool, clients and a moving clock, on real servers."""

import asyncio
import itertools
import shutil
import time
from contextlib import suppress

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from console.base.errors import Refused
from console.batch.tokens import lease_id
from console.lab.leases import actions as leases
from console.lab.leases.settling import settle_all
from console.lab.leases.store import read_lease
from tests.support.batch_tool import BatchRefusal
from tests.support.operating import batch_tool

SLOTS = st.sampled_from(["a", "b"])
OWNERS = st.sampled_from(["ann", "bo"])
HOUR = 3600


def test_a_slot_never_has_two_holders_and_is_never_handed_on_busy(mariadb_lab, monkeypatch):
    lab, batch, real_time_ns = mariadb_lab, batch_tool(mariadb_lab), time.time_ns
    clock = {"ahead_ns": 0}
    monkeypatch.setattr(time, "time_ns", lambda: real_time_ns() + clock["ahead_ns"])
    grants = itertools.count()

    class Lab(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.holders = {}  # Slot -> the lease that its holder may still rely on.
            self.deadlines = {}
            self.clients = {}
            self.tokens = {}

        def teardown(self):
            lab.close_connections()
            shutil.rmtree(lab.pool.leases_folder, ignore_errors=True)

        def act(self, action, owner="ann", **arguments):
            before = {slot: read_lease(lab.pool, slot) for slot in "ab"}
            result = None
            with suppress(Refused):
                result = asyncio.run(action(lab.lab(owner), **arguments))
            if action is not leases.takeover:
                for slot in self.clients:
                    after = read_lease(lab.pool, slot)
                    assert (after and after.id) == (before[slot] and before[slot].id), "busy"
            return result

        def hold(self, slot, lease, ttl=None):
            assert slot not in self.holders, f"two holders of {slot}"
            self.holders[slot] = lease
            self.deadlines[slot] = ttl and time.time_ns() + ttl * 10**9
            next(grants)

        @rule(slot=st.none() | SLOTS, owner=OWNERS, ttl=st.none() | st.just(HOUR))
        def acquire(self, slot, owner, ttl):
            if grant := self.act(leases.acquire, owner, slot=slot, ttl_seconds=ttl):
                self.hold(grant.slot, grant.lease, ttl)

        @rule(slot=SLOTS, owner=OWNERS)
        def release(self, slot, owner):
            if (lease := read_lease(lab.pool, slot)) and lease.owner == owner:
                self.holders.pop(slot, None)
            self.act(leases.release, owner, slot=slot, wait_seconds=0)

        @rule(slot=SLOTS, owner=OWNERS)
        def renew(self, slot, owner):
            if grant := self.act(leases.renew, owner, slot=slot):
                assert self.holders.pop(slot, grant.lease) == grant.lease
                self.hold(slot, grant.lease, grant.expires_ns and HOUR)

        @rule(slot=SLOTS, owner=OWNERS)
        def takeover(self, slot, owner):
            if lease := read_lease(lab.pool, slot):
                grant = self.act(leases.takeover, owner, slot=slot, lease=lease.id, reason="mine")
                self.holders.pop(slot, None)
                self.hold(slot, grant.lease)

        @rule()
        def settle(self):
            self.act(settle_all)

        @rule(slot=SLOTS)
        def batch_acquires_or_releases(self, slot):
            with suppress(BatchRefusal):
                if token := self.tokens.pop(slot, None):
                    batch.release(slot, token)
                    del self.holders[slot]
                else:
                    self.tokens[slot] = batch.acquire(slot)
                    self.hold(slot, lease_id(self.tokens[slot]))

        @rule(slot=SLOTS, role=st.sampled_from(["source", "state"]))
        def client_comes_or_goes(self, slot, role):
            if slot in self.clients:
                self.clients.pop(slot).close()
            else:
                self.clients[slot] = lab.connect(slot, role)

        @rule()
        def two_hours_pass(self):
            clock["ahead_ns"] += 2 * HOUR * 10**9
            self.holders = {s: it for s, it in self.holders.items() if not self.deadlines[s]}

        @invariant()
        def each_holder_has_the_lease_on_disk(self):
            for slot, lease in self.holders.items():
                assert lease_id(batch.lease(slot)["token"]) == lease

    run_state_machine_as_test(Lab, settings=settings(max_examples=25, stateful_step_count=25))
    assert next(grants) > 25, "the machine hardly ever got a lease"
