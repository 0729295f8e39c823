"""`rules check` and `rules try`, on the files that their manual page shows."""

import json
import re
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

from console.rules.engine.examples import examples_path, run_examples
from console.rules.plans.compiled import load_plan
from tests.support.labs import run_labdeck

MANUAL = Path(__file__).parents[4] / "docs" / "rule-plans.md"
DATA = ("--data", "orders=orders.csv", "regions=regions.csv")


@pytest.fixture
def rules(tmp_path):
    for name, content in re.findall(r"`([\w.-]+)`:\n\n```\w+\n(.*?)```", MANUAL.read_text(), re.S):
        (tmp_path / name).write_text(content)
    return lambda *arguments: run_labdeck("rules", *arguments, cwd=tmp_path)


def test_try_writes_both_files_and_prints_the_counts(rules, tmp_path):
    done = rules("try", "clean-orders.json", *DATA, "--output", "out", "--json")
    assert (done.returncode, done.json["verdict"]) == (0, "pass")
    fates = {"output": 2, "filtered": 0, "rejected": 0, "quarantined": 2, "deduplicated": 1}
    assert done.json["counts"] == {"input": 5, **fates}
    assert pl.read_parquet(tmp_path / "out/output.parquet")["amount"].sum() == Decimal("17.75")
    assert pl.read_parquet(tmp_path / "out/quarantine.parquet")["_row"].to_list() == [2, 4]
    assert "example.com" not in done.stdout + done.stderr


def test_a_draft_of_a_file_needs_no_config_and_reads_it_whole(rules):
    assert rules("draft", "orders.csv", "--json").json["columns"]["amount"] == "decimal(18,3)"
    tried = rules("try", "orders.json", *DATA[:2], "--output", "out", "--json")
    assert tried.json["counts"]["output"] == 5
    assert rules("draft", "gone.csv").returncode == 2


def test_a_failed_run_exits_1_and_writes_nothing(rules, tmp_path):
    (tmp_path / "regions.csv").write_text("region,country\n1,FR\n1,DE\n")
    done = rules("try", "clean-orders.json", *DATA, "--output", "out")
    assert done.returncode == 1 and "lookup regions" in done.stdout
    assert list((tmp_path / "out").iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (DATA[:2], 2, "also needs --data regions=FILE"),
        (("--data", "orders.csv"), 2, "NAME=FILE"),
        ((*DATA, "other=x.csv"), 2, "no dataset 'other'"),
        ((*DATA[:2], "--data", "regions=orders.csv"), 2, "no column 'country'"),
        ((*DATA, "--memory-mib", "1"), 2, "memory_mib"),
        ((*DATA, "--readonly"), 4, "read-only"),
    ],
)
def test_what_try_refuses(rules, arguments, code, cause):
    done = rules("try", "clean-orders.json", "--output", "out", *arguments)
    assert done.returncode == code and cause in done.stderr


def test_check_shows_the_output_or_points_at_the_step(rules, tmp_path):
    assert rules("check", "clean-orders.json", "--json").json["output"]["country"] == "text"
    plan = tmp_path / "clean-orders.json"
    plan.write_text(plan.read_text().replace('{"column": "qty"}', '{"column": "qtty"}'))
    done = rules("check", plan)
    assert done.returncode == 2
    assert "step 3 (assert qty-positive): there is no column 'qtty'" in done.stderr


def test_the_json_schema_is_closed(rules):
    definitions = json.loads(rules("check", "--schema").stdout)["$defs"]
    assert {"Plan", "Assert", "Condition"} <= definitions.keys()
    assert all(it["additionalProperties"] is False for it in definitions.values())


async def test_the_manuals_examples_hold(rules, tmp_path):
    plan = tmp_path / "clean-orders.json"
    result = await run_examples(load_plan(plan), examples_path(plan))
    assert (result.cases, result.failures) == (1, ())
