"""From a draft to a file of results, and what a failed run leaves."""

import csv
import json
from decimal import Decimal

import polars as pl
import pytest

from console.base.errors import BadInput, Refused
from console.rules.queries import copy_results
from tests.support.rule_labs import ORDERS, fill_orders
from tests.support.rule_plans import col, plan_of, rule
from tests.support.waiting import finish

pytestmark = pytest.mark.slow

NAMES = ["=1+1", "@SUM(A1)", " +cmd", "-2+3", "\tx", "-5", "plain", ""]


def copied(lab, run, name, **options):
    finish(copy_results(lab.lab(), run=run, output=lab.folder / name, **options))
    assert (lab.folder / name).stat().st_mode & 0o777 == 0o600
    return lab.folder / name


def one_node(lab, plan, output="file"):
    lab.write("test.json", plan)
    lab.flow("one", {"id": "it", "plan": "test", "input": {"dataset": "main"}, "output": output})
    return lab.trust("test.json").run_node("it", flow="one")


def test_a_bound_table_goes_from_a_draft_to_its_results(rule_lab, postgres):
    def ran(*arguments):
        done = rule_lab.cli(*arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    (rule_lab.folder / "pool.json").unlink()  # A config with only [rules] is a lab.
    rule_lab.bind("sales", url=fill_orders(postgres.new_database()).url, table="orders")
    assert "decimal(18,2)" in ran("rules", "draft", "sales")
    assert "hidden" not in (rule_lab.rules / "sales.examples.json").read_text()
    assert "never overwrites" in rule_lab.cli("rules", "draft", "sales").stderr
    plan = rule_lab.rules / "sales.json"
    steps = [rule({"gt": [col("qty"), 0]})]
    plan.write_text(json.dumps(json.loads(plan.read_text()) | {"steps": steps}))
    assert "7 input, 6 output" in ran("rules", "try", plan, "--output", rule_lab.folder / "tried")
    ran("rules", "publish", plan)
    rule_lab.flow("one", {"id": "it", "plan": "sales", "input": {"dataset": "sales"}})
    ran("run", "rules", "one")
    assert json.loads(ran("status", "--json")).get("slots", []) == []
    assert ran("rules", "runs").splitlines()[1].split()[-3:] == ["6", "1", "succeeded"]
    assert "7 input, 6 output" in ran("rules", "show", "one/it")
    ran("rules", "results", "one/it", "--output", target := rule_lab.folder / "out.parquet")
    assert pl.read_parquet(target).equals(pl.read_parquet(rule_lab.folder / "tried/output.parquet"))
    denied = rule_lab.cli("rules", "results", "one/it", "--output", "x.csv", "--readonly")
    assert denied.returncode == 4


def test_text_that_a_spreadsheet_would_run_stays_text(rule_lab):
    source = rule_lab.folder / "in.parquet"
    pl.DataFrame({"=name": [*NAMES, None], "n": [-1] * 9}).write_parquet(source)
    rule_lab.bind("main", path=str(source))
    run = one_node(rule_lab, plan_of({"=name": "text", "n": "int64"}))
    with copied(rule_lab, run.id, "out.csv").open(encoding="utf-8-sig", newline="") as stream:
        names, numbers = zip(*csv.reader(stream), strict=True)
    assert names == ("'=name", *(f"'{it}" for it in NAMES[:5]), "-5", "plain", "", "")
    assert set(numbers[1:]) == {"-1"}
    assert pl.read_parquet(copied(rule_lab, run.id, "out.parquet"))["=name"][:8].to_list() == NAMES


@pytest.mark.parametrize("output", ["file", "table"])
def test_a_failed_run_keeps_its_rows_and_gives_no_output(rule_lab, postgres, output):
    source = fill_orders(postgres.new_database())
    rule_lab.set(staging={"url": source.url})
    rule_lab.bind("main", url=source.url, table="orders", order_by="seq")
    name = 'qty, "positive"'
    run = one_node(
        rule_lab, plan_of({"qty": "int64"}, rule({"gt": [col("qty"), 0]}, "fail", name)), output
    )
    backend = "sql" if output == "table" else "polars"
    assert (run.failure, run.final, run.output, run.report.backend) == (
        "rules",
        True,
        None,
        backend,
    )
    assert rule_lab.reconcile().removed == 0
    rows = pl.read_parquet(copied(rule_lab, run.id, "bad.parquet", quarantine=True)).rows()
    assert rows == [("0", 3, [name])]
    assert pl.read_csv(copied(rule_lab, run.id, "bad.csv", quarantine=True)).rows() == [
        (0, 3, name)
    ]
    with pytest.raises(Refused, match="--quarantine gives its offending rows"):
        copied(rule_lab, run.id, "out.csv")


def test_a_runner_that_dies_after_keeping_offending_rows_has_not_passed(rule_lab):
    (rule_lab.rules / "orders.csv").write_text(ORDERS.replace(".", "x").replace("\n1,", "\nx,"))
    fault = "kill-after:console.rules.stores.folder:FolderStore.put"
    with rule_lab.serve(fault) as service, pytest.raises(ConnectionError):
        service.post(rule_lab.tokens()["clean"])
    rule_lab.expire_leases()
    assert rule_lab.reconcile().settled == 1
    (run,) = rule_lab.runs()
    assert (run.state, run.failure, run.final) == ("failed", "rules", True)
    assert [(it.kind, it.state) for it in run.results] == [("quarantine", "ready")]


def test_a_staged_output_has_the_plans_types(rule_lab, postgres):
    source = fill_orders(postgres.new_database())
    rule_lab.set(staging={"url": source.url})
    rule_lab.bind("main", url=source.url, table="orders", order_by="seq")
    run = one_node(rule_lab, plan_of({"qty": "int8", "amount": "decimal(9,2)"}), "table")
    frame = pl.read_parquet(copied(rule_lab, run.id, "out.parquet"))
    assert (run.output.medium, frame.dtypes) == ("table", [pl.Int8, pl.Decimal(9, 2)])
    assert frame.rows()[:2] == [(2, Decimal("19.90")), (1, Decimal(1))]


def test_what_results_refuses(rule_lab):
    run = rule_lab.run_node("clean")
    for name, target, cause in [
        (run.id, "out.xlsx", "parquet or .csv"),
        (run.id, "rules/orders.csv", "never overwrites"),
        ("nightly/totals", "out.csv", "no rule run"),
    ]:
        with pytest.raises(BadInput, match=cause):
            copied(rule_lab, name, target)
    stored = rule_lab.artifacts / run.output.key
    stored.chmod(0o600)
    stored.write_bytes(stored.read_bytes()[::-1])
    with pytest.raises(Refused, match="no longer stored as it was written"):
        copied(rule_lab, run.id, "out.parquet")
    rule_lab.ledger.execute("UPDATE labdeck.artifacts SET expires_at = now()")
    with pytest.raises(Refused, match="has expired"):
        copied(rule_lab, run.id, "out.csv", quarantine=True)
    assert not [*rule_lab.folder.glob("out.*"), *rule_lab.folder.glob(".worker-*")]
