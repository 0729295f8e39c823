import json
from pathlib import Path

import pytest

from console.base.errors import BadInput
from console.rules.engine.examples import examples_path, run_examples
from tests.support.rule_plans import col, compiled, lookup, plan_of, rule

PLAN = compiled(
    plan_of(
        {
            "id": "int64",
            "amount": "decimal(9,2)",
            "at": {"type": "timestamptz", "zone": "Asia/Tokyo"},
        },
        lookup("names", ["id"], {"id": "int64", "name": "text"}),
        rule({"gt": [col("id"), 0]}, "fail"),
    )
)
DATA = {
    "main": [{"id": 1, "amount": 2.5, "at": "2024-01-01 09:00"}, {"id": 2}, {"id": 3, "at": "x"}],
    "names": [{"id": 1, "name": 'a "b",\nc'}, {"id": 2, "name": ""}],
}
OUTPUT = [
    {"id": 1, "amount": "2.50", "at": "2024-01-01T00:00Z", "name": 'a "b",\nc'},
    {"id": 2, "name": ""},
]


def case(data=DATA, **expect):
    return {"name": "it", "data": data, "expect": expect}


@pytest.fixture
def run(tmp_path):
    def run(*cases):
        (tmp_path / "x.json").write_text(json.dumps({"version": 1, "cases": cases}))
        return run_examples(PLAN, tmp_path / "x.json")

    return run


def test_examples_are_beside_their_plan():
    assert examples_path(Path("rules/a.b.json")) == Path("rules/a.b.examples.json")


async def test_right_examples_pass(run):
    failing = case(DATA | {"main": [{"id": 0}]}, fails=True)
    result = await run(case(output=OUTPUT, counts={"input": 3, "quarantined": 1}), failing)
    assert (result.cases, result.failures) == (2, ())


async def test_examples_need_not_meet_what_a_whole_run_must(tmp_path):
    plan = plan_of({"n": "int64"}, require={"min_output_rows": 9}, encoding="utf-16")
    cases = [case({"main": [{"n": "x"}, {"n": "y"}, {}]}, output=[{}], counts={"quarantined": 2})]
    (tmp_path / "x.json").write_text(json.dumps({"version": 1, "cases": cases}))
    assert (await run_examples(compiled(plan), tmp_path / "x.json")).failures == ()


async def test_wrong_examples_say_what_differs(run):
    wrong = [OUTPUT[0] | {"amount": 2.501}, {"id": 2, "name": None}]
    result = await run(case(output=wrong, counts={"output": 3}), case(output=[]), case(fails=True))
    assert [failure.removeprefix("example 'it': ") for failure in result.failures] == [
        "output is 2, not 3",
        "the expected 'amount' of row 1 is not decimal(9,2)",
        "'name' of row 2 is \"\", not null",
        "the output has 2 rows, not 0",
        "the run should fail, and it passed",
    ]


@pytest.mark.parametrize(
    ("cases", "cause"),
    [
        ([], "1 to 100 cases"),
        ([case()], 'either "output"'),
        ([case({"main": []}, output=[])], "exactly the plan's datasets: main, names"),
        ([case(output=[{"ID": 1}])], "output has no column 'ID'"),
        ([case(output=[], counts={"kept": 1})], "kept"),
    ],
)
async def test_an_example_that_proves_nothing_is_refused(run, cases, cause):
    with pytest.raises(BadInput, match=cause):
        await run(*cases)
