"""`labdeck top` beside Dolphie, one after the other, on the same server and load."""

from tests.benchmarks.harness import meter, peers
from tests.benchmarks.harness.figures import Figure
from tests.benchmarks.harness.loads import ENGINES, MOST_SESSIONS, roomy_server, sessions_held

SESSIONS = (100, 1000, MOST_SESSIONS)
_dolphie_cpu = {}


def run(work, sizes=SESSIONS):
    for engine, name in ENGINES.items():
        with roomy_server(work / engine, engine) as (lab, address):
            for sessions in sizes:
                with peers.dolphie(address, work) as dolphie, sessions_held(address, sessions):
                    programs = peers.labdeck_top(address), dolphie
                    ours, theirs = (_measured(it, lab, sessions) for it in programs)
                _dolphie_cpu[engine, sessions] = theirs["CPU"]
                for measure, unit, target in (
                    ("CPU", "ms/s", 1 / 50),
                    ("RSS", "MiB", 0.55),
                    ("first row", "s", 1 / 4),
                    ("refresh interval", "s", None),
                ):
                    title = f"`top` on {name}: CPU" if measure == "CPU" else f"`top`: {measure}"
                    case = f"{sessions:,}" if measure == "CPU" else f"{name}, {sessions:,}"
                    pair = ours[measure], "Dolphie", theirs[measure]
                    yield Figure(title, unit, *pair, target, case)


def dolphie_cpu(work, engine, sessions=SESSIONS[0]):
    """As `run` saw it, or measured now."""
    if (engine, sessions) not in _dolphie_cpu:
        with (
            roomy_server(work / f"one-{engine}", engine) as (lab, address),
            peers.dolphie(address, work) as dolphie,
            sessions_held(address, sessions),
        ):
            _dolphie_cpu[engine, sessions] = _measured(dolphie, lab, sessions)["CPU"]
    return _dolphie_cpu[engine, sessions]


def _measured(program, lab, sessions):
    with meter.started_and_timed(program) as (terminal, first_row), lab.connect() as server:
        meter.list_every_session(program, terminal, sessions)
        cost = meter.steady_cost(terminal, server)
    return {
        "CPU": cost.cpu_ms_per_second,
        "RSS": cost.rss_mib,
        "first row": first_row,
        "refresh interval": cost.refresh_seconds,
    }
