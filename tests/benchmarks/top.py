"""`labdeck top` beside Dolphie, one after the other, on the same server and load."""

from itertools import product

from tests.benchmarks import meter, peers
from tests.benchmarks.figures import Figure
from tests.benchmarks.loads import CHURN, MOST_SESSIONS, described, roomy_server, sessions_held

SESSIONS = (100, 1000, MOST_SESSIONS)


def run(work, sizes=SESSIONS, churns=(0, CHURN)):
    with roomy_server(work / "lab") as (lab, address), peers.dolphie(address, work) as dolphie:
        server, programs = lab.connect(), (peers.labdeck_top(address), dolphie)
        for sessions, churn in product(sizes, churns):
            with sessions_held(address, sessions, churn=churn):
                ours, theirs = (_measured(program, server, sessions) for program in programs)
            assert ours[1] < 1.05, f"labdeck refreshed only every {ours[1]:.2f} s"
            targets = {
                ("CPU", "ms/s"): 1 / 15 if sessions == MOST_SESSIONS else 1 / 20,
                ("refresh interval", "s"): None,
                ("RSS", "MiB"): 0.6,
                ("first row", "s"): 1 / 3,
                ("key to screen, p95", "ms"): 1 / 5,
                ("bytes a refresh", "kB"): 1 / 5,
            }
            for ((name, unit), target), a, b in zip(targets.items(), ours, theirs, strict=True):
                measure = f"`top`, {described(sessions, churn)}: {name}"
                yield Figure(measure, unit, a, "Dolphie", b, target)


def _measured(program, server, sessions):
    first_row = meter.first_row_seconds(program)
    with program.start() as terminal:
        meter.list_every_session(program, terminal, sessions)
        cost = meter.steady_cost(terminal, server)
        key = meter.key_p95_ms(program, terminal)
    kilobytes = cost.bytes_per_refresh / 1000
    return cost.cpu_ms_per_second, cost.refresh_seconds, cost.rss_mib, first_row, key, kilobytes
