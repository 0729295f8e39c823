import pytest

from console.batch.bundles import batch_suite_of
from console.suites.command.judge import judge
from tests.support.bundles import as_batch_attempt, edit, make_bundle, read

GAP = "evidence_incomplete"
EXITED = {"cleanup": {"confirmed_exited": True}}


@pytest.fixture
def attempt(tmp_path):
    return as_batch_attempt(make_bundle(tmp_path / "attempt", {"one-job": 0}))


@pytest.mark.parametrize(
    ("changes", "verdict", "finding"),
    [
        ({}, "pass", ""),
        ({"exit_code": 7, **EXITED}, "fail", "code 7"),
        ({"exit_code": -9, **EXITED}, "fail", "signal 9"),
        ({"exit_code": 124, **EXITED}, "fail", "timed out"),
        ({"exit_code": 125, **EXITED}, "fail", "code 125"),
        ({"exit_code": 126, **EXITED}, "fail", "code 126"),
        ({"exit_code": 126, "cleanup": {"confirmed_exited": False}}, GAP, "not seen to exit"),
        ({"exit_code": 125, "error": "slot already leased: a"}, GAP, "never ran"),
        ({"exit_code": 125, "error": "[Errno 2] credentials.json"}, GAP, "never ran"),
        ({"exit_code": 125, "error": "[Errno 2] x", "argv": ["x"]}, "fail", "not be started"),
        ({"exit_code": 125, "error": "cannot start x", "argv": ["x"]}, "fail", "not be started"),
        ({"exit_code": 125, "error": "credential in argv"}, "fail", "not be started"),
        ({"exit_code": 125, "error": "candidate changed", **EXITED}, GAP, "void"),
        ({"exit_code": -15, "interrupted": True, **EXITED}, GAP, "run ended before"),
        ({"instance_admission": {"admitted": False}}, "fail", "identity was rejected"),
        ({"candidate_sha256": "another"}, "fail", "disagree about the candidate"),
    ],
)
def test_each_ending_of_a_job(attempt, changes, verdict, finding):
    edit(attempt / "one-job-a/result.json", **changes)
    edit(attempt / "index.json", results=[read(attempt / "one-job-a/result.json")])
    judged = judge(attempt)
    assert judged.verdict == verdict
    assert finding in " ".join(judged.findings)
    assert [(case.name, case.seconds) for case in judged.cases] == [("one-job", 2.0)]


@pytest.mark.parametrize("name", ["plan.json", "index.json", "one-job-a/result.json"])
def test_no_account_may_be_missing_from_a_pass(attempt, name):
    (attempt / name).unlink()
    assert batch_suite_of(attempt) == "command"
    judged = judge(attempt)
    assert (judged.verdict, [case.name for case in judged.cases]) == (GAP, ["one-job"])


def test_an_index_emptied_by_ctrl_c_keeps_the_failures(tmp_path):
    attempt = as_batch_attempt(make_bundle(tmp_path / "attempt", {"good": 0, "bad": 1}))
    edit(attempt / "index.json", results=[])
    assert [case.verdict for case in judge(attempt).cases] == [GAP, "fail"]


def test_a_workers_own_result_is_not_the_runners(attempt):
    edit(attempt / "index.json", results=[])
    (attempt / "one-job-a/result.json").write_text('{"exit_code": 0}')
    assert judge(attempt).verdict == GAP


@pytest.mark.parametrize("replacement", ['"exit_code": 0', '"exit_code"; 3'])
def test_a_result_that_contradicts_the_index_fails(tmp_path, replacement):
    attempt = as_batch_attempt(make_bundle(tmp_path / "attempt", {"bad": 3}))
    path = attempt / "bad-a/result.json"
    path.write_text(path.read_text().replace('"exit_code": 3', replacement))
    assert judge(attempt).verdict == "fail"


def test_a_planned_name_cannot_lead_outside(attempt, tmp_path):
    (attempt / "one-job-a").rename(tmp_path / "one-job-a")
    edit(attempt / "index.json", results=[])
    edit(attempt / "plan.json", assignments={"a": ["../one-job", str(tmp_path / "one-job")]})
    findings = [case.findings[0] for case in judge(attempt).cases]
    assert ["not a plain path" in finding for finding in findings] == [True, True]


def test_other_folders_are_not_recognised(tmp_path):
    (tmp_path / "plan.json").write_text('{"rules": []}')
    assert not batch_suite_of(tmp_path)
