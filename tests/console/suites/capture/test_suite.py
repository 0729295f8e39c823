"""`labdeck run capture` with a short keepalive, on real MySQL."""

import json
import os

from console.suites.capture.saved import first, last, read_events
from tests.support.capture import KEEPALIVE, QUICK_JVM, compile_java, run_capture, saved
from tests.support.labs import run_labdeck
from tests.support.waiting import wait_until

TIMELINE = [
    "started",
    "snapshot signal",
    "first callback",
    "acknowledged",
    "stored",
    "closed",
    "local end",
    "server idle",
]


def leftovers(lab):
    servers = [(slot, role) for slot in "ab" for role in ("source", "state")]
    return [row for where in servers for row in lab.sql("SHOW DATABASES LIKE '%window%'", *where)]


def test_the_labs_seven_combinations(mysql_lab, tmp_path):
    done, bundle = run_capture(mysql_lab, tmp_path)
    assert (done.returncode, done.json["verdict"], done.json["findings"]) == (0, "pass", [])
    assert run_labdeck("verify", bundle.rename(tmp_path / "moved")).returncode == 0
    bundle = tmp_path / "moved"
    results = {it["case"]: it for it in saved(bundle, "summary.json")["cases"]}
    measures = {name: it["measures"] for name, it in results.items() if "measures" in it}

    assert {name: it["ready"] for name, it in measures.items()} == {
        "first-heartbeat-0": True,
        "first-heartbeat-1000": True,
        "resume-heartbeat-1000": True,
        "resume-heartbeat-0": True,
        "sdk-first-heartbeat-1000": True,
        "sdk-resume-heartbeat-0": False,
        "sdk-resume-heartbeat-1000": True,
    }
    assert {it["source_written"] for it in measures.values()} == {False}
    assert measures["sdk-resume-heartbeat-0"]["quiet_callback_records"] == 0
    assert measures["resume-heartbeat-0"]["quiet_callback_records"] > 0  # The replayed DDL.
    assert [(name, it["witness_fields"]) for name, it in measures.items() if it["end_to_end"]] == [
        ("first-heartbeat-1000", 24)
    ]
    assert {it["keepalive_seconds"] for it in results.values()} == {KEEPALIVE}
    assert results["cold-init"]["slot"] != results["sdk-init"]["slot"]

    for name in measures:
        events = read_events(bundle / name / "events.jsonl")
        assert first(events, "BEFORE_START")["pid"] == results[name]["pid"]
        assert first(events, "EFFECTIVE_CONFIG")["keepaliveMillis"] == str(KEEPALIVE * 1000)
        gate = last(events, "PRODUCTION_ADMISSION").get("phase")
        assert gate == (None if name.startswith("sdk") else "OPEN")

    lines = {it["name"]: it for it in saved(bundle, "manifest.json")["outcome"]["cases"]}
    milestones = lines["first-heartbeat-1000"]["milestones"]
    assert sorted(it["name"] for it in milestones) == sorted(TIMELINE)
    idle_ns = milestones[-1]["at_ns"]
    assert idle_ns < lines["resume-heartbeat-1000"]["milestones"][0]["at_ns"]
    assert leftovers(mysql_lab) == []


def key_paths(value, path=()):
    if isinstance(value, list):
        return {found for item in value for found in key_paths(item, path)}
    items = value.items() if isinstance(value, dict) else ()
    return {path} | {found for key, item in items for found in key_paths(item, (*path, key))}


def content(path):
    if path.suffix == ".jsonl":
        return [{event["kind"]: event} for event in read_events(path)]
    return json.loads(path.read_text()) if path.suffix == ".json" else path.read_text()


