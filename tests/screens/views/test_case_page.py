"""From a run that failed to why, by keys."""

import asyncio
import sys
from pathlib import Path

from msgspec.structs import replace

from console.evidence.causes.records import JvmThreads, ThreadGroup, ThreadSession
from console.evidence.report.diff import diff_bundles
from console.runs.live_log import LiveLog
from console.runs.summary import case_log, find_run
from console.watch.origins.replay import ReplayOrigin
from console.watch.snapshot import Diagnosis, Gap, Jvm, Worker
from console.wiring import suite_class
from screens.views.threads import ThreadsView
from screens.views.view import Subject
from tests.support import bundles
from tests.support.jvms import line_of, patient_project
from tests.support.labs import LABDECK
from tests.support.operating import wait_for_log
from tests.support.screens import Script, busy_lab, console_on, lab_console, session, snapshot
from tests.support.terminal import Terminal

FAILS = r"""
import os, pathlib
print("before"); print("\x1b[31mred alert\x1b[0m"); print("after")
pathlib.Path(os.environ["LABDECK_EVIDENCE"], "TEST-shop.xml").write_text(
    '<testsuite><testcase classname="shop" name="race"><failure message="expected 0">'
    'the whole trace</failure></testcase></testsuite>')
"""


def test_a_failed_case_opens_its_cause_log_and_tests_and_replays(mariadb_lab, patient_classes):
    jobs = {"fine": {"argv": ["echo", "of another case"]}}
    jobs["racy"] = {"argv": [sys.executable, "-c", FAILS]}
    done = mariadb_lab.cli(*patient_project(mariadb_lab, patient_classes, **jobs))
    assert (done.returncode, done.stdout.count("shop.race failed")) == (1, 1)
    with Terminal([LABDECK], 120, 40, env=mariadb_lab.environment) as terminal:

        def press(*keys, until):
            terminal.send(*keys)
            terminal.wait_for(until, 120)

        press(until="1 of 2 failed")
        press("4", until="race failed (expected 0)")
        press("enter", until="Started")
        press("enter", until=lambda it: "Log racy-" in it and "red alert" in it)
        assert "of another case" not in terminal.text()
        assert "x1b" not in terminal.text()
        press("/alert\r", until="match 1 of 1")
        assert "before" in terminal.text()
        press("\x1b[Z", "enter", until="the whole trace")
        press("P", until="replay of")
        press("q", until="the whole trace")


async def test_a_key_shows_the_threads_of_a_running_case(mariadb_lab, patient_classes):
    arguments = patient_project(mariadb_lab, patient_classes, stuck={"words": ["deadlock"]})
    run = mariadb_lab.cli(*arguments, "--detach", "--json").json["run"]
    deadlock = f"DEADLOCKED at Patient.java:{line_of('// the deadlock')}"
    try:
        wait_for_log(mariadb_lab, run, "stuck: ready")
        async with lab_console(mariadb_lab) as console:
            await console.press("3")
            await console.sees("of 64 MiB", "Survives GC")
            await console.press("4", "enter", "enter")
            await console.sees("Case stuck", "ready", "Heap peak")
            await console.press("J")
            await console.sees("Threads at", deadlock)
            await console.press("escape")
            await asyncio.to_thread(mariadb_lab.cli, "stop", run)
            await console.sees("Stopped after", "before-kill/threads-")
    finally:
        mariadb_lab.cli("stop", run)
    player = ReplayOrigin(Path(find_run(mariadb_lab.pool, run).status.bundle))
    player.step(player.count)
    while not any(it.jvm for it in player.current.workers) and player.position:
        player.step(-1)
    async with console_on(player) as console:
        await console.press("3")
        await console.sees("of 64 MiB")
        await console.press("/", *"stuck", "enter", "J")
        await console.sees("Threads of stuck before it was killed", deadlock)


async def test_the_overview_tells_a_diagnosis_once_and_offers_its_jvms_threads():
    jvm = Jvm(60 << 20, 64 << 20, 0.5, 7, "G1", 9, 1, 0)
    origin = Script(lab := replace(busy_lab(), workers=(Worker(7, "jvm", 1, jvm=jvm),)))
    origin.readonly = False

    def filling(owner):
        found = Diagnosis("heap_full", f"It is filling, {owner}.", pid=7, owner=owner)
        return replace(lab, diagnoses=(found,))

    async with console_on(origin) as console:
        origin.push(filling("another"))
        await console.sees("It is filling, another.")
        assert "threads of pid" not in console.text()
        origin.push(filling(origin.owner))
        await console.sees("J shows the threads of pid 7")
        assert console.text().count("It is filling") == 1
        await console.press("3")
        await console.sees("Survives GC", f"✗ It is filling, {origin.owner}.")
        origin.push(lab)
        await console.sees(f"It is filling, {origin.owner}.")


def test_the_thread_of_the_selected_session_comes_first():
    groups = tuple(
        ThreadGroup((name,), "RUNNABLE", (), sessions=(ThreadSession(name, session(number)),))
        for number, name in enumerate(("one", "two"), 1)
    )
    view = ThreadsView(None, Subject(session=session(2)), "", [JvmThreads(7, groups)])
    text = view.panes[0].selected_text()
    assert text.index("two: waiting") < text.index("one: waiting")


async def test_a_jvm_with_no_counters_says_so_and_its_rss_has_no_limit_beside_it():
    worker = Worker(7, "jvm", 102 << 20, memory_limit=96 << 20, jvm_unknown="it keeps no counters")
    async with console_on(Script(snapshot(workers=(worker,)))) as console:
        await console.press("3")
        await console.sees("102 MiB", "Its heap is unknown: it keeps no counters")
        assert "96" not in console.text()


def test_a_running_cases_log_has_its_steps_and_no_other_case(tmp_path):
    live = LiveLog(tmp_path / "live.log")
    for number, (case, step) in enumerate((("a", ""), ("a", "work"), ("a-2", ""), ("a-2", "work"))):
        (raw := tmp_path / str(number)).write_text(f"from {number}\n")
        live.follow(case, raw, case, step)
    live.say("a: ended")
    assert case_log(tmp_path, "a").read_text() == "from 0\nwork: from 1\n"
    live.forget("a")
    assert not case_log(tmp_path, "a").exists()


async def test_a_slots_own_gap_shows_in_its_detail():
    gap = Gap("slot a", "its lease cannot be read")
    async with console_on(Script(replace(busy_lab(), unknown=(gap,)))) as console:
        await console.press("enter")
        await console.sees("Slot a", gap.reason)


def test_diff_compares_each_cases_heap(tmp_path):
    def bundle(name, used):
        jvm = Jvm(used << 20, 64 << 20, 0.5, 7, "G1", 9, 1, 0)
        seen = replace(bundles.snapshot(0), workers=(Worker(7, "jvm", 1, case="smoke", jvm=jvm),))
        return bundles.make_bundle(tmp_path / name, snapshots=[seen])

    (change,) = diff_bundles(bundle("old", 10), bundle("new", 50), suite_class).heaps
    assert (change.name, change.before, change.after) == ("smoke: peak heap", "10 MiB", "50 MiB")
