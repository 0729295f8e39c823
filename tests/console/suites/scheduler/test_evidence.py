"""The bundle of a real run, whole and with one thing changed."""

import json
import shutil
from pathlib import Path

import pytest

from console.base.errors import BadInput
from console.suites.scheduler.evidence import judge_bundle
from console.suites.scheduler.judges import JUDGES
from tests.support.labs import run_labdeck

REAL_RUN = Path(__file__).with_name("real-run")


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(REAL_RUN, tmp_path / "bundle")


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def test_verify_passes_the_real_run():
    done = run_labdeck("verify", REAL_RUN, "--json")
    assert (done.returncode, done.json["verdict"], done.json["findings"]) == (0, "pass", [])
    assert [case.name for case in judge_bundle(REAL_RUN).cases] == list(JUDGES)


def test_the_evidence_says_where_time_was_moved_and_what_ran():
    evidence = json.loads((REAL_RUN / "evidence.json").read_text())
    adjusted = {name for name, it in evidence["scenarios"].items() if it["adjustments"]}
    assert adjusted == {"misfire", "crash", "two-admins"}
    frozen = json.loads((REAL_RUN / "candidate" / "candidate.json").read_text())["artifacts"]
    assert len(set(evidence["sha256"].values()) & set(frozen.values())) == 3


def test_the_rows_are_judged_and_not_the_recorded_verdict(bundle):
    path = bundle / "study/scenarios/timeout.json"
    edit(path, lambda it: it["moments"]["end"]["rows"][0].update(handle_code=200))
    judgement = judge_bundle(bundle)
    assert judgement.verdict == "fail"
    assert judgement.findings == (
        "timeout: rows is ['200/200 started interrupted']; "
        "expected ['200/502 started interrupted']",
    )


def test_a_scenario_without_its_file_is_a_gap(bundle):
    (bundle / "study/scenarios/dag.json").unlink()
    judgement = judge_bundle(bundle)
    assert judgement.verdict == "evidence_incomplete"
    assert judgement.findings == ("dag: it left no observations",)


@pytest.mark.parametrize(
    ("cleanup", "verdict", "finding"),
    [
        ({"databaseLeft": True, "database": "d"}, "fail", "the database d was left behind"),
        ({"processesLeft": [42]}, "fail", "process 42 was left behind"),
        ({"databaseLeft": None}, "evidence_incomplete", "the cleanup was not confirmed"),
        ({"processesLeft": None}, "evidence_incomplete", "the cleanup was not confirmed"),
    ],
)
def test_only_a_confirmed_cleanup_passes(bundle, cleanup, verdict, finding):
    edit(bundle / "evidence.json", lambda it: it["cleanup"].update(cleanup))
    judgement = judge_bundle(bundle)
    assert (judgement.verdict, judgement.findings) == (verdict, (finding,))


def test_an_error_after_the_last_scenario_is_a_gap(bundle):
    edit(bundle / "evidence.json", lambda it: it.update(error="the candidate changed"))
    judgement = judge_bundle(bundle)
    assert judgement.verdict == "evidence_incomplete"
    assert judgement.findings == ("the candidate changed",)


def test_a_scenario_name_is_never_followed_as_a_path(bundle):
    edit(
        bundle / "evidence.json",
        lambda it: it["scenarios"].update({"../x": it["scenarios"]["dag"]}),
    )
    with pytest.raises(BadInput, match=r"no scenario '\.\./x'"):
        judge_bundle(bundle)
