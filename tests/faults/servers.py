"""Using a round's servers as clients do, and mending them as their keeper would."""

from contextlib import contextmanager, suppress

import pymysql

from console.base.locks import locked
from console.lab.context import Lab
from console.lab.servers.process import launch
from console.lab.slots.server_lookup import server_process
from console.system.stopping import end_process
from tests.faults.journal import ask, now
from tests.support.waiting import finish

WAYS_OF_USE = ("session", "transaction", "prepared XA")
_ENDED = "ended-xa"


@contextmanager
def in_use(stage, slot, role, lease, way):
    """Keep a slot busy. The journal gets only a span in which it provably was."""
    name, connection, began = f"xa-{now():.6f}", None, None
    with suppress(pymysql.Error):
        connection = stage.connect(slot, role)
        _begin(connection, way, name)
        began = now()
    try:
        yield
        lease_at_end, _ = stage.lease(slot)
        ended = now()
        with suppress(pymysql.Error):
            if began and way == "prepared XA":
                connection = stage.connect(slot, role)
                began = began if name in _prepared(connection) else None
            if began and ask(connection, "SELECT 1"):
                facts = {"slot": slot, "way": way, "lease": lease, "lease_at_end": lease_at_end}
                stage.note("use", began=began, ended=ended, **facts)
    finally:
        if connection and connection.open:
            connection.close()
        if way == "prepared XA":
            (stage.folder / _ENDED / name).touch()
            roll_back_ended(stage, slot, role)


def _begin(connection, way, name):
    if way != "session":
        ask(connection, "BEGIN" if way == "transaction" else f"XA START '{name}'")
        ask(connection, "INSERT INTO work VALUES (%s)", name)
    if way == "prepared XA":
        ask(connection, f"XA END '{name}'")
        ask(connection, f"XA PREPARE '{name}'")
        connection.close()


def _prepared(connection):
    return [
        row[3] if isinstance(row[3], str) else row[3].decode()
        for row in ask(connection, "XA RECOVER")
    ]


def prepare(stage):
    (stage.folder / _ENDED).mkdir()
    for slot in stage.slots:
        for role in ("source", "state"):
            with stage.connect(slot, role) as connection:
                ask(connection, "CREATE TABLE work (name VARCHAR(40) PRIMARY KEY)")


def roll_back_ended(stage, slot, role):
    """Also those whose owner found the server down when it came to do so."""
    with suppress(pymysql.Error), stage.connect(slot, role) as connection:
        for name in _prepared(connection):
            if (stage.folder / _ENDED / name).exists():
                ask(connection, f"XA ROLLBACK '{name}'")


def keeper_of(stage, slot):
    """A lock, so that two of the round's processes never start one server at once."""
    return locked(stage.folder / f"servers-{slot}.lock")


def kill(instance):
    if process := server_process(instance):
        assert finish(end_process(process, crash=True, seconds=120))


def start(stage, instance):
    finish(launch(Lab(stage.lab), instance))
