import asyncio
import os
import signal

import polars as pl
import pytest
from msgspec.structs import asdict

from console.base.errors import BadInput, Refused
from console.rules.ledger.database import LedgerTrouble
from console.rules.ledger.records import MAX_ATTEMPTS
from console.rules.nodes import attempt
from console.rules.nodes.attempt import Attempt
from console.rules.nodes.execution import ForeignInput
from console.rules.queries import cancel_rule_run
from console.rules.settings import RulesSettings
from console.rules.stores.base import StoreTrouble
from console.rules.stores.folder import FolderStore
from console.rules.tasks import digest_of
from probes.host.processes import read_process
from tests.support.ports import free_port
from tests.support.relay import Relay
from tests.support.rule_labs import COUNTS, ORDERS, TOTALS
from tests.support.waiting import eventually


def totals_in(path):
    return [(country, n, str(total)) for country, n, total in pl.read_parquet(path).rows()]


async def store_is_down(*_):
    raise StoreTrouble("down")


def test_a_node_hands_its_artifact_to_the_next(rule_lab):
    clean = rule_lab.run_node("clean")
    assert (clean.state, clean.final, clean.attempt) == ("succeeded", True, 1)
    assert asdict(clean.report.counts) == COUNTS
    assert 0 < clean.peak_rss < clean.memory_limit and clean.report.seconds
    assert clean.evidence_digest == digest_of(*clean.evidence)
    assert [(it.kind, it.state, it.rows) for it in clean.artifacts] == [
        ("output", "ready", 3),
        ("quarantine", "ready", 1),
    ]
    assert rule_lab.stored() == sorted(f"rules/c1/{it.id}.parquet" for it in clean.artifacts)
    assert clean.output.id not in clean.output.reference

    totals = rule_lab.run_node("totals", reference=clean.output.reference)
    assert totals_in(rule_lab.artifacts / totals.output.key) == TOTALS
    assert not list((rule_lab.folder / "rules-state/work").iterdir())
    everything = rule_lab.ledger.rows("SELECT r::text FROM labdeck.rule_runs r")
    assert clean.sample and "hidden.example" not in str(everything)


async def test_racing_callers_execute_once(rule_lab):
    workers = []
    calls = (rule_lab.execute("clean", on_worker=workers.append) for _ in range(5))
    answers = await asyncio.gather(*calls)
    assert len(workers) == sum(answer.executed for answer in answers) == 1
    assert len({answer.run.output.reference for answer in answers}) == 1


def test_a_reference_works_only_for_its_successor_while_it_lasts(rule_lab):
    clean = rule_lab.run_node("clean")
    output, quarantine = clean.artifacts
    for node, correlation, reference in [
        ("totals", "c2", output.reference),
        ("totals", "c1", quarantine.reference),
        ("totals", "c1", output.key),
        ("totals", "c1", output.id),
        ("clean", "c2", output.reference),
    ]:
        with pytest.raises(ForeignInput):
            rule_lab.run_node(node, correlation, reference)
    with pytest.raises(BadInput, match="needs the artifact of node clean"):
        rule_lab.run_node("totals")
    rule_lab.ledger.execute("UPDATE labdeck.artifacts SET expires_at = now()")
    with pytest.raises(Refused, match="has expired"):
        rule_lab.run_node("totals", reference=output.reference)
    assert [run.id for run in rule_lab.runs()] == [clean.id]


def test_an_altered_artifact_is_not_read(rule_lab):
    output = rule_lab.run_node("clean").output
    path = rule_lab.artifacts / output.key
    altered = path.read_bytes().replace(b"BR", b"XX")
    path.unlink()
    path.write_bytes(altered)
    totals = rule_lab.run_node("totals", reference=output.reference)
    assert (totals.state, totals.failure, totals.artifacts) == ("failed", "input", ())


def test_a_failure_of_the_rules_is_final_and_keeps_its_counts(rule_lab):
    plan = rule_lab.rules / "clean-orders.json"
    plan.write_text(plan.read_text().replace('"quarantine"', '"fail"'))
    failed = rule_lab.trust().run_node("clean")
    assert (failed.state, failed.failure, failed.final) == ("failed", "rules", True)
    assert {rule.name: rule.failed for rule in failed.report.rules}["qty-positive"] == 1
    assert rule_lab.run_node("clean") == failed
    assert rule_lab.stored() == [it.key for it in failed.results if it.kind == "quarantine"]


def test_a_correlation_id_belongs_to_one_version_of_a_flow(rule_lab):
    rule_lab.run_node("clean")
    plan = rule_lab.rules / "order-totals.json"
    plan.write_text(plan.read_text().replace('"total"', '"sum"'))
    with pytest.raises(Refused, match="used with another version"):
        rule_lab.trust().run_node("clean")


