"""A soak: ten minutes of healthy work at 100 sessions on each engine, which must raise nothing.

The clients ramp up while they are watched. They move stock between a few rows in a fixed order,
so that they often wait briefly and never deadlock; they also read, and now and then reconnect.
"""

import asyncio
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, aclosing

from tests.benchmarks.figures import Figure
from tests.support.incidents import bump
from tests.support.stages import ENGINES, staged

SECONDS, SESSIONS, HOT_ROWS, RAMP_SECONDS = 600, 100, 12, 10


def run(work, seconds=SECONDS):
    over = threading.Event()
    with ExitStack() as stack:
        stages = [stack.enter_context(staged(work / it, it)) for it in ENGINES]
        threads = stack.enter_context(ThreadPoolExecutor(len(stages) * SESSIONS))
        stack.callback(over.set)
        clients = [threads.submit(_work, it, n, over) for it in stages for n in range(SESSIONS)]
        results = asyncio.run(_watch_all(stages, seconds))
        over.set()
        for client in clients:
            client.result()
    for stage, (looks, waiting, raised) in zip(stages, results, strict=True):
        assert waiting, "no look met a wait, so this shows nothing"
        for message in raised[:5]:
            print(f"{stage.engine}: {message}", file=sys.stderr)
        measure = f"{stage.engine}, {SESSIONS} healthy sessions ({waiting} looks met a wait)"
        yield Figure(f"{measure}: diagnoses", "", len(raised), "looks", looks, 0)


def _work(stage, number, over):
    chance = random.Random(number)
    over.wait(RAMP_SECONDS * number / SESSIONS)
    while not over.is_set():
        client = stage.client()
        while not over.wait(chance.uniform(0.2, 1.8)) and chance.random() > 0.02:
            first, second = sorted(chance.sample(range(HOT_ROWS), 2))
            client.run("BEGIN", bump(first))
            time.sleep(chance.uniform(0, 0.03))
            client.run(bump(second), "COMMIT", "SELECT SUM(n) FROM stock")
        client.close()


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
