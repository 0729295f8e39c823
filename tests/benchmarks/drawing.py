"""What writing changed lines past Textual's compositor saves, with all else the same."""

import dataclasses
import sys

from tests.benchmarks import meter, peers
from tests.benchmarks.figures import Figure
from tests.benchmarks.loads import CHURN, roomy_server, sessions_held

SESSIONS = 100
COMPOSITED = """
from screens.entry.main import main
from screens.terminal.canvas import Canvas
paint = Canvas.paint
Canvas.paint = lambda self, lines, theme, width, write: paint(self, lines, theme, width)
main()
"""


def run(work):
    with roomy_server(work / "lab") as (lab, address):
        direct, server = peers.labdeck_top(address), lab.connect()
        command = [sys.executable, "-c", COMPOSITED, *direct.command[1:]]
        programs = (direct, dataclasses.replace(direct, command=command))
        with sessions_held(address, SESSIONS, churn=CHURN):
            ours, theirs = (_measured(program, server) for program in programs)
    for (name, unit), direct in ours.items():
        yield Figure(f"Direct drawing: {name}", unit, direct, "composited", theirs[name, unit], 1)


def _measured(program, server):
    with program.start() as terminal:
        meter.list_every_session(program, terminal, SESSIONS)
        cost = meter.steady_cost(terminal, server)
        key = meter.key_p95_ms(program, terminal, cost.refresh_seconds)
    return {("CPU", "ms/s"): cost.cpu_ms_per_second, ("key to screen, p95", "ms"): key}