def test_the_bundle_has_every_file_and_key_of_the_batch_runners(mysql_lab, tmp_path, shared):
    done, bundle = run_capture(mysql_lab, tmp_path, "--cases", "cold")
    assert done.returncode == 0, done
    theirs = shared / "cases/batch-tools/capture-cold"
    files = [path.relative_to(theirs) for path in theirs.rglob("*") if path.is_file()]
    assert len(files) == 14
    for name in files:
        assert key_paths(content(theirs / name)) <= key_paths(content(bundle / name)), name


def test_it_refuses_a_mariadb_slot_before_it_starts(mariadb_lab, tmp_path):
    done, bundle = run_capture(mariadb_lab, tmp_path)
    assert done.returncode == 4
    assert "needs MySQL" in done.stderr
    assert not bundle.exists()


def test_a_live_case_counts_down_and_a_stop_leaves_an_incomplete_bundle(mysql_lab):
    options = ("--cases", "first-heartbeat-0", "--detach", "--json")
    run = mysql_lab.cli("run", "capture", *options, env=QUICK_JVM).json

    def predicted():
        [live] = mysql_lab.cli("status", "--json").json["runs"]
        line = live["cases"][-1]
        return "predicted" in line.get("countdown", {}).get("label", "") and line

    try:
        line = wait_until(predicted, "the countdown to the release", seconds=600, every=2)
    finally:
        stopped = mysql_lab.cli("stop", run["run"], "--json")
    reached = {it["name"]: it["at_ns"] for it in line["milestones"]}
    assert sorted(reached) == sorted(TIMELINE[:-1])
    # Two heartbeats of 48 s, less the 10 s and more that the dump was connected.
    assert 48 < (line["countdown"]["until_ns"] - reached["local end"]) / 1e9 < 87
    assert stopped.json["verdict"] == "evidence_incomplete"
    assert any("first-heartbeat-0: release_unknown" in it for it in stopped.json["findings"])
    assert leftovers(mysql_lab) == []


FOREIGN_WORKER = """
public class Theirs {
    public static void main(String[] arguments) {
        System.out.println(String.join(" ", arguments));
        System.getenv().forEach((name, value) -> System.out.println(name + "=" + value));
    }
}
"""


def test_a_labs_own_worker_gets_the_same_arguments_and_environment(mysql_lab, tmp_path):
    source = tmp_path / "repo/src/main/java/Theirs.java"
    source.parent.mkdir(parents=True)
    source.write_text(FOREIGN_WORKER)
    (tmp_path / "repo/pom.xml").write_text("<project/>")
    compile_java(source, tmp_path / "classes")
    candidate = tmp_path / "candidate"
    freeze = ("--repo", tmp_path / "repo", "--classpath", tmp_path / "classes")
    assert mysql_lab.cli("freeze", *freeze, "--output", candidate).returncode == 0

    unnamed = mysql_lab.cli("run", "capture", "--candidate", candidate)
    assert unnamed.returncode == 2
    assert "name its worker with --main-class" in unnamed.stderr

    options = ("--candidate", candidate, "--main-class", "Theirs", "--cases", "cold")
    done, bundle = run_capture(mysql_lab, tmp_path, *options)
    result, slot = saved(bundle, "cold-init", "result.json"), mysql_lab.pool.slot("a")
    log = (bundle / "cold-init/worker.log").read_text()
    assert f"init {result['schema']} {result['capture']} 0 {os.sep}" in log
    assert {
        "CDC_LAB_EXCLUSIVE_LEASE=exclusive-a0-b0-test-slot",
        f"CAPTURE_EXPECT_SOURCE_UUID={slot.source.uuid}",
        f"CAPTURE_EXPECT_STATE_UUID={slot.state.uuid}",
        "CAPTURE_PROBE_WITNESS=0",
        "CAPTURE_PROBE_QUIET_SECONDS=10",
        "CDC_WINDOW_MYSQL_PASSWORD=[REDACTED]",
    } <= set(log.splitlines())
    assert done.json["verdict"] == "evidence_incomplete"
    assert "first-heartbeat-0: not run, because cold-init did not pass" in done.json["findings"]
