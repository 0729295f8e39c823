"""The observer's effect: a fixed workload on a leased slot, with the console open and without."""

import statistics
import time

from tests.benchmarks.harness.figures import Figure
from tests.benchmarks.harness.loads import running_lab
from tests.support.labs import LABDECK, execute
from tests.support.terminal import Terminal

TURNS, TURN_SECONDS = 5, 3
ROWS = 1000


def run(work):
    with running_lab(work / "lab") as lab:
        assert lab.cli("acquire", "a").returncode == 0
        client = lab.connect()
        execute(client, "SET GLOBAL innodb_flush_log_at_trx_commit = 2")  # Not the disk's speed.
        execute(client, "CREATE TABLE counts (id INT PRIMARY KEY, n INT)")
        execute(client, f"INSERT INTO counts SELECT seq, 0 FROM seq_1_to_{ROWS}")
        alone, watched = [], []
        for _ in range(TURNS):
            alone.append(_transactions_per_second(client))
            with Terminal([LABDECK], env=lab.environment) as terminal:
                terminal.wait_for("Sessions 1 ")
                watched.append(_transactions_per_second(client))
    without = f"without it ({min(alone):,.0f} to {max(alone):,.0f})", statistics.median(alone)
    return [
        Figure("A workload with the console open", "tx/s", statistics.median(watched), *without)
    ]


def _transactions_per_second(client):
    done, deadline = 0, time.monotonic() + TURN_SECONDS
    while time.monotonic() < deadline:
        execute(client, "UPDATE counts SET n = n + 1 WHERE id = %s", [1 + done % ROWS])
        done += 1
    return done / TURN_SECONDS
