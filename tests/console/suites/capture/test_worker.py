"""The worker's own guards and its pipeline, with the real engine on real MySQL."""

import json
import os
import subprocess

import pytest

from console.suites.capture.driving.launcher import OWN_MAIN_CLASS
from console.suites.capture.saved import first, last, read_events
from tests.support.capture import QUICK_JVM, java, worker_classpath
from tests.support.labs import execute
from tests.support.waiting import wait_until

REFUSED = 4


class Workers:
    """Starts workers for one capture on slot a, with no run around them."""

    def __init__(self, lab, folders):
        self.lab, self._folders = lab, folders
        self.started = []

    def start(self, mode="observe", **variables):
        slot, folder = self.lab.pool.slot("a"), self._folders.mktemp("case")
        environment = {
            **os.environ,
            **QUICK_JVM,
            **slot.variables(),
            "CDC_LAB_EXCLUSIVE_LEASE": "test",
            "CAPTURE_EXPECT_SOURCE_UUID": slot.source.uuid,
            "CAPTURE_EXPECT_STATE_UUID": slot.state.uuid,
            "CAPTURE_PROBE_QUIET_SECONDS": "600",
            **variables,
        }
        argv = [java(), "-cp", worker_classpath(), OWN_MAIN_CLASS, mode, "s", "c", "0", folder]
        jvm = subprocess.Popen(argv, env=environment)
        jvm.events = lambda: read_events(folder / "events.jsonl")
        self.started.append(jvm)
        return jvm

    def run(self, mode="observe", **variables):
        jvm = self.start(mode, **variables)
        return jvm.wait(300), jvm.events()

    def start_ready(self):
        jvm = self.start()

        def is_ready():
            assert jvm.poll() is None, jvm.events()
            events = jvm.events()
            is_open = last(events, "PRODUCTION_ADMISSION").get("phase") == "OPEN"
            return is_open and first(events, "BINLOG_CONNECTED")

        wait_until(is_ready, "the gate to open")
        return jvm

    def state(self, statement):
        return self.lab.sql(statement, role="state")

    def dumps(self):
        return [row[0] for row in self.lab.sql("SHOW PROCESSLIST") if "Binlog Dump" in row[4]]


@pytest.fixture
def bare(mysql_lab, tmp_path_factory):
    workers = Workers(mysql_lab, tmp_path_factory)
    yield workers
    for jvm in workers.started:
        jvm.kill()
        jvm.wait()


@pytest.fixture
def workers(bare):
    assert bare.run("init")[0] == 0
    return bare


@pytest.mark.parametrize("role", ["SOURCE", "STATE"])
def test_a_wrong_uuid_on_either_server_stops_it_before_any_write(bare, role):
    code, events = bare.run("init", **{f"CAPTURE_EXPECT_{role}_UUID": "another"})
    assert code == REFUSED
    assert "not another" in first(events, "WORKER_REFUSED")["reason"]
    assert bare.lab.sql("SHOW DATABASES LIKE 's'") == bare.state("SHOW DATABASES LIKE 's'") == ()


def test_server_unknown_outlives_a_kill_and_blocks_until_the_server_is_idle(workers):
    killed = workers.start_ready()
    code, events = workers.run()
    assert code == REFUSED
    assert "owner lock" in first(events, "WORKER_REFUSED")["reason"]

    killed.kill()
    killed.wait()
    wait_until(lambda: workers.state("SELECT IS_USED_LOCK('pekko_capture_c')") == ((None,),))
    [dump], position = workers.dumps(), workers.lab.sql("SHOW BINARY LOG STATUS")
    code, events = workers.run()
    blocked = first(events, "REPLACEMENT_BLOCKED")
    assert code == REFUSED
    assert blocked["marks"] == [{"attempt": killed.events()[0]["attempt"], "ended_here": "0"}]
    assert blocked["obstacles"] == [f"session {dump} (Binlog Dump GTID)"]
    assert workers.lab.sql("SHOW BINARY LOG STATUS") == position

    workers.lab.sql(f"KILL {dump}")
    wait_until(lambda: not workers.dumps())
    code, events = workers.run(CAPTURE_PROBE_QUIET_SECONDS="0")
    release = first(events, "RELEASE")
    assert code == 0
    assert first(events, "SERVER_SEEN_IDLE")
    assert (release["endedHere"], release["server"]) == (True, "unknown")
    assert workers.state("SELECT * FROM s.server_unknown") == ((release["attempt"], 1),)


def test_without_process_a_replacement_stays_blocked(workers):
    workers.state("INSERT INTO s.server_unknown VALUES ('earlier', TRUE)")
    workers.lab.sql("CREATE USER blind IDENTIFIED BY 'blind'")
    workers.lab.sql("GRANT ALL ON s.* TO blind")
    code, events = workers.run(CDC_WINDOW_SOURCE_USER="blind", CDC_WINDOW_SOURCE_PASSWORD="blind")
    assert code == REFUSED
    assert "PROCESS" in first(events, "WORKER_REFUSED")["reason"]


def test_an_unfinished_initial_snapshot_pauses_the_gate_and_stays_stored(workers):
    row = '["c",{"server":"c"}]', '{"file":"binlog.000001","pos":4,"snapshot":"INITIAL"}'
    execute(workers.lab.connect(role="state"), "INSERT INTO s.offsets VALUES (%s, %s)", row)
    code, events = workers.run()
    gate = last(events, "PRODUCTION_ADMISSION")
    assert (code, gate["phase"]) == (REFUSED, "PAUSED")
    assert "initial snapshot unfinished" in gate["reason"]
    assert workers.state("SELECT * FROM s.offsets") == (row,)


def test_a_batch_that_the_log_refuses_is_never_acknowledged(workers):
    workers.state("ALTER TABLE s.change_log ADD CHECK (id < 0)")
    _, events = workers.run()
    assert first(events, "RAW_CALLBACK")
    assert not first(events, "RAW_ACK_BEGIN")
    assert "change_log" in first(events, "QUIET_END")["captureFailure"]
    assert workers.state("SELECT * FROM s.offsets") == ()


def test_the_sink_follows_the_source_and_applies_no_group_twice(workers):
    # As a crash leaves it between a group's commit and its checkpoint.
    deletion = json.dumps([{"table": "a", "deleted": True, "row": {"id": "4"}}])
    workers.state(f"INSERT INTO s.change_log VALUES (1, '{{}}', '{deletion}')")
    workers.state("INSERT INTO s.applied_groups VALUES (1, 1)")
    workers.start_ready()
    for statement in (
        "DELETE FROM s.a WHERE id = 2",
        "UPDATE s.a SET id = 7, note = NULL WHERE id = 3",
        r"INSERT INTO s.a VALUES (9, '🙂\\', -0.0001, 0, '\'; --', '1969-12-31 23:59:00')",
    ):
        workers.lab.sql(statement)
    wait_until(lambda: workers.state("SELECT 1 FROM s.a WHERE id = 9"), "the last change")
    sink = workers.state("SELECT * FROM s.a ORDER BY id")
    assert [row[0] for row in sink] == [1, 4, 7, 9]
    assert sink == workers.lab.sql("SELECT * FROM s.a ORDER BY id")
    assert workers.state("SELECT entry FROM s.journal WHERE group_id = 1 ORDER BY seq") == (
        ("begun",),
        ("checkpoint",),
    )
