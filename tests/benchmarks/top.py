"""`labdeck top` beside Dolphie, one after the other, on the same server and load."""

import sys
from itertools import product

from tests.benchmarks import meter, peers
from tests.benchmarks.figures import Figure
from tests.benchmarks.loads import CHURN, MOST_SESSIONS, described, roomy_server, sessions_held

SESSIONS = (100, 1000, MOST_SESSIONS)
LONGEST_TRUE_SECOND = 1.02


def run(work, sizes=SESSIONS, churns=(0, CHURN)):
    slowest = 0
    with roomy_server(work / "lab") as (lab, address), peers.dolphie(address, work) as dolphie:
        server, programs = lab.connect(), (peers.labdeck_top(address), dolphie)
        for sessions, churn in product(sizes, churns):
            with sessions_held(address, sessions, churn=churn):
                ours, theirs = (_measured(program, server, sessions) for program in programs)
            slowest = max(slowest, ours["refresh interval"])
            for name, unit, target in (
                ("CPU", "ms/s", 1 / 15 if sessions == MOST_SESSIONS else 1 / 20),
                ("refresh interval", "s", None),
                ("RSS", "MiB", 0.6),
                ("first row", "s", 1 / 3),
                ("key to screen, p95", "ms", 1 / 5),
                ("output a refresh", "kB", 1 / 5),
            ):
                measure = f"`top`, {described(sessions, churn)}: {name}"
                yield Figure(measure, unit, ours[name], "Dolphie", theirs[name], target)
    yield Figure("`top`: its longest interval", "s", slowest, "asked", 1, LONGEST_TRUE_SECOND)


def _measured(program, server, sessions):
    first_row = meter.first_row_seconds(program)
    with program.start() as terminal:
        meter.list_every_session(program, terminal, sessions)
        cost = meter.steady_cost(terminal, server)
        key = meter.key_p95_ms(program, terminal, cost.refresh_seconds)
    print(f"{cost.logins_per_second:.0f} of {sessions} replaced a second", file=sys.stderr)
    return {
        "CPU": cost.cpu_ms_per_second,
        "refresh interval": cost.refresh_seconds,
        "RSS": cost.rss_mib,
        "first row": first_row,
        "key to screen, p95": key,
        "output a refresh": cost.bytes_per_refresh / 1000,
    }
