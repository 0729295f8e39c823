import asyncio
import io
import signal

import polars as pl
import pytest

from console.base.errors import Refused
from console.rules.nodes.reconcile import Reconciler
from console.rules.storage import open_storage
from probes.host.processes import read_process
from tests.support.relay import Relay
from tests.support.rule_labs import bucket_settings
from tests.support.waiting import wait_until

ATTEMPT, PUT = "console.rules.nodes.attempt:Attempt", "console.rules.stores.bucket:BucketStore.put"
LIVE = "SELECT key FROM labdeck.artifacts WHERE state IN ('pending', 'ready') ORDER BY key"


@pytest.mark.parametrize(
    ("fault", "objects_left", "converges_to"),
    [
        ("kill-after:console.rules.ledger.runs:claim", 0, "failed"),
        (f"kill-before:{ATTEMPT}.record", 0, "failed"),
        (f"kill-after:{ATTEMPT}.record", 0, "failed"),
        (f"kill-after:{PUT}", 1, "failed"),
        (f"kill-before:{ATTEMPT}.end", 2, "succeeded"),
        ("kill-after:console.rules.ledger.runs:end", 2, "succeeded"),
    ],
    ids=["row", "computed", "pending", "one-object", "all-objects", "ready-uncommitted"],
)
def test_a_runner_killed_at_any_step_converges(rule_lab, minio, fault, objects_left, converges_to):
    bucket = minio.new_bucket()
    rule_lab.set(store=bucket_settings(bucket), lease_seconds=600)
    with rule_lab.serve(fault) as service:
        with pytest.raises(ConnectionError):
            service.post(rule_lab.tokens()["clean"])
        assert service.process.wait() == -signal.SIGKILL
    assert rule_lab.reconcile().settled == 0, "its lease has yet to run out"
    assert len(minio.keys(bucket)) == objects_left

    rule_lab.expire_leases()
    assert rule_lab.reconcile().settled == 1
    (run,) = rule_lab.runs()
    assert run.state == converges_to
    assert [(key,) for key in minio.keys(bucket)] == rule_lab.ledger.rows(LIVE)
    assert not list(rule_lab.folder.glob("rules-state/work/*/results"))

    done = rule_lab.run_node("clean")
    assert (done.state, done.attempt) == ("succeeded", 1 if converges_to == "succeeded" else 2)
    assert minio.keys(bucket) == sorted(artifact.key for artifact in done.results)
    assert pl.read_parquet(io.BytesIO(minio.get(bucket, done.output.key)))["id"].to_list() == [
        1,
        4,
        5,
    ]


def test_a_runner_killed_while_its_worker_runs_converges(rule_lab, postgres):
    source = postgres.new_database()
    source.execute("CREATE VIEW regions AS SELECT 1 AS region, 'x' AS country FROM pg_sleep(120)")
    rule_lab.bind("regions", url=source.url, table="regions")
    with rule_lab.trust().serve() as service:
        run = service.post(rule_lab.tokens()["clean"], wait=0)["run"]
        pid = wait_until(lambda: rule_lab.read(run).pid, "a heartbeat with the worker's pid")
    wait_until(lambda: read_process(pid) is None, "the worker to follow its parent")
    rule_lab.expire_leases()
    done = rule_lab.reconcile()
    assert (done.settled, done.workspaces, rule_lab.read(run).failure) == (1, 1, "abandoned")


def test_an_object_without_a_row_goes_after_its_grace_if_it_is_ours(rule_lab):
    run = rule_lab.run_node("clean")
    ours = f"rules/c1/{run.output.id[:16]}{'0' * 16}.parquet"
    others = [f"rules/c1/{'f' * 32}.parquet", "rules/c1/notes.parquet"]
    for key in (ours, *others):
        (rule_lab.artifacts / key).write_bytes(b"")
    rule_lab.set(grace_seconds=600)
    assert rule_lab.reconcile().orphans == 0
    rule_lab.set(grace_seconds=0)
    assert rule_lab.reconcile().orphans == 1
    assert rule_lab.stored() == sorted([*others, *(it.key for it in run.artifacts)])


def test_a_disk_that_ignores_case_has_no_orphans_for_that(rule_lab):
    run = rule_lab.run_node("clean")
    folder = rule_lab.artifacts / "rules/c1"
    folder.rename(folder.with_name("C1"))
    if not folder.exists():  # As on a Mac, both spellings open the one that is listed.
        folder.symlink_to("C1")
    assert rule_lab.reconcile().orphans == 0
    assert (rule_lab.artifacts / run.output.key).exists()


def test_a_row_without_an_object_is_lost_unless_it_is_another_stores(rule_lab):
    run = rule_lab.run_node("clean")
    (rule_lab.folder / "other/rules").mkdir(parents=True)
    rule_lab.set(store={"folder": "other"})
    assert rule_lab.reconcile().lost == 0
    rule_lab.set(store={}, grace_seconds=600)
    (rule_lab.artifacts / run.output.key).unlink()
    done = rule_lab.reconcile()
    assert (done.lost, done.checked) == (1, 1)
    with pytest.raises(Refused, match="was lost"):
        rule_lab.run_node("totals", reference=run.output.reference)


async def test_what_expired_goes_in_batches_under_claims_that_expire(rule_lab):
    async def pass_of_one_at_a_time():
        async with open_storage(rule_lab.lab()) as storage:
            return await Reconciler(storage, batch=1).run()

    run = rule_lab.run_node("clean")
    rule_lab.ledger.execute("""
        UPDATE labdeck.artifacts SET expires_at = now(), claimed_until = now() + interval '1h';
        UPDATE labdeck.rule_runs SET sample_expires_at = now()
    """)
    first = await pass_of_one_at_a_time()
    assert (first.samples, first.removed, len(rule_lab.stored())) == (1, 0, 2)
    rule_lab.ledger.execute("UPDATE labdeck.artifacts SET claimed_until = now()")
    racing = await asyncio.gather(*(pass_of_one_at_a_time() for _ in range(3)))
    assert sum(done.removed for done in racing) == 2 and rule_lab.stored() == []
    after = rule_lab.read(run.id)
    assert (after.sample, after.evidence, after.output.state) == ((), run.evidence, "expired")


def test_a_passing_store_error_harms_no_ready_result(rule_lab, minio, monkeypatch):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    bucket = minio.new_bucket()
    with Relay(minio.port) as relay:
        rule_lab.set(store=bucket_settings(bucket) | {"endpoint": f"http://127.0.0.1:{relay.port}"})
        run = rule_lab.run_node("clean")
        relay.cut()
        done = rule_lab.reconcile()
        assert done.troubles and (done.lost, done.removed) == (0, 0)
        waiting = rule_lab.run_node("totals", reference=run.output.reference)
        assert (waiting.failure, waiting.final) == ("store", False)
        unstarted = rule_lab.run_node("clean", "c2")
        assert (unstarted.failure, unstarted.final, unstarted.pid) == ("store", False, None)
        relay.restore()
        assert rule_lab.reconcile().checked == 2 and rule_lab.read(run.id) == run
        assert rule_lab.run_node("totals", reference=run.output.reference).state == "succeeded"
