import json
from pathlib import Path

import pytest

import console
from console.base.errors import BadInput
from console.suites.faults.plan import POINT_FAULTS, read_plan

STEP = {"argv": ["true"]}
PLAN = {"version": 1, "work": STEP, "check": STEP, "sweep": {}}


def with_case(**keys):
    return {"cases": [{"case_id": "c", "when": {"log": "x"}, "do": ["kill"], **keys}]}


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"version": 2}, "cannot read that format version"),
        ({"sweeep": {}}, "unknown field `sweeep`; did you mean `sweep`?"),
        ({"sweep": {"faults": ["kill_after"]}}, "; did you mean `kill-after`?"),
        ({"work": STEP | {"timeout": 1}}, "unknown field `timeout` - at `$.work`"),
        ({"setup": STEP | {"service": True}}, "unknown field `service` - at `$.setup`"),
        ({"sweep": None}, "it tries no fault"),
        ({"sweep": {"faults": ["kill"]}}, "'kill' - at `$.sweep.faults[0]`"),
        ({"check": {"compare": []}}, "either `compare` or `argv` - at `$.check`"),
        (
            {"check": {"compare": [{"source": "a.b.t", "state": "t", "key": ["id"]}]}},
            "DATABASE.TABLE - at `$.check.compare[0]`",
        ),
        (with_case(case_id="../x"), "letters, digits"),
        (with_case(case_id="No-Fault"), "is taken"),
        (with_case(expect="paused"), "the plan has no `paused`"),
        (with_case(when={}), "give one of `log`, `statement` and `seconds` - at `$.cases[0].when`"),
        (with_case(do=["sql"]), 'write it as {"sql": '),
        (with_case(do=[{"fault": "kill", "seconds": 1}]), "`seconds` goes with cut and stall"),
    ],
)
def test_a_wrong_plan_is_refused_with_its_place_and_cause(tmp_path, keys, cause):
    (path := tmp_path / "plan.json").write_text(json.dumps(PLAN | keys))
    with pytest.raises(BadInput) as refusal:
        read_plan(path)
    assert str(refusal.value).startswith(f"{path}: ")
    assert cause in str(refusal.value)


def test_the_shipped_plans_sweep_all_four_faults():
    root = Path(console.__file__).parent
    for path in (
        *root.glob("demo/faults_example/*.json"),
        root / "suites/capture/worker/faults.json",
    ):
        assert read_plan(path).sweep.faults == POINT_FAULTS
