import json

import pytest

from console.base.errors import BadInput, Refused
from tests.support.rule_labs import RuleLab

PLANS = ("rules/clean-orders.json", "rules/order-totals.json")
STATES = "SELECT name, state, version FROM labdeck.plans ORDER BY id"


@pytest.fixture
def unpublished(postgres, tmp_path):
    return RuleLab(tmp_path, postgres.new_database())


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_publishing_runs_the_examples_and_numbers_only_real_changes(unpublished):
    lab = unpublished
    with pytest.raises(Refused, match="node clean: the plan 'clean-orders' is not published"):
        lab.run_node("clean")
    first = lab.cli("rules", "publish", *PLANS, "--json").json["plans"]
    assert [(it["version"], it["new"], it["examples"]) for it in first] == [(1, True, 1)] * 2

    clean, totals = (lab.folder / plan for plan in PLANS)
    totals.write_text(json.dumps(json.loads(totals.read_text())))
    edit(clean, "qty-positive", "qty-above-zero")
    by_wildcard = sorted(lab.rules.glob("*.json"))
    second = lab.cli("rules", "publish", *by_wildcard, "--json").json["plans"]
    assert [(it["version"], it["new"]) for it in second] == [(2, True), (1, False)]
    assert second[1]["digest"] == first[1]["digest"] != second[0]["digest"]
    assert lab.run_node("clean").plan_version == 2


def test_one_failing_example_publishes_nothing(unpublished):
    edit(unpublished.rules / "order-totals.examples.json", "0.30", "0.31")
    done = unpublished.cli("rules", "publish", *PLANS)
    assert done.returncode == 1 and "two countries" in done.stderr
    assert unpublished.ledger.rows(STATES) == [
        ("clean-orders", "tested", None),
        ("order-totals", "compiled", None),
    ]


def test_a_plan_without_examples_is_refused(unpublished):
    (unpublished.rules / "clean-orders.examples.json").unlink()
    done = unpublished.cli("rules", "publish", PLANS[0])
    assert done.returncode == 2 and "needs at least one example" in done.stderr
    assert unpublished.ledger.rows(STATES) == [("clean-orders", "compiled", None)]


def test_a_run_takes_the_published_plan_and_not_the_file(rule_lab):
    (rule_lab.rules / "clean-orders.json").write_text("not a plan")
    assert rule_lab.run_node("clean").state == "succeeded"


def test_the_digest_covers_bindings_but_not_the_labs_place(rule_lab):
    before = rule_lab.tokens()
    rule_lab.folder = rule_lab.folder.rename(rule_lab.folder.with_name("moved"))
    rule_lab.config = rule_lab.folder / rule_lab.config.name
    assert rule_lab.tokens().keys() == before.keys()
    rule_lab.bind("regions", path="elsewhere.csv")
    with pytest.raises(Refused, match="published with other datasets"):
        rule_lab.tokens()


def test_the_digest_covers_the_mask_key(rule_lab):
    edit(rule_lab.rules / "clean-orders.json", '"keep_last", "keep": 4', '"hash"')
    assert rule_lab.trust().run_node("clean").state == "succeeded"
    rule_lab.set(mask_secret="another key, long enough")
    with pytest.raises(Refused, match="another mask key"):
        rule_lab.run_node("clean", "c2")


def test_a_node_must_be_offered_the_columns_that_it_reads(rule_lab):
    edit(rule_lab.rules / "order-totals.json", "amount", "price")
    with pytest.raises(BadInput, match=r"node totals: .*price"):
        rule_lab.trust().tokens()


def test_environments_share_a_ledger_and_no_plans(rule_lab):
    rule_lab.set(environment="production")
    with pytest.raises(Refused, match="not published"):
        rule_lab.tokens()
