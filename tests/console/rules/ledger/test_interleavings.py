"""Runners, the dead ones included, take their steps in any order on the real ledger."""

import itertools
from contextlib import suppress

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from console.base.hashing import sha256_bytes
from console.rules.flows import find_flow, load_flow
from console.rules.ledger import runs
from console.rules.ledger.artifacts import DifferentResult
from console.rules.ledger.records import Handoff, Report
from console.rules.nodes import recovery
from console.rules.nodes.attempt import Attempt, LeaseLost
from console.rules.nodes.reconcile import Reconciler
from console.rules.publishing import pin_flow
from console.rules.storage import open_storage
from tests.support.waiting import finish

STEPS = [*["first", "latest", "latest", "start", "expire"] * 2, "recover", "reconcile", "cancel"]
_numbers = itertools.count()


async def runner(storage, run, data, folder):
    """A node's publishing, pausing wherever a process could."""
    attempt, path = Attempt(storage, run), folder / sha256_bytes(data)
    path.write_bytes(data)
    fresh, key = storage.new_key("object", run.correlation)
    handoff = Handoff(fresh, "output", "object", storage.objects.location, key, path.name, "", 1, 1)
    with suppress(LeaseLost):
        try:
            (pending,) = await attempt.record(Report("polars", None, (), (), {}), (), [handoff])
        except DifferentResult:
            await attempt.end("failed", "conflict", "differs")
            return
        yield
        await storage.objects.put(pending.key, path, pending.digest)
        yield
        await attempt.end("succeeded")


async def play(lab, steps, results):
    async with open_storage(lab.lab()) as storage:
        flow = await pin_flow(storage, load_flow(find_flow(storage.config, "nightly")))
        task = flow.task(storage.config.scope, "clean", f"c{next(_numbers)}")
        runners, final = [], None
        for step in ["start", *steps, "expire", "reconcile", "reconcile"]:
            run = await runs.find(storage.ledger, task)
            if step == "start":
                if won := await runs.claim(storage.ledger, task, flow.nodes[0], None, "t", 600):
                    runners.append(runner(storage, won, results[won.attempt - 1], lab.folder))
            elif step in ("first", "latest"):
                await anext(runners[0 if step == "first" else -1], None)
            elif step == "expire":
                await storage.ledger.values("UPDATE labdeck.rule_runs SET lease_until = now()")
            elif step == "reconcile":
                await Reconciler(storage).run()
            else:
                await (recovery.recover if step == "recover" else recovery.cancel)(storage, run)

            run = await runs.find(storage.ledger, task)
            assert final in (None, run.evidence), "a final answer changed"
            final = run.evidence if run.final else None
            ready = [artifact for artifact in run.artifacts if artifact.state == "ready"]
            assert ready == ([run.output] if run.state == "succeeded" else [])
            for artifact in ready:
                assert await storage.objects.digest_of(artifact.key) == artifact.digest
        assert run.state in ("succeeded", "failed", "cancelled")
        stored = [key for key in lab.stored() if f"/{task.correlation}/" in key]
        assert stored == [artifact.key for artifact in ready]


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(
    steps=st.lists(st.sampled_from(STEPS), min_size=6, max_size=16),
    results=st.lists(st.sampled_from([b"a", b"b"]), min_size=5, max_size=5),
)
@example(  # A runner that was given up for dead writes its object late.
    steps=["first", "expire", "reconcile", "start", *["latest"] * 3, "first", "first"],
    results=[b"a", b"b"],
)
def test_a_run_has_one_answer_and_one_result(rule_lab, steps, results):
    finish(play(rule_lab, steps, results))


async def test_an_earlier_attempt_can_neither_beat_for_nor_hold_a_later_one(rule_lab):
    async with open_storage(rule_lab.lab()) as storage:
        flow = await pin_flow(storage, load_flow(find_flow(storage.config, "nightly")))
        claim = (storage.ledger, flow.task(storage.config.scope, "clean", "c"), flow.nodes[0], None)
        first = await runs.claim(*claim, "t", 600)
        await recovery.disown(storage, first)
        second = await runs.claim(*claim, "t", 600)
        for run, beat, held in ((first, "lost", False), (second, "held", True)):
            assert await runs.beat(storage.ledger, run, runs.Vitals(), 600) == beat
            async with storage.ledger.transaction() as connection:
                assert await runs.hold(connection, run) is held
