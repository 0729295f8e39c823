"""How `labdeck top` and Dolphie answer keys and how much they write, with churn, on MariaDB."""

from tests.benchmarks.harness import meter, peers
from tests.benchmarks.harness.figures import Figure
from tests.benchmarks.harness.loads import CHURN, roomy_server, sessions_held


def run(work, sessions=1000):
    with (
        roomy_server(work / "lab") as (lab, address),
        peers.dolphie(address, work) as dolphie,
        sessions_held(address, sessions, churn=CHURN),
    ):
        programs, server = (peers.labdeck_top(address), dolphie), lab.connect()
        ours, theirs = (meter.in_use(it, server, sessions) for it in programs)
    for ((name, unit), own), target in zip(ours.items(), (1 / 50, 1 / 5, 1 / 5), strict=True):
        yield Figure(f"`top` with churn: {name}", unit, own, "Dolphie", theirs[name, unit], target)
