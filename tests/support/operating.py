"""What tests of leases, watching and runs do over and over."""

import json
import os
import struct
import subprocess
import sys
from contextlib import contextmanager

from console.lab.candidates.freeze import freeze
from tests.support.batch_tool import BatchTool
from tests.support.labs import LABDECK, execute
from tests.support.waiting import finish, wait_until

_COM_BINLOG_DUMP = 0x12

CONNECT = """
import os, pathlib, sys, time, pymysql
env = os.environ
def connect():
    return pymysql.connect(host="127.0.0.1", port=int(env["CDC_WINDOW_MYSQL_PORT"]),
        user=env["CDC_WINDOW_MYSQL_USER"], password=env["CDC_WINDOW_MYSQL_PASSWORD"],
        database="pekko_test_shared_wire", autocommit=True)
"""


def batch_tool(lab):
    return BatchTool(lab.folder / "pool.json")


def slot_of(lab, slot="a"):
    return next(it for it in lab.cli("status", "--json").json["slots"] if it["id"] == slot)


def events(lab):
    """Oldest first."""
    return lab.cli("history", "--json").json["events"][::-1]


def open_transaction(lab, slot="a", role="source"):
    connection = lab.connect(slot, role)
    execute(connection, "CREATE TABLE IF NOT EXISTS work (id INT PRIMARY KEY)")
    execute(connection, "BEGIN")
    execute(connection, "INSERT INTO work VALUES (1)")
    return connection


def leave_prepared_xa(lab, name, slot="a"):
    connection = lab.connect(slot)
    execute(connection, "CREATE TABLE IF NOT EXISTS work (id INT PRIMARY KEY)")
    for statement in ("XA START %s", "INSERT INTO work VALUES (2)", "XA END %s", "XA PREPARE %s"):
        execute(connection, statement, (name,) if "%s" in statement else None)
    connection.close()


def start_dump(connection, heartbeat_seconds):
    """Turn a connection into a Binlog Dump, as a replica or Debezium would."""
    name, size = execute(connection, "SHOW BINARY LOGS")[-1][:2]
    period = round(heartbeat_seconds * 1e9)
    execute(connection, f"SET @master_heartbeat_period = {period}, @mariadb_slave_capability = 4")
    execute(connection, "SET @master_binlog_checksum = @@global.binlog_checksum")
    request = struct.pack("<IHI", size, 0, 4242) + name.encode()
    connection._execute_command(_COM_BINLOG_DUMP, request)
    connection._read_packet()


@contextmanager
def running(*argv, **options):
    process = subprocess.Popen(list(map(str, argv)), text=True, **options)
    try:
        yield process
    finally:
        process.kill()
        process.communicate()


def in_background(lab, *arguments, **options):
    options.setdefault("stdout", subprocess.PIPE)
    options.setdefault("stderr", subprocess.DEVNULL)
    return running(LABDECK, *arguments, env=os.environ | lab.environment, **options)


def watched_until(watch, condition, most_samples=120):
    """The first snapshot from a running `watch --json` that meets the condition."""
    for _ in range(most_samples):
        snapshot = json.loads(watch.stdout.readline())
        if condition(snapshot):
            return snapshot
    raise AssertionError(f"never met; the last snapshot was {snapshot}")


def small_candidate(lab):
    repo = lab.folder / "repo"
    if not repo.exists():
        (repo / "src").mkdir(parents=True)
        (repo / "src" / "Main.java").write_text("class Main {}\n")
        (repo / "pom.xml").write_text("<project/>\n")
        output = lab.folder / "candidate"
        finish(freeze(lab.lab(), repo=repo, output=output, classpath=(repo / "src",)))
    return lab.folder / "candidate"


def run_arguments(lab, scripts, **job_settings):
    """`labdeck run command` for Python jobs, by case id. Each script can call `connect()`."""
    jobs = [
        {"case_id": name, "argv": [sys.executable, "-c", CONNECT + script], **job_settings}
        for name, script in scripts.items()
    ]
    (lab.folder / "jobs.json").write_text(json.dumps(jobs))
    candidate = small_candidate(lab)
    return [
        "run",
        "command",
        "--candidate",
        candidate,
        "--jobs",
        lab.folder / "jobs.json",
        "--json",
    ]


def wait_for_log(lab, run, text):
    wait_until(lambda: text in lab.cli("logs", run).stdout, f"{text!r} in the run's log")
