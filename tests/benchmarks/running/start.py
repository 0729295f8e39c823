"""`labdeck run command -- true` by the clock, from launch to exit, on servers that are running.

Each round freezes a small folder that has changed. The figures are medians of alternating rounds.
"""

import statistics

from tests.benchmarks.harness import meter
from tests.benchmarks.harness.figures import Figure
from tests.benchmarks.harness.loads import ENGINES, running_lab
from tests.support.labs import LABDECK
from tests.support.projects import project

ROUNDS = 5


def run(work):
    folder = project(work / "project", {"a.txt": ""})
    for engine, name in ENGINES.items():
        with running_lab(work / engine, engine=engine) as lab:
            where = ("--config", lab.config, "--repo", folder)
            whole = [LABDECK, "run", "command", *where, "--", "true"]
            rounds = []
            for number in range(1 + ROUNDS):  # The first warms the lab.
                (folder / "a.txt").write_text(f"{engine} {number}")
                rounds.append((meter.wall_ms(whole), meter.wall_ms(meter.DRIVER_IMPORTS)))
        ours, theirs = map(statistics.median, zip(*rounds[1:], strict=True))
        baseline = "importing asyncmy, psutil", theirs
        yield Figure("`run command -- true`", "ms", ours, *baseline, 4, name)
