"""Servers and their clients. Clients run in other processes, so that they delay no time stamp."""

import multiprocessing
import resource
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import msgspec

from console.lab.leases import store
from console.lab.pool import ROLES
from console.lab.slots.registry import Registration, registered_as
from probes.host import processes
from tests.support.labs import LabUnderTest
from tests.support.session_load import session_load

CHURN = 0.1
MOST_SESSIONS = 5000
_WORKER = """
import json, sys, time, pymysql
login, lifetime = json.loads(input()), float(sys.argv[1])
idle, busy = pymysql.connect(**login), pymysql.connect(**login)
print(flush=True)
while True:
    busy.query(f"SELECT SLEEP({lifetime or 1}), {time.time()}")
    if lifetime:
        old, busy = busy, pymysql.connect(**login)
        old.close()
"""


def described(sessions, churn):
    return f"{sessions:,} sessions" + (", churn" if churn else "")


@contextmanager
def mariadb_lab(folder, slots=1):
    lab = LabUnderTest.create(folder, "mariadb", slots)
    try:
        yield lab
    finally:
        lab.destroy()


@contextmanager
def roomy_server(folder):
    """A lab whose first source takes thousands of sessions, and that server's address."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * MOST_SESSIONS), hard))
    with mariadb_lab(folder) as lab:
        lab.kill_server()
        slot = lab.pool.slot("a")
        with (slot.source.base / "server.cnf").open("a") as options:
            options.write(f"max-connections={MOST_SESSIONS + 100}\n")
        lab.start_servers()
        yield lab, slot.address("source")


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


@contextmanager
def slots_at_work(lab, slots, session_seconds=0):
    """Lease the slots, and give each server a registered worker with two sessions.

    With `session_seconds`, each worker replaces one of its sessions that often. Gives the pids.
    """
    with ExitStack() as stack:
        workers = []
        for slot in slots:
            with lab.pool.lock():
                lease = store.create(lab.pool, slot.id, "tester", store.LeaseNote(1))
            stack.callback(store.remove, lab.pool, lease)
            for role in ROLES:
                worker = stack.enter_context(_worker(slot.address(role), session_seconds))
                identity = processes.identify(worker.pid)
                entry = Registration(1, identity, "worker", slot=slot.id, lease=lease.id)
                stack.enter_context(registered_as(lab.pool, entry))
                workers.append(worker)
        assert all(worker.stdout.readline() for worker in workers)
        yield [worker.pid for worker in workers]


@contextmanager
def _worker(address, session_seconds):
    command = [sys.executable, "-c", _WORKER, str(session_seconds)]
    login = {name: getattr(address, name) for name in ("host", "port", "user", "password")}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        try:
            worker.stdin.write(msgspec.json.encode(login | {"ssl_disabled": True}))
            worker.stdin.close()
            yield worker
        finally:
            worker.kill()
