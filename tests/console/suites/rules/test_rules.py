import io
import json
from pathlib import Path

import polars as pl
import psutil
import pytest

from console.rules.queries import stop_ledger
from console.suites.rules.evidence import judge_flow
from probes.host.processes import read_process
from tests.support.rule_labs import COUNTS, TOTALS, RuleLab, bucket_settings, fill_orders
from tests.support.waiting import finish, wait_until

pytestmark = pytest.mark.slow


def results_in(done):
    paths = sorted(Path(done.json["bundle"]).glob("*/result.json"))
    return [json.loads(path.read_text()) for path in paths]


def stall_the_lookup(lab, postgres):
    source = postgres.new_database()
    source.execute("CREATE VIEW regions AS SELECT 1 AS region, 'x' AS country FROM pg_sleep(120)")
    lab.bind("regions", url=source.url, table="regions")
    lab.trust()


def test_postgres_and_mysql_to_minio_executes_once(rule_lab, postgres, mariadb_lab, minio):
    bucket, orders = minio.new_bucket(), fill_orders(postgres.new_database())
    mariadb_lab.sql("CREATE TABLE regions SELECT 1 AS region, 'BR' AS country UNION SELECT 5, 'JP'")
    ((database,),) = mariadb_lab.sql("SELECT DATABASE()")
    mysql = mariadb_lab.pool.slot("a").address("source")
    rule_lab.set(store=bucket_settings(bucket))
    rule_lab.bind("orders", url=orders.url, table="orders", order_by=["seq"])
    url = f"mysql://{mysql.user}@{mysql.host}:{mysql.port}/{database}"
    rule_lab.bind("regions", url=url, password=mysql.password, table="regions")
    command = ("run", "rules", "nightly", "--correlation", "night-1", "--json")
    assert rule_lab.cli(*command).returncode == 4, "its bindings changed, so it is unpublished"
    published = rule_lab.cli("rules", "publish", "rules/clean-orders.json")
    assert published.returncode == 0, published.stderr

    first = rule_lab.cli(*command)
    assert (first.returncode, first.json["verdict"]) == (0, "pass"), first.json
    clean, totals = rule_lab.runs()
    assert results_in(first)[0]["run"]["report"]["counts"] == COUNTS
    assert totals.input == clean.output.reference
    rows = pl.read_parquet(io.BytesIO(minio.get(bucket, totals.output.key))).rows()
    assert [(country, count, str(total)) for country, count, total in rows] == TOTALS
    private = ("hidden.example", bucket.secret_key, mysql.password, orders.address.password)
    for path in filter(Path.is_file, Path(first.json["bundle"]).rglob("*")):
        assert not [text for text in private if text.encode() in path.read_bytes()], path

    orders.execute("DROP TABLE orders")
    again = rule_lab.cli(*command)
    assert again.json["verdict"] == "pass"
    assert [it["executed"] for it in results_in(first) + results_in(again)] == [1, 1, 0, 0]
    assert rule_lab.runs() == [clean, totals] and len(minio.keys(bucket)) == 3
    assert rule_lab.cli("verify", again.json["bundle"]).returncode == 0
    shown = rule_lab.cli("rules", "show", clean.id).stdout
    assert "qty-positive" in shown and clean.output.key in shown


def test_with_no_servers_named_the_lab_keeps_its_own_ledger(tmp_path):
    lab = RuleLab(tmp_path, None)
    try:
        assert lab.cli("rules", "runs").stdout == "No node has run yet.\n"
        assert not (tmp_path / "rules-state").exists()
        assert len(lab.cli("rules", "publish", "--json").json["plans"]) == 2
        assert lab.cli("rules", "ledger", "stop", "--json").json == {"stopped": True}
        assert "the ledger is stopped" in lab.cli("rules", "runs").stderr
        plan = lab.rules / "order-totals.json"
        plan.write_text(plan.read_text().replace('"total"', '"sum"'))

        done = lab.cli("run", "rules", "rules/nightly.flow.json", "--cases", "totals", "--json")
        assert done.json["verdict"] == "pass", done.json
        assert any("order-totals.json has changed" in it for it in done.json["findings"])
        assert len(lab.stored()) == 3
    finally:
        finish(stop_ledger(lab.lab()))

    bundle = Path(done.json["bundle"])
    clean, totals = sorted(bundle.glob("*/result.json"))
    for path, old, new, finding in [
        (clean, '"rejected": 1', '"rejected": 0', "does not have the digest"),
        (bundle / "flow.json", '"correlation": "', '"correlation": "x', "bound to another"),
    ]:
        original = path.read_text()
        path.write_text(original.replace(old, new))
        judgement = judge_flow(bundle)
        assert judgement.verdict == "fail" and finding in judgement.findings[0]
        path.write_text(original)
    totals.unlink()
    assert judge_flow(bundle).verdict == "evidence_incomplete"


def test_the_ledger_is_not_stopped_under_a_flow_or_a_node(tmp_path, postgres):
    lab = RuleLab(tmp_path, None)
    try:
        stall_the_lookup(lab, postgres)
        started = lab.cli("run", "rules", "nightly", "--detach", "--json")
        wait_until(lab.runs, "the node to begin")
        refused = lab.cli("rules", "ledger", "stop")
        assert refused.returncode == 4 and "a flow is using" in refused.stderr
        lab.cli("stop", started.json["run"])
        with lab.serve() as service:
            assert service.post(lab.tokens()["clean"], wait=0).status == 202
            assert "a node is using" in lab.cli("rules", "ledger", "stop").stderr
    finally:
        finish(stop_ledger(lab.lab(), even_in_use=True))


def test_a_worker_past_its_limit_fails_its_node_and_ends_the_flow(rule_lab):
    rule_lab.set(limits={"memory_mib": 64})
    done = rule_lab.cli("run", "rules", "nightly", "--json")
    assert (done.returncode, done.json["verdict"]) == (1, "fail")
    assert done.json["findings"][0].startswith("clean: out of memory")
    (run,) = rule_lab.runs()
    assert (run.failure, run.memory_limit, rule_lab.stored()) == ("memory", 64 << 20, [])


@pytest.mark.parametrize("supervisor_dies", [False, True])
def test_a_stopped_flow_leaves_a_bundle(rule_lab, postgres, supervisor_dies):
    def workers_once_busy():
        status = rule_lab.cli("status", "--json").json
        busy = any(work.get("rss") for work in status.get("rule_work", ()))
        return busy and {worker["kind"]: worker for worker in status["workers"]}

    stall_the_lookup(rule_lab, postgres)
    started = rule_lab.cli("run", "rules", "nightly", "--detach", "--json")
    workers = wait_until(workers_once_busy, "the worker to show")
    assert workers["rule"]["memory_limit"] == 1 << 30 and workers["rule"]["rss"] > 0
    if supervisor_dies:
        supervisor = psutil.Process(workers["rule"]["pid"]).parent()
        supervisor.kill()
        wait_until(lambda: read_process(supervisor.pid) is None, "the supervisor to die")
    rule_lab.cli("stop", started.json["run"])
    verified = rule_lab.cli("verify", started.json["bundle"], "--json")
    assert verified.json["verdict"] == "evidence_incomplete"
    (run,), (clean, totals) = rule_lab.runs(), results_in(started)
    assert (clean["run"]["id"], clean["executed"], totals["run"]) == (run.id, True, None)
    assert (run.state, run.final) == (("failed", False) if supervisor_dies else ("cancelled", True))
