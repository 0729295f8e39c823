"""Servers and their clients. Clients run in other processes, so that they delay no time stamp."""

import multiprocessing
import os
import resource
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import msgspec
import pymysql

from console.lab.leases import store
from console.lab.pool import ROLES
from console.lab.slots.registry import Registration, registered_as
from probes.host import processes
from tests.support.incidents import bump
from tests.support.jvms import patient_command
from tests.support.labs import LabUnderTest
from tests.support.session_load import session_load

ENGINES = {"mariadb": "MariaDB", "mysql": "MySQL"}
CHURN = 0.1
MOST_SESSIONS = 5000
_WORKER = """
import json, sys, time, pymysql
login, lifetime = json.loads(input()), float(sys.argv[1])
idle, busy = pymysql.connect(**login), pymysql.connect(**login)
print("ready", file=sys.stderr, flush=True)
while True:
    busy.query(f"SELECT SLEEP({lifetime or 1}), {time.time()}")
    if lifetime:
        old, busy = busy, pymysql.connect(**login)
        old.close()
"""


@contextmanager
def running_lab(folder, slots=1, engine="mariadb"):
    lab = LabUnderTest.create(folder, engine, slots)
    try:
        yield lab
    finally:
        lab.destroy()


@contextmanager
def roomy_server(folder, engine="mariadb"):
    """A lab whose first source takes thousands of sessions, and that server's address."""
    allow_open_files(2 * MOST_SESSIONS)
    with running_lab(folder, engine=engine) as lab:
        lab.kill_server()
        slot = lab.pool.slot("a")
        with (slot.source.base / "server.cnf").open("a") as options:
            options.write(f"max-connections={MOST_SESSIONS + 100}\n")
        lab.start_servers()
        yield lab, slot.address("source")


def allow_open_files(count):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, count), hard))


@contextmanager
def sessions_held(address, sessions, **options):
    """`session_load`, in a process of its own."""
    spawning = multiprocessing.get_context("spawn")
    near, far = spawning.Pipe()
    holder = spawning.Process(target=_hold, args=(far, address, sessions), kwargs=options)
    holder.start()
    far.close()
    try:
        near.recv()
        yield
    finally:
        near.close()
        holder.join()


def _hold(pipe, address, sessions, **options):
    with session_load(address, sessions, **options):
        pipe.send(None)
        pipe.poll(None)


def hot_row(stage, waiters):
    stage.client("BEGIN", bump(0))
    queue = [stage.client() for _ in range(waiters)]
    for client in queue:
        client.start(bump(0))
    stage.await_waiting(*queue)


@contextmanager
def slots_at_work(lab, slots, start_worker=None):
    """Lease the slots, and give each server a registered worker with two sessions.

    `start_worker` takes an address. Gives the pids. The leases stay.
    """
    with ExitStack() as stack:
        workers = []
        for slot in slots:
            with lab.pool.lock():
                lease = store.create(lab.pool, slot.id, "tester", store.LeaseNote(1))
            for role in ROLES:
                worker = stack.enter_context((start_worker or python_worker)(slot.address(role)))
                identity = processes.identify(worker.pid)
                entry = Registration(1, identity, "worker", slot=slot.id, lease=lease.id)
                stack.enter_context(registered_as(lab.pool, entry))
                workers.append(worker)
        assert all(worker.stderr.readline() == b"ready\n" for worker in workers)
        yield [worker.pid for worker in workers]


@contextmanager
def python_worker(address, session_seconds=0):
    """With `session_seconds`, it replaces one of its sessions that often."""
    command = [sys.executable, "-c", _WORKER, str(session_seconds)]
    with _running(command, stdin=subprocess.PIPE) as worker:
        worker.stdin.write(msgspec.json.encode(_login(address)))
        worker.stdin.close()
        yield worker


@contextmanager
def jvm_worker(classes, address):
    """It is handed its sessions logged in, so that it needs no JDBC driver."""
    idle, busy = (pymysql.connect(**_login(address)) for _ in range(2))
    busy._sock.setblocking(True)
    handed = {"stdin": busy._sock, "stdout": busy._sock, "pass_fds": [idle._sock.fileno()]}
    with _running(patient_command(classes, "client"), **handed) as worker:
        for connection in (idle, busy):
            connection._force_close()
        yield worker


def _login(address):
    login = {name: getattr(address, name) for name in ("host", "port", "user", "password")}
    return login | {"ssl_disabled": True}


@contextmanager
def _running(command, **streams):
    quiet = {name: it for name, it in os.environ.items() if "JAVA" not in name}
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=quiet, **streams) as worker:
        try:
            yield worker
        finally:
            worker.kill()
