"""What watching costs a server in trouble, and how soon the cause shows.

Cost: the server's own CPU during one look, at one a second, against a plain read of its process
list, its transactions and 2,000 waits, in turns. Then `top` runs in a terminal, for its refresh
and for what it leaves behind. Incidents: from the strike until the cause is on an 80x24 screen,
with no key; for a restart and a full server, from the moment when the server is so. The three
engines' incidents run side by side.
"""

import asyncio
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import pairwise

from console.watch.recording.reader import Recording
from probes.mysql.observer import Observer
from probes.postgres.observer import Observer as PostgresObserver
from tests.benchmarks.harness.figures import Figure
from tests.benchmarks.harness.loads import allow_open_files, hot_row
from tests.support import incidents
from tests.support.incidents import bump
from tests.support.labs import LABDECK
from tests.support.stages import ENGINES, staged
from tests.support.terminal import Terminal

CROWD, LOOKS, WATCHING_SECONDS = 500, 4, 5.2
_MYSQL_LISTS = ("SHOW FULL PROCESSLIST", "SELECT * FROM information_schema.INNODB_TRX")
PLAIN = {
    "mysql": (*_MYSQL_LISTS, "SELECT * FROM performance_schema.data_lock_waits LIMIT 2000"),
    "mariadb": (*_MYSQL_LISTS, "SELECT * FROM information_schema.INNODB_LOCK_WAITS LIMIT 2000"),
    "postgresql": ("SELECT * FROM pg_stat_activity", "SELECT * FROM pg_locks LIMIT 2000"),
}
_LEFT_OUT = (incidents.named_lock, incidents.broken_replica)
_TIMED_FROM_THEIR_END = (incidents.restart, incidents.full_server)


def run(work):
    allow_open_files(4096)
    with ExitStack() as stack, ThreadPoolExecutor() as threads:

        def start(engine):
            return stack.enter_context(staged(work / engine, engine, limit=CROWD + 20))

        stages = list(threads.map(start, ENGINES))
        for stage in stages:
            for scene in (_open_transactions, _hot_row):
                yield from _cost(stage, scene(stage), work / f"{stage.engine}{scene.__name__}.rec")
                stage.reset()
        for figures in threads.map(lambda stage: list(_incidents(stage)), stages):
            yield from figures


def _hot_row(stage):
    hot_row(stage, CROWD)
    return f"{CROWD} waiters on one row"


def _open_transactions(stage):
    for row in range(CROWD):
        stage.client("BEGIN", bump(row))
    stage.waiter(bump(0))
    return f"1 waiter among {CROWD} transactions"


def _cost(stage, scene, recording):
    name, reader = f"{stage.engine}, {scene}", stage.client()
    ours, plain = asyncio.run(_in_turns(stage, reader))
    yield Figure("A look at a stuck server: its CPU", "ms", ours, "a plain read", plain, 3, name)
    before = _sessions(stage, reader)
    with Terminal([LABDECK, "top", stage.url, f"--record={recording}"], 80, 24) as terminal:
        terminal.wait_for("blocks")
        terminal.pump(WATCHING_SECONDS)
        terminal.send("q")
        terminal.wait_for_exit()
    time.sleep(0.2)
    left = len(_sessions(stage, reader) - before)
    seen = (server for it in Recording(recording) for server in it.servers)
    looks = sorted({it.observed_ns for it in seen if it.state == "watched"})
    refresh = statistics.mean(later - earlier for earlier, later in pairwise(looks[1:])) / 1e9
    yield Figure("Refresh on a stuck server", "s", refresh, "asked", 1, 1.1, name)
    yield Figure("Sessions left on it after quitting", "", left, "it had", 1, 0, name)


async def _in_turns(stage, reader):
    observer = (PostgresObserver if stage.engine == "postgresql" else Observer)("", stage.address)
    await observer.read()
    ours, plain = [], []
    for _ in range(LOOKS):
        await asyncio.sleep(0.5)
        before = stage.cpu_seconds()
        reader.run(*PLAIN[stage.engine])
        plain.append(stage.cpu_seconds() - before)
        await asyncio.sleep(0.5)
        before = stage.cpu_seconds()
        reading = await observer.read()
        ours.append(stage.cpu_seconds() - before)
        assert all(it.blocking for it in reading.lock_waits) and reading.lock_waits, reading.gaps
    await observer.close()
    return 1000 * statistics.mean(ours), 1000 * statistics.mean(plain)


def _sessions(stage, reader):
    clients = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend'"
    listed = reader.run(clients if stage.engine == "postgresql" else "SHOW PROCESSLIST")
    return {row[0] for row in listed}


def _incidents(stage):
    for engine, incident in incidents.INCIDENTS:
        if engine == stage.engine and incident not in _LEFT_OUT:
            seconds = _seconds_to_show(stage, incident)
            case = f"{engine}, {incident.__name__.replace('_', ' ')}"
            if incident is incidents.connection_leak:
                full = stage.limit * incidents.LEAK_SECONDS
                yield Figure("A leak on screen", "s", seconds, "server full", full, 1, case)
            else:
                yield Figure("Any other cause on screen", "s", seconds, "allowed", 3, 1, case)
            stage.reset()


def _seconds_to_show(stage, incident):
    with closing(incident(stage)) as steps, Terminal([LABDECK, "top", next(steps)], 80, 24) as top:
        top.wait_for("running")
        struck = time.monotonic()
        words = next(steps).words
        struck = time.monotonic() if incident in _TIMED_FROM_THEIR_END else struck
        shown = top.wait_for(lambda screen: all(it in " ".join(screen.split()) for it in words))
    return shown - struck
