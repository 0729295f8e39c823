import json
import shutil
from pathlib import Path

import pytest

from console.lab.candidates.automatic import automatic_folder
from console.lab.leases import queue
from console.runs.housekeeping.pruning import plan_pruning, prune
from console.runs.summary import LENT_NAME, RECORD_NAME, run_folder, run_ids
from tests.support.operating import small_candidate
from tests.support.waiting import finish


@pytest.fixture
def lab(mariadb_lab):
    yield mariadb_lab
    for run in run_ids(mariadb_lab.pool, only_open=True):
        mariadb_lab.cli("stop", run)


def run_edit(lab, script, *options, owner="tester"):
    """Each script makes an automatic candidate of its own."""
    (project := lab.folder / "project").mkdir(exist_ok=True)
    (project / "job.sh").write_text(script)
    arguments = ["run", "command", "--json", "--owner", owner, *options, "--", "sh", "job.sh"]
    ran = lab.cli(*arguments, cwd=project).json
    plan = json.loads((run_folder(lab.pool, ran["run"]) / RECORD_NAME).read_text())["plan"]
    return ran["run"], Path(ran["bundle"]), Path(plan["candidate"]).parent


def files_under(*folders):
    return {path for folder in folders for path in folder.rglob("*")}


def test_prune_takes_what_it_says_and_never_what_is_in_use_or_anothers(lab):
    output = lab.lab().output_root
    old, old_bundle, old_candidate = run_edit(lab, "echo old")
    _, bobs_bundle, bobs_candidate = run_edit(lab, "echo bob", owner="bob")
    _, placed, _ = run_edit(lab, "echo old", "--output", lab.folder / "placed")
    _, annotated, _ = run_edit(lab, "echo bob")
    (annotated / "notes.md").write_text("mine")
    going, _, going_candidate = run_edit(lab, "sleep 600", "--detach")
    by_hand = shutil.copytree(small_candidate(lab), automatic_folder(lab.lab()) / "by-hand")
    (batch := output / "attempt-1").mkdir()
    (batch / "plan.json").write_text('{"assignments": {}}')
    (checkpoint := lab.pool.state_folder / "checkpoints" / "a").mkdir(parents=True, exist_ok=True)
    bundles = files_under(old_bundle, bobs_bundle, placed, annotated, batch, by_hand)
    private = files_under(run_folder(lab.pool, old))

    assert lab.cli("prune", "--older-than", "1d", "--json").json["items"] == []
    assert lab.cli("prune", "--bundles").returncode == 2
    assert lab.cli("prune", "--readonly").returncode == 4
    said = lab.cli("prune", "--dry-run").stdout
    assert f"{run_folder(lab.pool, old)}\n" in said
    assert "Would remove the private files of 4 runs: " in said
    assert files_under(run_folder(lab.pool, old)) == private

    assert "Removed the private files of 4 runs: " in lab.cli("prune").stdout
    assert files_under(run_folder(lab.pool, old)) == {run_folder(lab.pool, old) / RECORD_NAME}
    assert files_under(old_bundle, bobs_bundle, placed, annotated, batch, by_hand) == bundles
    assert ": old\n" in lab.cli("logs", old).stdout
    assert lab.cli("verify", old).returncode == 0

    done = lab.cli("prune", "--older-than", "0s", "--bundles", "--json").json
    assert [(it["kind"], it["path"]) for it in done["items"]] == [("bundle", str(old_bundle))]
    assert sorted(it.rpartition(": ")[2] for it in done["kept"]) == [
        "it holds files that its run did not write",
        "it is bob's, which only --everyones takes",
        "it is outside the lab's output folder",
    ]
    assert (old_bundle.exists(), old in run_ids(lab.pool)) == (False, False)

    shutil.rmtree(annotated)
    done = finish(prune(lab.lab(), older_than=0, bundles=True, everyones=True))
    assert {it.kind for it in done.items} == {"bundle", "record", "candidate"}
    assert not (bobs_bundle.exists() or bobs_candidate.exists())
    assert all(it.exists() for it in (old_candidate, going_candidate, by_hand, batch, checkpoint))
    assert (run_folder(lab.pool, going) / "run.log").exists()


def test_a_candidate_stays_while_a_run_that_has_no_readable_record_may_need_it(lab):
    run, _, candidate = run_edit(lab, "true")

    def would_go(**choice):
        return candidate in [it.path for it in finish(plan_pruning(lab.lab(), **choice)).items]

    (run_folder(lab.pool, run) / RECORD_NAME).write_text("{")
    assert not would_go(older_than=0)
    shutil.rmtree(run_folder(lab.pool, run))
    assert would_go(older_than=0)
    assert not would_go(), "a run that has just frozen it has no record yet"
    with queue.waiting(lab.pool, "ann", None, "", 600):
        assert not would_go(older_than=0)


def test_a_slots_data_stays_where_a_run_could_not_put_it_back(lab):
    run, bundle, _ = run_edit(lab, "true")
    (saved := run_folder(lab.pool, run) / LENT_NAME / "a" / "before").mkdir(parents=True)

    for choice in ({}, {"older_than": 0, "bundles": True}):
        assert any(str(saved.parent) in it for it in finish(prune(lab.lab(), **choice)).kept)
    shutil.rmtree(bundle)
    finish(prune(lab.lab()))
    assert saved.exists()

    shutil.rmtree(saved.parent)
    finish(prune(lab.lab()))
    assert run not in run_ids(lab.pool)
