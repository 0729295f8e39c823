"""What writing changed lines past Textual's compositor saves, with all else the same."""

import dataclasses
import sys

from tests.benchmarks.harness import meter, peers
from tests.benchmarks.harness.figures import Figure
from tests.benchmarks.harness.loads import CHURN, roomy_server, sessions_held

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
            ours, theirs = (meter.in_use(program, server, SESSIONS) for program in programs)
    for (name, unit), direct in ours.items():
        yield Figure(f"Direct drawing: {name}", unit, direct, "composited", theirs[name, unit], 1)