def test_a_retry_reuses_an_equal_result(rule_lab, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(FolderStore, "put", store_is_down)
        unsure = rule_lab.run_node("clean")
    assert (unsure.state, unsure.final) == ("commit_unknown", False)
    retried = rule_lab.run_node("clean")
    assert (retried.state, retried.attempt) == ("succeeded", 2)
    assert sorted(it.key for it in unsure.artifacts) == rule_lab.stored()


def test_a_retry_with_a_different_result_is_refused(rule_lab, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(FolderStore, "put", store_is_down)
        rule_lab.run_node("clean")
    (rule_lab.rules / "orders.csv").write_text(ORDERS.replace("19.90", "19.91"))
    refused = rule_lab.run_node("clean")
    assert (refused.state, refused.failure, refused.final) == ("failed", "conflict", True)
    assert {it.state for it in refused.artifacts} == {"failed"} and rule_lab.stored() == []


def test_a_source_out_of_reach_is_tried_a_bounded_number_of_times(rule_lab):
    rule_lab.bind("regions", url=f"postgresql://u@127.0.0.1:{free_port()}/d", table="t")
    first = rule_lab.trust().run_node("clean")
    assert (first.failure, first.final) == ("source", False)
    rule_lab.ledger.execute(f"UPDATE labdeck.rule_runs SET attempt = {MAX_ATTEMPTS - 1}")
    last = rule_lab.run_node("clean")
    assert (last.attempt, last.final) == (MAX_ATTEMPTS, True)


def test_a_store_that_stays_silent_keeps_no_run_alive(rule_lab, monkeypatch):
    monkeypatch.setattr(FolderStore, "check_health", lambda _: asyncio.Event().wait())
    monkeypatch.setattr(RulesSettings, "attempt_seconds", 1)
    run = rule_lab.run_node("clean")
    assert (run.state, run.failure, run.final) == ("failed", "store", False)


def test_a_bugs_text_goes_nowhere_since_it_could_quote_a_cell(rule_lab, monkeypatch):
    monkeypatch.setattr(FolderStore, "check_health", lambda _: int("ann@hidden.example"))
    run = rule_lab.run_node("clean")
    assert (run.failure, run.final) == ("crash", True) and "hidden" not in run.message
    assert "ValueError at test_execution.py:" in run.message


async def test_a_caller_is_not_answered_running_because_another_retried(rule_lab, monkeypatch):
    end, running = Attempt.end, "UPDATE labdeck.rule_runs SET state = 'running', attempt = 2"

    async def end_and_be_followed(self, *arguments):
        held = await end(self, *arguments)
        rule_lab.ledger.execute(f"{running}, lease_until = now() + interval '1s'")
        return held

    monkeypatch.setattr(FolderStore, "check_health", store_is_down)
    monkeypatch.setattr(Attempt, "end", end_and_be_followed)
    run = (await rule_lab.execute("clean")).run
    assert (run.state, run.attempt) == ("failed", 2)


def test_a_ca_file_starts_at_the_configs_folder_and_must_be_there(rule_lab):
    rule_lab.set(ledger={"url": f"{rule_lab.ledger.url}?ca=certs/ca.pem"})
    with pytest.raises(BadInput, match=f"the CA file {rule_lab.folder}/certs/ca.pem: No such"):
        rule_lab.run_node("clean")


async def frozen_worker(rule_lab, **caller):
    """A node whose worker stands still, so that it lasts until it is stopped."""
    started = asyncio.get_running_loop().create_future()

    def freeze(pid):
        if not started.done():
            os.kill(pid, signal.SIGSTOP)
            started.set_result(pid)

    call = asyncio.create_task(rule_lab.execute("clean", on_worker=freeze, **caller))
    return call, await started


async def test_a_cancel_from_elsewhere_ends_the_worker(rule_lab):
    call, pid = await frozen_worker(rule_lab)
    (running,) = rule_lab.runs()
    assert running.state == "running"
    await cancel_rule_run(rule_lab.lab(), run=running.id)
    run = (await call).run
    assert (run.state, run.final, run.artifacts) == ("cancelled", True, ())
    assert read_process(pid) is None


@pytest.mark.parametrize(
    ("hands_over", "ending"), [(False, ("cancelled", True)), (True, ("failed", False))]
)
async def test_an_interrupted_caller_ends_its_run(rule_lab, hands_over, ending):
    call, pid = await frozen_worker(rule_lab, hands_over=hands_over)
    call.cancel()
    await asyncio.wait([call])
    (run,) = rule_lab.runs()
    assert (run.state, run.final) == ending and read_process(pid) is None


async def test_a_runner_that_lost_its_lease_stops_and_changes_nothing(rule_lab):
    call, pid = await frozen_worker(rule_lab)
    rule_lab.expire_leases()  # These block the loop, so the first runner sends no heartbeat.
    taken_over = rule_lab.run_node("clean")
    assert (taken_over.state, taken_over.attempt) == ("succeeded", 2)
    late = await call
    assert (late.run, late.executed) == (taken_over, False) and read_process(pid) is None
    assert len(rule_lab.stored()) == 2


async def test_a_runner_whose_ledger_goes_silent_stops_with_its_lease(rule_lab, monkeypatch):
    monkeypatch.setattr("console.rules.ledger.database.PATIENCE_SECONDS", 3600)
    monkeypatch.setattr(attempt, "LAST_BEAT_SECONDS", 1)
    address = rule_lab.ledger.address
    with Relay(address.port) as relay:
        url = rule_lab.ledger.url.replace(f":{address.port}/", f":{relay.port}/")
        rule_lab.set(ledger={"url": url}, lease_seconds=3)
        call, pid = await frozen_worker(rule_lab)
        relay.stall()
        await eventually(lambda: read_process(pid) is None, "the worker to be stopped")
        relay.restore()
        assert (await call).run.attempt > 1


async def test_a_runner_cut_off_from_its_ledger_stops_its_worker(rule_lab):
    address = rule_lab.ledger.address
    with Relay(address.port) as relay:
        url = rule_lab.ledger.url.replace(f":{address.port}/", f":{relay.port}/")
        rule_lab.set(ledger={"url": url}, lease_seconds=1)
        call, pid = await frozen_worker(rule_lab)
        relay.cut()
        with pytest.raises(LedgerTrouble):
            await call
        assert read_process(pid) is None
        relay.restore()
        rule_lab.set(lease_seconds=600)
        assert rule_lab.run_node("clean").attempt == 2
