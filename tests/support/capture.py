"""For the capture suite's tests: an invented passing case, and real runs with short waits."""

import json
import os
import subprocess
from functools import cache

from console.lab.candidates.candidate import load_candidate
from console.lab.candidates.freeze import freeze_packaged
from console.lab.context import Lab
from console.suites.capture.attempt import Attempt, Result
from console.suites.capture.driving.launcher import WORKER_PROJECT
from console.suites.capture.saved import first
from console.system.programs import find_program
from tests.support.waiting import finish

KEEPALIVE = 2
# The JVMs live for seconds, so the optimising compiler would only take CPU from other tests.
QUICK_JVM = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}


def place(pos=4, **more):
    return {"file": "binlog.000001", "pos": pos, **more}


def cursor(pos=4, **more):
    return {"version": 1, "offset": place(pos, **more)}


def table(**first_row):
    columns = ("label", "amount", "revision", "note", "updated_at")
    rows = [{"id": str(key), **dict.fromkeys(columns, "1.0000")} for key in (1, 2, 3, 4)]
    rows[0].update(first_row)
    return rows


def passing_events():
    """One event a second, from second 1."""
    status = [{"File": "binlog.000001", "Position": "4"}]
    changed = dict.fromkeys(("label", "amount", "revision", "note", "updated_at"), "2.0000")
    events = {
        "BEFORE_START": {"captureId": "c", "pid": 42},
        "APPLICATION_SOURCE_OPEN": {"identity": [{"uuid": "s", "connection_id": "1"}]},
        "QUIET_SOURCE_START": {"rows": table(), "status": [*status]},
        "QUIET_OBSERVATION": {
            "metrics": [{"attributes": {"SnapshotCompleted": True, "Connected": True}}]
        },
        "ORIGINAL_RECORD": {
            "partition": {"server": "c"},
            "offset": cursor(),
            "schema": "Heartbeat",
        },
        "RAW_CALLBACK": {"id": 0, "offset": cursor()},
        "RAW_ACK_RETURNED": {"id": 0},
        "D_VERIFIED": {"D": place(), "offset_key": ["c", {"server": "c"}]},
        "QUIET_END": {"sourceRows": table(), "sourceStatus": [*status], "captureFailure": None},
        "WITNESS": {"source": table(**changed), "target": table(**changed), "T": [1], "J": [1, 2]},
        "ENGINE_COMPLETION": {"success": True, "errorKind": None},
        "CLOSE_RETURNED": {},
        "LOCAL_END": {"completionCompleted": True, "completionOutcome": "success", "threads": []},
    }
    return [
        {"kind": kind, "attempt": "t", "epoch_ns": second * 10**9, **fields}
        for second, (kind, fields) in enumerate(events.items(), 1)
    ]


def passing_samples():
    """One while the worker lives, and an idle one 2 s after its local end."""

    def server(uptime, *sessions, **more):
        mappings = [
            {"connection_id": number, "command": command, "worker_socket_match": True}
            for number, command in sessions
        ]
        identity = f"u\t1\t/d/\t9.5.0\nUptime\t{uptime}\n"
        return {"identity": identity, "socket_mappings": mappings, **more}

    busy = {
        "source": server(100, ("1", "Sleep"), ("2", "Sleep"), ("3", "Binlog Dump GTID")),
        "state": server(100, ("3", "Sleep"), owner_lock_connection="3\n"),
    }
    sockets = {"pid": 42, "parent_owned_and_alive": True, "exit_code": 0}
    idle = {"source": server(110, sessions=""), "state": server(110, sessions="")}
    return [
        {"observed_ns": 5 * 10**9, "idle": False, "instances": busy, "worker_sockets": sockets},
        {"observed_ns": 15 * 10**9, "idle": True, "instances": idle},
    ]


class InventedCase:
    """A passing witness case, for a test to change one thing in."""

    def __init__(self):
        self.events = passing_events()
        self.samples = passing_samples()
        self.result = {
            "case": "first-heartbeat-1000",
            "heartbeat_ms": 1000,
            "witness": True,
            "exit_code": 0,
            "version": 1,
        }

    def __getitem__(self, kind):
        found = first(self.events, kind)
        assert found, kind
        return found

    def drop(self, *kinds):
        for kind in kinds:
            self.events.remove(self[kind])

    def move(self, kind, *, after):
        event = self[kind]
        self.events.remove(event)
        self.events.insert(self.events.index(self[after]) + 1, event)

    @property
    def attempt(self):
        return Attempt(Result(**self.result), self.events, self.samples)


def run_capture(lab, folder, *arguments):
    """`labdeck run capture` with a short keepalive. Gives the finished command and its bundle."""
    lab.configure("[watch]\ndeadline_seconds = 60")  # One late reading leaves a case unknown.
    bundle = folder / "bundle"
    options = ("--keepalive", KEEPALIVE, "--output", bundle, "--json")
    return lab.cli("run", "capture", *options, *arguments, env=QUICK_JVM), bundle


def saved(bundle, *path):
    return json.loads(bundle.joinpath(*path).read_text())


@cache
def java():
    return finish(find_program(Lab(), "java"))


@cache
def worker_classpath():
    candidate = load_candidate(finish(freeze_packaged(Lab(), WORKER_PROJECT, "capture-worker")))
    return os.pathsep.join(map(str, candidate.classpath))


def compile_java(source, classes, classpath="."):
    javac = java().resolve().with_name("javac")
    argv = [javac, "-proc:none", "-cp", classpath, "-d", classes, source]
    subprocess.run(argv, check=True, env=os.environ | QUICK_JVM)
