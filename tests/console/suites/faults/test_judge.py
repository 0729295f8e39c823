"""The judge, on files alone."""

import pytest
from msgspec.structs import replace

from console.base.files import json_bytes
from console.suites.faults.judge import judge
from console.suites.faults.points import every_point, usual_points
from console.suites.faults.records import Aim, Checked, Injection, Shape, Start, SweepFile, Trial

PLAIN = Trial(
    *(1, Aim("no-fault"), False, 9, 0),
    started_ns=1,
    finished_ns=2,
    starts=[Start("work", "work.log", 1, 2, 0)],
    check=Checked(exit_code=0),
)
CUT = replace(PLAIN, aim=Aim("cut"), faults_planned=1, injections=[Injection("kill", 1, "seen")])


def ending(code, **more):
    return {"starts": [Start("work", "work.log", 1, 2, code, **more)]}


def bundle_of(folder, *trials, listed=(PLAIN.aim, CUT.aim)):
    (folder / "sweep.json").write_bytes(json_bytes(SweepFile(1, listed, "again")))
    for aim, trial in zip(listed, trials, strict=False):
        (folder / aim.name).mkdir()
        (folder / aim.name / "work.log").touch()
        (folder / aim.name / "trial.json").write_bytes(json_bytes(trial))
    return folder


@pytest.mark.parametrize(
    ("changes", "verdict", "finding"),
    [
        ({}, "pass", ""),
        ({"check": Checked(exit_code=1)}, "fail", "diverged"),
        ({"check": Checked(mismatch="no table")}, "fail", "diverged: no table"),
        (ending(1), "fail", "stuck: work exited with 1"),
        (ending(None, timed_out=True), "fail", "stuck: work timed out"),
        (ending(9), "fail", "paused"),
        (ending(9) | {"check": Checked(exit_code=1)}, "fail", "diverged: it paused, and"),
        ({"service": True}, "fail", "stuck"),
        (ending(None) | {"service": True, "at_rest": True}, "pass", ""),
        ({"injections": []}, "evidence_incomplete", "not_injected"),
        ({"faults_planned": 2}, "evidence_incomplete", "not_injected"),
        ({"faults_planned": 0}, "evidence_incomplete", "its trial.json plans no fault"),
        ({"check": None}, "evidence_incomplete", "it did not reach its end"),
        ({"finished_ns": None}, "evidence_incomplete", "it did not reach its end"),
        ({"gaps": ["the relay refused x"]}, "evidence_incomplete", "the relay refused x"),
        ({"starts": [Start("work", "gone.log", 1, 2, 0)]}, "evidence_incomplete", "gone.log is"),
        ({"aim": Aim("cut", "stuck")}, "evidence_incomplete", "its trial.json is of another"),
    ],
)
def test_a_trial_passes_only_on_a_fault_that_landed_and_a_check_that_held(
    tmp_path, changes, verdict, finding
):
    judged = judge(bundle_of(tmp_path, PLAIN, replace(CUT, **changes)))
    assert judged.verdict == verdict
    assert "".join(judged.cases[1].findings).startswith(finding)


def test_a_listed_trial_with_no_folder_was_not_run(tmp_path):
    assert judge(bundle_of(tmp_path, PLAIN)).findings == ("cut: it was not run",)


def test_the_trials_that_a_stopped_sweep_left_are_one_finding(tmp_path):
    left = (Aim(f"state-abcdef-{nth}-kill-after", fault="kill-after") for nth in (1, 2))
    judged = judge(bundle_of(tmp_path, PLAIN, listed=(PLAIN.aim, *left)))
    assert judged.verdict == "evidence_incomplete"
    assert judged.findings == ("2 trials of the sweep never ran",)


def test_a_sweep_that_tried_no_fault_does_not_pass(tmp_path):
    assert judge(bundle_of(tmp_path, PLAIN, listed=(PLAIN.aim,))).gaps == ("no fault was tried",)


@pytest.mark.parametrize(("commits", "taken"), [(1, [1]), (2, [1, 2]), (10_000, [1, 2, 10_000])])
def test_a_shape_costs_three_points_at_most_unless_all_are_asked_for(commits, taken):
    shape = Shape("state", "abcdef", "INSERT t", commits)
    assert [it.nth for it in usual_points(shape)] == taken
    assert len({it.name for it in every_point(shape)}) == commits
