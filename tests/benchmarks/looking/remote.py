"""The console over SSH with 200 ms added to the link, beside the same console run locally."""

import math
import random
import time
from contextlib import ExitStack

from tests.benchmarks.harness.figures import Figure
from tests.support.labs import LABDECK, LabUnderTest
from tests.support.relay import Relay
from tests.support.session_load import session_load
from tests.support.sshd import SshClient, Sshd
from tests.support.terminal import Terminal, percentile

SESSIONS = 100
ROUND_TRIP_SECONDS = 0.2
BUDGET_BYTES_PER_SECOND = 2000
WINDOW_SECONDS = 15
PRESSES = 200
# One column of the session table. Only the cursor changes its background.
CURSOR_CELLS = (4, 0, 5, 30)


def run(work):
    with ExitStack() as stack:
        lab = LabUnderTest.create(work / "lab", "mariadb", slots=2)
        stack.callback(lab.destroy)
        lab.sql(f"SET GLOBAL max_connections = {2 * SESSIONS}")
        assert lab.cli("acquire", "a").returncode == 0
        address = lab.pool.slot("a").address("source")
        sshd = stack.enter_context(Sshd(work / "sshd"))
        sshd.install_labdeck(LABDECK, lab.config)
        relay = stack.enter_context(Relay(sshd.port, round_trip=ROUND_TRIP_SECONDS))
        client = SshClient(work / "client")
        client.add("rig", sshd, port=relay.port)

        with session_load(address, SESSIONS, busy=0):
            environment = lab.environment | client.environment
            local = stack.enter_context(Terminal([LABDECK], env=environment))
            remote = stack.enter_context(Terminal([LABDECK, "--host=rig"], env=environment))
            for terminal in (local, remote):
                _open_sessions(terminal)
            here, there = _key_latencies(local, remote)
            resting = _bytes_per_second(relay, remote)
            plain = len(lab.cli("status", "--json").stdout)
        with session_load(address, SESSIONS, busy=0.1):
            remote.wait_for("SLEEP(")
            busy = _bytes_per_second(relay, remote)

    keys = [
        Figure(
            f"Key to screen, p{share}, over SSH with 200 ms added",
            "ms",
            percentile(there, share / 100),
            "the local console",
            percentile(here, share / 100),
            at_most=1.2,
        )
        for share in (50, 95)
    ]
    link = f"SSH traffic, both ways, {SESSIONS} sessions"
    return [
        *keys,
        Figure(f"{link} at rest", "B/s", resting, "the budget", BUDGET_BYTES_PER_SECOND, 1.0),
        Figure(f"{link}, a tenth busy", "B/s", busy, "plain JSON at rest", plain),
    ]


def _open_sessions(terminal):
    terminal.wait_for("leased")
    terminal.send("2")
    terminal.wait_for(lambda screen: screen.count("Sleep") > 20)
    terminal.pump(2)


def _key_latencies(*terminals):
    """The consoles take turns, so that the machine's other load falls on both alike."""
    gaps, samples = random.Random(0), [[] for _ in terminals]
    for number in range(PRESSES):
        for terminal, timed in zip(terminals, samples, strict=True):
            terminal.pump(gaps.uniform(0.05, 0.15))
            timed.append(terminal.press(("down", "up")[number % 2], CURSOR_CELLS, "bg"))
            assert math.isfinite(timed[-1]), f"a key moved no cursor:\n{terminal.text()}"
    return samples


def _bytes_per_second(relay, terminal):
    began, before, drawn = time.monotonic(), relay.bytes_up + relay.bytes_down, terminal.text()
    terminal.pump(WINDOW_SECONDS)
    carried = relay.bytes_up + relay.bytes_down - before
    assert relay.accepted == 1 and terminal.text() != drawn, "the link was not live throughout"
    return carried / (time.monotonic() - began)
