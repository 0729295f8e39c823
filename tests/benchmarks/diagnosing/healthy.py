"""A soak: ten minutes of healthy work at 100 sessions on each engine, which must raise nothing.

The clients ramp up while they are watched. They move stock between a few rows in a fixed order,
so that they often wait briefly and never deadlock; they also read, and now and then reconnect.
Only a few are in a transaction at once, or a stall of this process would make a real pile-up. Each
case gives the longest transaction: past 1.5 s, the machine was too busy for the work to be healthy.
"""

import asyncio
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, aclosing

from tests.benchmarks.harness.figures import Figure
from tests.support.incidents import bump
from tests.support.stages import ENGINES, staged

SECONDS, SESSIONS, HOT_ROWS, AT_ONCE, RAMP_SECONDS = 600, 100, 12, 6, 10


def run(work, seconds=SECONDS):
    over = threading.Event()
    with ExitStack() as stack:
        stages = [stack.enter_context(staged(work / it, it)) for it in ENGINES]
        threads = stack.enter_context(ThreadPoolExecutor(len(stages) * SESSIONS))
        stack.callback(over.set)
        clients = [
            [threads.submit(_work, stage, number, over, turns) for number in range(SESSIONS)]
            for stage, turns in ((it, threading.Semaphore(AT_ONCE)) for it in stages)
        ]
        results = asyncio.run(_watch_all(stages, seconds))
        over.set()
        longest = [max(it.result() for it in each) for each in clients]
    for stage, most, (looks, waiting, raised) in zip(stages, longest, results, strict=True):
        assert waiting, "no look met a wait, so this shows nothing"
        for message in raised[:5]:
            print(f"{stage.engine}: {message}", file=sys.stderr)
        how = f"{waiting} looks met a wait; longest transaction {most:.1f} s"
        case = f"{stage.engine} ({how})"
        yield Figure("Diagnoses of healthy work", "", len(raised), "looks", looks, 0, case)


def _work(stage, number, over, turns):
    chance, longest = random.Random(number), 0
    over.wait(RAMP_SECONDS * number / SESSIONS)
    while not over.is_set():
        client = stage.client()
        while not over.wait(chance.uniform(0.5, 3.5)) and chance.random() > 0.02:
            first, second = sorted(chance.sample(range(HOT_ROWS), 2))
            with turns:
                began = time.monotonic()
                client.run("BEGIN", bump(first))
                time.sleep(chance.uniform(0, 0.03))
                client.run(bump(second), "COMMIT")
                longest = max(longest, time.monotonic() - began)
            client.run("SELECT SUM(n) FROM stock")
        client.close()
    return longest


async def _watch_all(stages, seconds):
    return await asyncio.gather(*(_watch(it, seconds) for it in stages))


async def _watch(stage, seconds):
    looks, waiting, raised, end = 0, 0, [], time.monotonic() + seconds
    async with aclosing(stage.origin(interval_seconds=1).snapshots()) as snapshots:
        while time.monotonic() < end:
            snapshot = await anext(snapshots)
            looks += any(it.state == "watched" for it in snapshot.servers)
            waiting += any(it.lock_waits for it in snapshot.servers)
            raised += (it.message for it in snapshot.diagnoses)
    return looks, waiting, raised
