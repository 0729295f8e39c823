"""The worker's admission gate, in a real JVM, against the verifier's idea of admission."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from console.suites.capture.verifier import evidence_of
from tests.support.capture import QUICK_JVM, compile_java, java, place, worker_classpath

pytestmark = pytest.mark.slow

SIGNAL = {"kind": "QUIET_OBSERVATION", "metrics": [{"attributes": {"SnapshotSkipped": True}}]}
HERE = place()
UNFINISHED = place(snapshot="INITIAL")


def callback(number=0, offset=HERE, server="c"):
    return {"kind": "RAW_CALLBACK", "id": number, "offset": offset, "partition": {"server": server}}


def acknowledged(number=0):
    return {"kind": "RAW_ACK_RETURNED", "id": number}


def stored(offset=HERE, server="c", kind="D_VERIFIED"):
    return {"kind": kind, "D": offset, "offset_key": ["c", {"server": server}]}


AGREEMENT = [SIGNAL, callback(), acknowledged(), stored()]


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    classes = tmp_path_factory.mktemp("classes")
    compile_java(Path(__file__).with_name("GateScript.java"), classes, worker_classpath())
    argv = [java(), "-cp", f"{classes}:{worker_classpath()}", "labdeck.capture.GateScript"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, text=True, env=os.environ | QUICK_JVM, **pipes) as jvm:

        def state_after(events):
            print(json.dumps(events), file=jvm.stdin, flush=True)
            return json.loads(jvm.stdout.readline())

        yield state_after


@pytest.mark.parametrize(
    ("events", "phase", "reason"),
    [
        (AGREEMENT, "OPEN", "agree"),
        (AGREEMENT[1:], "WAITING", "no snapshot signal"),
        ([stored(kind="FOUND_AT_START"), SIGNAL, stored()], "WAITING", "no callback"),
        ([SIGNAL, callback(), stored()], "WAITING", "no acknowledgement"),
        ([SIGNAL, callback(), stored(), acknowledged()], "WAITING", "no stored offset"),
        ([*AGREEMENT, callback(1, server="x")], "PAUSED", "another partition"),
        ([stored(UNFINISHED, kind="FOUND_AT_START"), *AGREEMENT], "PAUSED", "earlier attempt"),
        (
            [SIGNAL, callback(0, UNFINISHED), acknowledged(), stored(UNFINISHED)],
            "PAUSED",
            "unfinished initial snapshot",
        ),
        ([stored(UNFINISHED), *AGREEMENT], "OPEN", "agree"),
    ],
)
def test_the_gate_says_what_it_waits_for(gate, events, phase, reason):
    state = gate(events)
    assert state["phase"] == phase
    assert reason in state["reason"]


OFFSETS = st.sampled_from([HERE, place(5), place(ts_sec=1), UNFINISHED, place(snapshot=0), {}])
SERVERS = st.sampled_from("cccx")
NUMBERS = st.integers(0, 1)
ANY_EVENT = st.one_of(
    st.just(SIGNAL),
    st.builds(callback, NUMBERS, OFFSETS, SERVERS),
    st.builds(acknowledged, NUMBERS),
    st.builds(stored, OFFSETS, SERVERS),
)


@settings(max_examples=400)
@given(st.lists(st.tuples(st.integers(0, 5), st.booleans(), ANY_EVENT), max_size=5))
def test_the_gate_opens_exactly_when_the_verifier_admits(gate, edits):
    events = list(AGREEMENT)
    for index, replaces, event in edits:
        events[index : index + replaces] = [event]
    records = [{**it, "kind": "ORIGINAL_RECORD"} for it in events if it["kind"] == "RAW_CALLBACK"]
    start = {"kind": "BEFORE_START", "captureId": "c", "attempt": "t"}
    admitted = evidence_of([start, *records, *events], []).admission_candidate
    assert (gate(events)["phase"] == "OPEN") == admitted
