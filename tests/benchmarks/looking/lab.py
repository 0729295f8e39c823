"""One slot's snapshot, with new sessions to trace, and `labdeck status`."""

import asyncio
import resource
import statistics
import subprocess
import time
from functools import partial

from console.wiring import lab_sampler
from tests.benchmarks.harness import meter
from tests.benchmarks.harness.figures import Figure
from tests.benchmarks.harness.loads import python_worker, running_lab, slots_at_work
from tests.support.labs import LABDECK
from tests.support.rules import program

SNAPSHOTS, ROUNDS = 30, 9
CLIENT_LAUNCHES = 26


def run(work):
    with running_lab(work / "small") as lab:
        yield status(lab, "one free slot")
        with slots_at_work(
            lab, lab.pool.slots, partial(python_worker, session_seconds=0.1)
        ) as pids:
            ours, batch = asyncio.run(_snapshot_cpu_ms(lab, pids)), _batch_cpu_ms(lab, pids)
        name = f"{CLIENT_LAUNCHES} `mysql` and one `lsof`"
        yield Figure("One slot's snapshot: CPU", "ms", ours, name, batch, 1 / 50)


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


def status(lab, state, case="", rounds=ROUNDS):
    commands = [LABDECK, f"--config={lab.config}", "status", "--json"], meter.DRIVER_IMPORTS
    turns = [tuple(map(meter.wall_ms, commands)) for _ in range(rounds)]
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    baseline = "importing asyncmy, psutil", theirs
    return Figure(f"`status --json`, {state}", "ms", ours, *baseline, 2, case)
