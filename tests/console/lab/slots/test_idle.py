"""Each rule of the idle check, on readings that a server gives only for a moment."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from console.lab.pool import Instance
from console.lab.slots import idle, vacancy
from probes.records import Replica, ServerIdentity, ServerReading, Transaction
from tests.support.operating import running

INSTANCE = Instance(2000, "its-uuid", Path("/lab/a/source/data"))
IDENTITY = ServerIdentity("mysql", "9.5.0", "its-uuid", "rig", 2000, "/lab/a/source/data/")
EMPTY = ServerReading(IDENTITY, 1, (), (), (), {}, (), {}, {})


def state_with(**changes):
    return idle.judged("source", INSTANCE, replace(EMPTY, **changes)).state


def test_a_whole_empty_reading_of_the_right_server_is_idle():
    assert state_with() == "idle"


def test_a_transaction_with_no_session_is_busy():
    assert state_with(transactions=(Transaction("7", "ROLLING BACK", None, 3),)) == "busy"


@pytest.mark.parametrize("other", [{"uuid": "other"}, {"port": 2001}, {"datadir": "/elsewhere"}])
def test_another_server_is_unknown(other):
    assert state_with(identity=replace(IDENTITY, **other)) == "unknown"


@pytest.mark.parametrize("part", ["sessions", "transactions", "prepared", "events", "replicas"])
def test_a_part_that_was_not_read_is_unknown(part):
    assert state_with(gaps={part: "no grant"}) == "unknown"


def test_a_starting_server_is_not_down(tmp_path):
    instance = replace(INSTANCE, datadir=tmp_path / "a/source/data")
    options = f"--defaults-file={instance.base}/server.cnf"
    with running("sh", "-c", "read line", "mysqld", options, stdin=-1):
        assert idle.without_listener("source", instance).state == "unknown"
    assert idle.without_listener("source", instance).state == "down"


@pytest.mark.parametrize(("version", "word"), [("8.0.19-log", "SLAVE"), ("8.0.22", "REPLICA")])
def test_a_replica_is_stopped_in_words_that_its_server_knows(version, word):
    replica, server = Replica("", "db:3306", True, True, True), replace(IDENTITY, version=version)
    assert vacancy._stop_statement(replica, server) == f"STOP {word}"
