"""The full console on a large lab, one slot's snapshot, and `labdeck status`."""

import asyncio
import resource
import statistics
import subprocess
import sys
import time

from console.wiring import lab_sampler
from tests.benchmarks import meter, peers
from tests.benchmarks.figures import Figure
from tests.benchmarks.loads import mariadb_lab, roomy_server, sessions_held, slots_at_work
from tests.support.labs import LABDECK
from tests.support.rules import program
from tests.support.terminal import Terminal

SLOTS = 16
SNAPSHOTS, ROUNDS = 30, 9
CLIENT_LAUNCHES = 26


def run(work):
    with roomy_server(work / "small") as (lab, address):
        yield _status(lab, "one free slot")
        with slots_at_work(lab, lab.pool.slots, session_seconds=0.1) as workers:
            ours, batch = asyncio.run(_snapshot_cpu_ms(lab, workers)), _batch_cpu_ms(lab, workers)
        name = f"{CLIENT_LAUNCHES} `mysql` and one `lsof`"
        yield Figure(
            "One slot's snapshot, new sessions traced: CPU", "ms", ours, name, batch, 1 / 50
        )
        with peers.dolphie(address, work) as peer, sessions_held(address, 100):
            dolphie = "Dolphie, 100 sessions", _dolphie_cpu(peer, lab.connect())
    with mariadb_lab(work / "large", SLOTS) as lab:
        yield Figure(f"Console, {SLOTS} free slots: CPU", "ms/s", _console_cpu(lab, 0), *dolphie)
        with slots_at_work(lab, lab.pool.slots) as workers:
            busy = f"{SLOTS} leased slots, {len(workers)} workers"
            cpu = _console_cpu(lab, len(workers))
            yield Figure(f"Console, {busy}: CPU", "ms/s", cpu, *dolphie, 1 / 5)
            yield _status(lab, busy, rounds=3)


def _dolphie_cpu(dolphie, server):
    with dolphie.start() as terminal:
        meter.list_every_session(dolphie, terminal, 100)
        return meter.steady_cost(terminal, server).cpu_ms_per_second


def _console_cpu(lab, workers):
    wanted = f"Sessions {2 * workers} " if workers else "free"
    with Terminal([LABDECK], env=lab.environment) as terminal:
        terminal.wait_for(wanted)
        (cpu,) = meter.cpu_ms_per_second(terminal)
        assert wanted in terminal.text() and "unknown" not in terminal.text(), terminal.text()
    return cpu


async def _snapshot_cpu_ms(lab, workers):
    spent = []
    async with lab_sampler(lab.lab()) as sampler:
        for _ in range(SNAPSHOTS):
            await asyncio.sleep(0.2)  # Longer than anything is cached, and than a session lasts.
            began = time.process_time()
            snapshot = await sampler.sample()
            spent.append(time.process_time() - began)
    assert {session.pid for session in snapshot.sessions} >= set(workers), snapshot
    return 1000 * statistics.median(spent)


def _batch_cpu_ms(lab, workers):
    login = f"--defaults-file={lab.pool.slot('a').source.base / 'client.cnf'}"
    client = [program("mysql"), login, "-NBe", "SELECT * FROM information_schema.PROCESSLIST"]
    lsof = ["lsof", "-nP", "-a", "-p", str(workers[0]), "-iTCP", "-FpnT"]

    def once():
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        for command in (*[client] * CLIENT_LAUNCHES, lsof):
            subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    return 1000 * statistics.median(once() for _ in range(5))


def _status(lab, state, rounds=ROUNDS):
    status = [LABDECK, f"--config={lab.config}", "status", "--json"]
    imports = [sys.executable, "-c", "import aiomysql, psutil"]
    turns = [(_wall_ms(status), _wall_ms(imports)) for _ in range(rounds)]
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    return Figure(f"`status --json`, {state}", "ms", ours, "importing aiomysql, psutil", theirs, 2)


def _wall_ms(command):
    began = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return 1000 * (time.perf_counter() - began)
