import os
import subprocess

import pytest

from console.base.redaction import SECRETS
from console.lab.slots.registry import Registration
from console.watch.attribution import dumps
from console.watch.attribution.workers import Program, WorkerMeter, program_of
from console.watch.sources.tracker import MAX_STATEMENT_LENGTH, ServerTracker
from probes.host.processes import own_id
from probes.records import ServerIdentity, ServerReading, Session


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "/opt/jdk/bin/java -Xmx1g -Xmx64m -cp a.jar org.x.Main go",
            Program("jvm", "Main", 64 << 20),
        ),
        ("java -XX:MaxHeapSize=1048576 -jar lib/admin.jar", Program("jvm", "admin.jar", 1 << 20)),
        ("java -version", Program("jvm", "java", None)),
        ("/usr/bin/python3.11 job.py", Program("python", "python3.11", None)),
        ("mysql -psecret", Program("mysql", "mysql", None)),
    ],
)
def test_a_program_is_named_without_its_arguments(line, expected):
    assert program_of(line.split()) == expected


@pytest.mark.parametrize(("kind", "limit"), [("worker", 64 << 20), ("supervisor", None)])
def test_a_wrapper_is_shown_as_its_jvm_and_a_supervisor_is_not(kind, limit):
    words = ["java", "-c", "echo; read line", "-Xmx64m"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(words, executable="bash", **pipes) as child:
        child.stdout.readline()
        workers = WorkerMeter().measure([Registration(1, own_id(), kind)], ())
    assert workers[os.getpid()].memory_limit == limit


@pytest.mark.parametrize(("age", "writes", "left"), [(3, 1, 45), (3, 2, 93), (50, 1, 46)])
def test_a_dump_ends_at_the_heartbeat_that_fails(age, writes, left):
    assert dumps.seconds_until_noticed(age, keepalive_seconds=60, writes=writes) == left


@pytest.mark.parametrize("offset", range(-40, 1100, 95))
def test_cutting_a_long_statement_never_leaves_part_of_a_secret(offset):
    SECRETS.add(secret := "Zq" * 24)
    info = "x" * (MAX_STATEMENT_LENGTH + offset) + secret + "x" * 5000
    session = Session("s", 1, "u", "h", None, "Query", 0, None, info, None)
    identity = ServerIdentity("mysql", "9", "u", "h", 1, "/d")
    reading = ServerReading(identity, 1, (session,), (), (), {}, (), {}, {})
    shown = ServerTracker("s", "h:1", local=True).seen(reading).sessions[0].info
    assert "Z" not in shown
    assert len(shown) <= MAX_STATEMENT_LENGTH + 1
