"""What a sweep costs: a trial, the relay, and `compare`. All on one MariaDB slot.

A trial is the time from one trial's start to the next one's, as the median of a sweep of a small
Python copier. Its baseline is the median of `reset` as an action in this process, with no start-up,
plus the median time for which the worker ran in those trials.

The relay carries autocommitted one-row INSERTs from PyMySQL in another process, with a trial's own
listener. Rounds through it and rounds without it alternate. The second figure has the server's
syncs switched off, where the relay's share is as large as it can be.

`compare` is the command, on two tables of 5 million rows and four columns, with 1,000 wrong rows.
Its figure is the process's peak RSS.
"""

import asyncio
import json
import subprocess
import sys
import time
from itertools import pairwise
from statistics import median

from console.lab.servers.checkpoint_actions import reset, save_checkpoint
from console.suites.faults.records import Aim, Trial
from console.suites.faults.relay.relay import relay_to
from console.suites.faults.trials.tap import Tap, Taps
from tests.benchmarks.harness.figures import Figure
from tests.benchmarks.harness.loads import running_lab
from tests.support.labs import LABDECK
from tests.support.sweeps import sweep, write_plan
from tests.support.waiting import finish

ROWS, INSERTS, ROUNDS = 5_000_000, 1500, 3
_INSERTER = """
import os, sys, time, pymysql
connection = pymysql.connect(
    host="127.0.0.1", port=int(sys.argv[1]), user=os.environ["USER"], password=os.environ["WORD"],
    database="pekko_test_shared_wire", autocommit=True,
)
cursor, began = connection.cursor(), time.perf_counter()
for number in range(int(sys.argv[2])):
    cursor.execute("INSERT INTO t (n, note) VALUES (%s, %s)", (number, f"note {number}"))
print(time.perf_counter() - began)
"""
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024, file=sys.stderr)
"""


def run(work):
    with running_lab(work / "lab") as lab:
        yield _trial(lab, work)
        yield from _relay(lab)
        yield _compare(lab)


def _trial(lab, work):
    plan = write_plan(work, "sound", batches=3, sweep={"faults": ["kill-after", "lose-reply"]})
    done, trials = sweep(lab, plan, "--slots", "a")
    assert done.returncode == 0, done.stdout
    swept = [it for it in trials.values() if it.get("cell")]
    each = median(b["started_ns"] - a["started_ns"] for a, b in pairwise(swept)) / 1e9
    own = median(sum(s["ended_ns"] - s["started_ns"] for s in it["starts"]) for it in swept) / 1e9
    assert lab.cli("acquire", "a").returncode == 0
    finish(save_checkpoint(lab.lab(), slot="a", name="mark"))
    resets = []
    for _ in range(ROUNDS):
        began = time.monotonic()
        finish(reset(lab.lab(), slot="a", to="mark"))
        resets.append(time.monotonic() - began)
    return Figure("A trial", "s", each, "a reset and the worker", median(resets) + own, 1.3)


def _relay(lab):
    lab.sql("CREATE TABLE t (id SERIAL, n INT, note TEXT)")
    for syncs, name, target in ((1, "", 2), (0, ", with no syncs", None)):
        lab.sql(f"SET GLOBAL innodb_flush_log_at_trx_commit = {syncs}")
        direct, relayed = finish(_microseconds_an_insert(lab))
        yield Figure(f"A relayed transaction{name}", "µs", relayed, "direct", direct, target)


async def _microseconds_an_insert(lab):
    server, taps = lab.pool.slot("a").address("source"), Taps(Trial(1, Aim(""), False, None, 0))

    async def through(port):
        argv = (sys.executable, "-c", _INSERTER, str(port), str(INSERTS))
        login = {"USER": server.user, "WORD": server.password}
        client = await asyncio.create_subprocess_exec(*argv, env=login, stdout=subprocess.PIPE)
        return float((await client.communicate())[0]) / INSERTS * 1e6

    async with relay_to(server.port, Tap(taps, "source", frozenset()), pool=lab.pool) as relay:
        rounds = [(await through(server.port), await through(relay.port)) for _ in range(ROUNDS)]
    assert [it.commits for it in taps.shapes()] == [ROUNDS * INSERTS]
    return map(median, zip(*rounds, strict=True))


def _compare(lab):
    for role, shift in (("source", 0), ("state", 1)):
        connection = lab.connect(role=role)
        connection.query("SET sql_log_bin = 0")
        connection.query(
            "CREATE TABLE big ENGINE=MyISAM AS SELECT seq AS id, MD5(seq) AS note,"
            f" seq / 7 + {shift} * (seq % 5000 = 0) AS amount,"
            f" TIMESTAMP('2026-01-01') + INTERVAL seq SECOND AS at FROM seq_1_to_{ROWS}"
        )
    tables = ("--source", "pekko_test_shared_wire.big", "--state", "pekko_test_shared_state.big")
    where = ("--config", lab.config, "--owner", "tester", "--json")
    command = (sys.executable, "-c", _PEAK, LABDECK, "compare", "a", *tables, "--key", "id", *where)
    done = subprocess.run(command, capture_output=True, text=True)
    found = json.loads(done.stdout)
    assert (found["state_rows"], found["differing"]) == (ROWS, ROWS // 5000), found
    peak = float(done.stderr.split()[-1])
    return Figure("`compare`: peak RSS", "MiB", peak, "allowed", 1024, 1)
