import os
import struct
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from probes.host import processes
from probes.host.jvm.counters import CountersFile, parse_entries
from probes.host.jvm.finding import counters_of, is_jvm
from probes.records import ProbeError
from tests.support.jvms import COLLECTORS, jdk, patient
from tests.support.waiting import wait_until

HEAP = {
    "sun.os.hrt.frequency": 1000,
    "sun.gc.policy.name": "Copy:MSC",
    "sun.gc.generation.0.maxCapacity": 1024,
    "sun.gc.generation.1.maxCapacity": 2048,
    "sun.gc.generation.1.space.0.used": 7,
}


def counters_file(values, order="<"):
    body = b""
    for name, value in values.items():
        label = name.encode() + b"\0" * (8 - (20 + len(name.encode())) % 8)
        is_text = isinstance(value, str)
        data = value.encode() + b"\0" if is_text else struct.pack(order + "q", value)
        at = 20 + len(label)
        kind = (len(data), b"B") if is_text else (0, b"J")
        body += struct.pack(order + "iiic3xi", at + len(data), 20, *kind, at) + label + data
    head = b"\xca\xfe\xc0\xc0" + bytes([order == "<", 2, 0, 1])
    return head + struct.pack(order + "16xii", 32, len(values)) + body


def jstat(which, option, pid):
    printed = subprocess.check_output([jdk(which) / "jstat", option, str(pid)], text=True)
    names, values = (line.split() for line in printed.splitlines())
    return {name: 0 if it == "-" else float(it) for name, it in zip(names, values, strict=True)}


@pytest.mark.slow
@pytest.mark.parametrize("which", ["oldest", "newest"])
@pytest.mark.parametrize("collector", COLLECTORS)
def test_heap_figures_agree_with_jstat(patient_classes, collector, which):
    options = [f"-XX:+Use{COLLECTORS[collector]}"]
    with patient(patient_classes, "rest", options=options, which=which) as jvm:
        counters = counters_of(jvm.pid)

        def both_at_rest():
            before, theirs = counters.read(), jstat(which, "-gc", jvm.pid)
            return counters.read() == before and (before, theirs)

        ours, theirs = wait_until(both_at_rest)
    used = sum(theirs[name] for name in ("S0U", "S1U", "EU", "OU"))
    assert ours.heap_used / 1024 == pytest.approx(used, abs=0.3)
    assert used > 10_000
    assert ours.eden_used / 1024 == pytest.approx(theirs["EU"], abs=0.1)
    assert ours.young_collections == theirs["YGC"]
    assert ours.major_collections == theirs["FGC"] + theirs["CGC"]
    assert ours.gc_seconds == pytest.approx(theirs["GCT"], abs=0.001)
    assert (ours.collector, ours.heap_max, ours.attachable) == (collector, 64 << 20, True)
    assert ours.threads >= 4


@pytest.mark.slow
@pytest.mark.parametrize("option", ["-XX:-UsePerfData", "-XX:+PerfDisableSharedMem"])
def test_a_jvm_with_no_counters_says_so(patient_classes, option):
    with patient(patient_classes, "garbage", 1000, options=[option]) as jvm:
        assert is_jvm(jvm.pid)
        with pytest.raises(ProbeError, match="keeps no counters file"):
            counters_of(jvm.pid)


@pytest.mark.parametrize("has_proc", {False, sys.platform == "linux"})
def test_a_killed_jvms_file_is_not_taken_for_the_next_holder_of_its_pid(
    has_proc, tmp_path, monkeypatch
):
    monkeypatch.setattr(processes, "HAS_PROC", has_proc)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    stale = tmp_path / f"hsperfdata_{Path(tmp_path).owner()}" / str(os.getpid())
    stale.parent.mkdir()
    stale.write_bytes(counters_file(HEAP | {"sun.rt.createVmBeginTime": 1000}))
    assert CountersFile(stale).read().heap_used == 7
    assert not is_jvm(os.getpid())


_words = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=20)


@given(st.dictionaries(_words, _words | st.integers(-(2**63), 2**63 - 1)), st.sampled_from("<>"))
def test_any_counters_come_back_as_they_were_written(values, order):
    data = counters_file(values, order)
    found_order, entries = parse_entries(data)
    assert values == {
        name: struct.unpack_from(found_order + "q", data, it.offset)[0]
        if it.text is None
        else it.text
        for name, it in entries.items()
    }


@given(st.lists(st.tuples(st.integers(0, 340), st.integers(0, 255))), st.integers(0, 400))
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, changes, length):
    data = bytearray(counters_file(HEAP))
    for at, byte in changes:
        data[at % len(data)] = byte
    path = tmp_path_factory.getbasetemp() / "damaged-counters"
    path.write_bytes(data[:length])
    with suppress(ProbeError):
        assert CountersFile(path).read().heap_max > 0


@pytest.mark.parametrize("used", [-1, 2**63 - 1])
def test_a_figure_that_no_jvm_can_have_is_refused(tmp_path, used):
    (path := tmp_path / "1").write_bytes(
        counters_file(HEAP | {"sun.gc.generation.1.space.0.used": used})
    )
    with pytest.raises(ProbeError, match="damaged"):
        CountersFile(path).read()


def test_a_file_that_is_cut_short_later_is_refused(tmp_path):
    (path := tmp_path / "1").write_bytes(counters_file(HEAP))
    counters = CountersFile(path)
    assert counters.read().heap_max == 3072
    path.write_bytes(b"")
    with pytest.raises(ProbeError, match="damaged"):
        counters.read()
