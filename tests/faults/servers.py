"""Using a round's servers as clients do, and mending them as their keeper would."""

import time
from contextlib import contextmanager, suppress
from itertools import product

import pymysql

from console.base.errors import LabError
from console.base.files import private_folder
from console.base.locks import locked
from console.lab.context import Lab
from console.lab.pool import ROLES
from console.lab.servers.process import launch
from console.lab.slots.server_lookup import server_process
from console.lab.slots.swap import finish_swap
from console.system.stopping import end_process
from tests.faults import own_workers
from tests.faults.journal import Stage, ask, now
from tests.support.waiting import finish

WAYS_OF_USE = ("session", "transaction", "prepared XA", *own_workers.WAYS)
_TRIES = 4


@contextmanager
def in_use(stage, slot, role, lease, way):
    """Keep a slot busy. The journal gets only a span in which it provably was."""
    name = f"use{time.monotonic_ns()}"
    try:
        user = own_workers.writing if way in own_workers.WAYS else _connected
        with user(stage, slot, role, lease, way, name):
            yield
    finally:
        if way not in ("session", "transaction"):
            (stage.ended / name).touch()
            clear_away_ended(stage, slot, role)


@contextmanager
def _connected(stage, slot, role, lease, way, name):
    connection, began = None, None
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


def prepare(lab):
    """Gives the servers their tables and a running event scheduler, and starts them."""
    lab.start_servers()
    for slot, role in product(lab.pool.slots, ROLES):
        with (slot.instance(role).base / "server.cnf").open("a") as options:
            options.write("event-scheduler=ON\n")
        work = "CREATE TABLE work (name VARCHAR(40) PRIMARY KEY)"
        for statement in ("SET GLOBAL event_scheduler = ON", work, own_workers.TABLE):
            lab.sql(statement, slot.id, role)
    Stage(lab.folder.parent).ended.mkdir()


def clear_away_ended(stage, slot, role):
    """Also those whose owner found the server down when it came to do so."""

    def has_ended(name):
        return (stage.ended / name).exists()

    with suppress(pymysql.Error), stage.connect(slot, role) as connection:
        asked = now()
        for name in filter(has_ended, _prepared(connection)):
            stage.note("XA found", name=name, began=asked)
            ask(connection, f"XA ROLLBACK '{name}'")
        own_workers.end_those(connection, has_ended)


@contextmanager
def with_both_up(stage, slot):
    """The keeper's turn, while no reset is under way. A killed one leaves the servers down."""
    turn = private_folder(stage.runtime / "labdeck" / "servers") / f"{slot}.lock"
    with keeper_of(stage, slot), locked(turn):
        pool = Lab(stage.lab).pool
        _patiently(lambda: finish_swap(pool, pool.slot(slot)))
        for instance in map(pool.slot(slot).instance, ROLES):
            if not server_process(instance):
                start(stage, instance)
        yield


def mend(stage, slot):
    with with_both_up(stage, slot):
        for role in ROLES:
            clear_away_ended(stage, slot, role)


def keeper_of(stage, slot):
    """A lock, so that two of the round's processes never start one server at once."""
    return locked(stage.folder / f"servers-{slot}.lock")


def kill(instance):
    if process := server_process(instance):
        assert finish(end_process(process, crash=True, seconds=120))


def start(stage, instance):
    _patiently(lambda: finish(launch(Lab(stage.lab), instance)))


def _patiently(act):
    """The disk may be full for a moment."""
    for _ in range(_TRIES):
        with suppress(LabError, OSError):
            return act()
        time.sleep(2)
    return act()
