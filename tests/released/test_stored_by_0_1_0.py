"""Everything under 0.1.0/ was written by that release, in a lab at /srv/lab. Never edit it."""

import json
import shutil
from pathlib import Path

import pytest

from console.base.documents import read_state
from console.lab.candidates.candidate import check_candidate, load_candidate
from console.lab.leases.store import read_lease, read_note
from console.lab.slots.vacancy import last_check
from console.runs.records import RunRecord
from console.watch.recording.opening import open_tape
from tests.support.labs import LabUnderTest, run_labdeck
from tests.support.ports import free_ports

STORED = Path(__file__).with_name("0.1.0")
OUTPUT = STORED / "lab/output"
SCHEDULER = Path(__file__).parents[1] / "console/suites/scheduler/real-run"
VERDICTS = {
    OUTPUT / "command-pass": "pass",
    OUTPUT / "command-fail": "fail",
    OUTPUT / "capture": "pass",
    OUTPUT / "rules": "pass",
    SCHEDULER: "pass",
    OUTPUT / "published": "fail",
}


@pytest.fixture
def lab(tmp_path):
    """The stored lab, moved here and given ports on which nothing listens."""
    folder = shutil.copytree(STORED / "lab", tmp_path / "lab")
    pool = json.loads((folder / "pool.json").read_text().replace("/srv/lab", str(folder)))
    servers = [slot[role] for slot in pool["slots"] for role in ("source", "state")]
    for server, port in zip(servers, free_ports(len(servers)), strict=True):
        server["port"] = port
    (folder / "pool.json").write_text(json.dumps(pool))
    return LabUnderTest(folder)


@pytest.mark.parametrize("bundle", VERDICTS, ids=lambda it: it.name)
def test_a_bundle_keeps_its_verdict_and_is_reported(bundle, tmp_path):
    found = run_labdeck("verify", bundle, "--json").json
    assert (found["verdict"], found["intact"]) == (VERDICTS[bundle], True)
    assert run_labdeck("report", bundle, "--output", tmp_path / "page.html").returncode == 0


def test_two_bundles_are_compared_and_published(tmp_path):
    both = (OUTPUT / "command-pass", OUTPUT / "command-fail")
    changed = run_labdeck("diff", *both, "--json").json["verdicts"]
    assert changed == [{"name": "cannot-start", "before": None, "after": "fail"}]
    assert run_labdeck("archive", *both, "--output", tmp_path / "published").returncode == 0


@pytest.mark.parametrize("name", ["watch.rec", "command-pass", "capture", "rules"])
def test_a_recording_plays_to_its_end(name):
    tape = open_tape(OUTPUT / name)
    assert (tape.cut, {snapshot.host for snapshot in tape}) == (None, {"rig"})


def test_a_candidate_is_intact():
    candidate = load_candidate(OUTPUT / "candidate")
    check_candidate(candidate)
    assert [jar.name for jar in candidate.classpath] == ["classpath-0.jar"]


def test_the_config_and_every_lease_open(lab):
    assert lab.lab().config.watch.named_locks == ("bank.owner",)
    held = read_lease(lab.pool, "a")
    assert (held.belongs_to("ops"), held.note.reason) == (True, "retry study")
    notes = [read_note(lab.pool, it.stem) for it in lab.pool.state_folder.glob("lease-notes/*")]
    assert [bool(note.ended) for note in notes].count(True) == len(notes) - 1 == 7
    assert last_check(lab.pool, "a").idle_ns
    slots = lab.cli("status", "--json").json["slots"]
    assert [it["lease"] and it["lease"]["id"] for it in slots] == [held.id, None]


def test_every_event_and_run_opens(lab):
    lines = (lab.pool.state_folder / "history.jsonl").read_text().split("\n")
    assert lab.cli("history", "--json").json["events"][::-1] == list(map(json.loads, lines[1:]))
    runs = lab.cli("runs", "--json").json["runs"][::-1]
    assert [(it["suite"], it["verdict"]) for it in runs] == [
        ("command", "pass"),
        ("command", "fail"),
        ("rules", "pass"),
        ("capture", "pass"),
    ]
    for run in runs:
        assert "verdict:" in lab.cli("logs", run["id"]).stdout
        record = read_state(lab.pool.state_folder / "runs" / run["id"] / "record.json", RunRecord)
        assert all(case.published for case in record.cases)


def test_a_ledger_lists_its_runs_and_its_published_plans_still_run(lab, postgres):
    ledger = postgres.new_database()
    ledger.execute((STORED / "ledger.sql").read_text())
    shutil.copytree(STORED / "artifacts", lab.folder / "rules-state/artifacts")
    lab.configure(f'[rules.ledger]\nurl = "{ledger.url}"')
    runs = lab.cli("rules", "runs", "--json").json["runs"]
    assert [(it["node"], it["state"]) for it in runs] == [
        ("totals", "succeeded"),
        ("clean", "succeeded"),
    ]
    before = lab.cli("rules", "show", runs[0]["id"], "--json").json
    assert lab.cli("run", "rules", "nightly", "--json").json["verdict"] == "pass"
    again = lab.cli("rules", "runs", "--json").json["runs"][0]
    assert again["id"] != before["id"]
    assert again["report"]["counts"] == before["report"]["counts"]
