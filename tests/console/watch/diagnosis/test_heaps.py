"""heap-traces.json holds real readings of Patient, a second apart, with a heap of 64 MiB.

A row is seconds, KiB used, KiB in eden, young and major collections, and seconds in GC. A leak's
trace ends where its JVM ran out of memory.
"""

import json
import subprocess
from pathlib import Path

import pytest

from console import wiring
from console.watch.attribution.heaps import Heap
from console.watch.diagnosis.rules import Diagnostician
from console.watch.snapshot import RunStatus, Snapshot, Worker
from probes.host.jvm.counters import Counters
from tests.support.jvms import patient, patient_command
from tests.support.waiting import eventually

TRACES = json.loads(Path(__file__).with_name("heap-traces.json").read_text())
MIB = 1 << 20


def diagnosed(rows, collector="G1", cpu=1):
    heap, diagnostician = Heap(7), Diagnostician()
    for seconds, used, eden, young, major, spent in rows:
        read = Counters(
            collector, used << 10, 64 * MIB, eden << 10, young, major, spent, 9, 0, True
        )
        worker = Worker(7, "jvm", 1, label="Shop", cpu=cpu, jvm=heap.after(read, seconds))
        snapshot = Snapshot(1, "rig", round(seconds * 1e9), (), (), (), (worker,), ())
        yield from ((seconds, it) for it in diagnostician.diagnosed(snapshot).diagnoses)


def after_each_collection(mebibytes):
    return [(at, round(it * 1024), 0, 0, at, 0) for at, it in enumerate(mebibytes)]


@pytest.mark.parametrize("name", [name for name in TRACES if "leak" in name])
def test_a_leak_is_named_before_the_heap_runs_out(name):
    seconds, first = next(diagnosed(TRACES[name], name.split()[1]))
    assert (first.kind, first.pid) == ("heap_full", 7)
    assert seconds <= TRACES[name][-1][0] - 3


@pytest.mark.parametrize("name", [name for name in TRACES if "leak" not in name])
def test_a_healthy_sawtooth_raises_nothing(name):
    assert list(diagnosed(TRACES[name], name.split()[1])) == []


def test_the_time_left_follows_from_the_rate():
    _, last = list(diagnosed(after_each_collection(at / 10 for at in range(441))))[-1]
    assert last.message == (
        "JVM 7 (Shop) is filling its heap: 44 MiB of 64 MiB survives collection, "
        "and that grows by 6 MiB a minute, so it has about 3m20s left."
    )


def test_a_leak_that_begins_late_is_named_and_one_that_stops_is_dropped():
    levels = [20] * 200 + list(range(20, 50)) + [50] * 200
    moments = [seconds for seconds, _ in diagnosed(after_each_collection(levels))]
    assert 215 < moments[0] < 230 < moments[-1] < 275


def test_a_height_that_the_heap_has_come_down_from_is_no_leak():
    moments = [at for at, _ in diagnosed(after_each_collection(list(range(10, 50)) * 6))]
    assert max(moments) < 40


def test_a_heap_that_stays_full_is_named_without_a_trend():
    _, last = list(diagnosed(after_each_collection([62] * 6)))[-1]
    assert last.message.endswith("so it may run out at any moment.")


@pytest.mark.parametrize(
    ("share", "cpu", "mebibytes", "majors", "thrashes"),
    [
        (0.3, 1, 50, 5, False),
        (0.8, 1, 1, 5, True),
        (0.8, 0.03, 50, 5, True),
        (0.8, 0.03, 1, 5, False),
        (0.8, 0.03, 50, 0, False),
    ],
)
def test_thrashing_takes_most_of_the_time_and_is_not_mere_want_of_cpu(
    share, cpu, mebibytes, majors, thrashes
):
    rows = [(at, mebibytes << 10, 0, at, majors * at, share * at) for at in range(20)]
    assert {it.kind for _, it in diagnosed(rows, cpu=cpu)} == ({"gc_thrash"} if thrashes else set())


def test_a_first_look_has_what_a_runs_supervisor_has_diagnosed_and_only_while_it_lives():
    _, leak = list(diagnosed(after_each_collection(range(50))))[-1]
    for state, expected in (("running", (leak,)), ("orphaned", ())):
        run = RunStatus("run", "command", "ada", state, "/out", 0, trends=(leak,))
        first = Snapshot(1, "rig", 1, (), (), (), (), (), runs=(run,))
        assert Diagnostician().diagnosed(first).diagnoses == expected


async def test_a_batch_tools_jvm_shows_with_no_session_and_its_thrashing_is_named(
    mariadb_lab, patient_classes
):
    assert mariadb_lab.cli("acquire", "a").returncode == 0
    command = patient_command(patient_classes, "thrash", 1, options=["-XX:+UseSerialGC"])
    with (
        patient(patient_classes, "garbage", 1000),  # Nobody's, so never shown.
        subprocess.Popen(command, env=mariadb_lab.pool.slot("a").variables()) as jvm,
    ):
        try:
            async with wiring.lab_sampler(mariadb_lab.lab()) as sampler:

                async def thrashing():
                    snapshot = await sampler.sample()
                    return [it.kind for it in snapshot.diagnoses] == ["gc_thrash"] and snapshot

                snapshot = await eventually(thrashing, every=0.5)
        finally:
            jvm.kill()
    (worker,), (found,) = snapshot.workers, snapshot.diagnoses
    assert (worker.pid, worker.slot, worker.sessions) == (jvm.pid, "a", 0)
    assert 0 < worker.jvm.heap_used < worker.jvm.heap_max == 64 * MIB
    assert (found.kind, found.pid, found.owner) == ("gc_thrash", jvm.pid, "tester")
