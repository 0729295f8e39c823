"""`labdeck top` and its server together, while 500 sessions wait for one row.

Dolphie has its process list and its one lock panel open, which lists metadata locks. The server's
CPU is all that it uses in the window, for its waiters too.
"""

import re
import sys

from tests.benchmarks.harness import meter, peers
from tests.benchmarks.harness.figures import Figure
from tests.benchmarks.harness.loads import ENGINES, allow_open_files, hot_row
from tests.support.stages import staged


def run(work, waiters=500):
    allow_open_files(4096)
    for engine, name in ENGINES.items():
        with (
            staged(work / engine, engine, limit=waiters + 20) as stage,
            peers.dolphie(stage.address, work, "processlist,metadata_locks") as dolphie,
        ):
            hot_row(stage, waiters)
            ours = _cpu(peers.labdeck_top(stage.address), stage, rf"blocks {waiters}\b")
            theirs = _cpu(dolphie, stage, r"Metadata Locks \([1-9]")
        yield Figure(
            "`top` and its server in a pile-up: CPU", "ms/s", ours, "Dolphie", theirs, 1 / 10, name
        )


def _cpu(program, stage, shown):
    with program.start() as terminal:
        terminal.wait_for(re.compile(shown).search, meter.PATIENCE_SECONDS)
        terminal.pump(meter.WARM_UP_SECONDS)
        cost = meter.steady_cost(terminal, stage.client().raw, stage.cpu_seconds)
    print(f"{stage.engine}, {program.command[0]}: {cost}", file=sys.stderr)
    return cost.cpu_ms_per_second + cost.server_cpu_ms_per_second
