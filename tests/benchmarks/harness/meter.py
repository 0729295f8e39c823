"""What a program that lists sessions costs, seen from its terminal and from the server."""

import operator
import random
import re
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass

import psutil

from tests.support.labs import execute
from tests.support.terminal import percentile

STARTS, PATIENCE_SECONDS = 3, 180
WARM_UP_SECONDS, WINDOW_SECONDS = 1.5, 8
PRESSES, PRESSING_SECONDS, KEY_TIMEOUT_SECONDS = 40, 20, 15
ID_CELLS = (0, 12, 10, 24)
DRIVER_IMPORTS = (sys.executable, "-c", "import asyncmy, psutil")


@dataclass(frozen=True)
class Cost:
    cpu_ms_per_second: float
    server_cpu_ms_per_second: float
    rss_mib: float
    bytes_per_refresh: float
    refresh_seconds: float


def cpu_seconds(terminal):
    """Of the program and its children. Linux gives its own share finer than in 10 ms ticks."""
    if sys.platform != "linux":
        return terminal.usage()[0]
    process = psutil.Process(terminal.pid)
    living = sum(sum(child.cpu_times()[:4]) for child in process.children(recursive=True))
    own_clock = ~terminal.pid << 3 | 2  # As clock_getcpuclockid(3) makes it.
    return time.clock_gettime(own_clock) + sum(process.cpu_times()[2:4]) + living


def cpu_ms_per_second(*terminals):
    """Of programs that write little, over one window."""
    time.sleep(WARM_UP_SECONDS)
    before = [cpu_seconds(terminal) for terminal in terminals]
    time.sleep(WINDOW_SECONDS)
    used = [cpu_seconds(it) - cpu for it, cpu in zip(terminals, before, strict=True)]
    for terminal in terminals:
        terminal.catch_up()  # It fails if the program has ended.
    return [1000 * cpu / WINDOW_SECONDS for cpu in used]


def wall_ms(command):
    began = time.perf_counter()
    subprocess.run(command, capture_output=True, check=True)
    return 1000 * (time.perf_counter() - began)


def shows_a_session(screen):
    return re.search(r"(?i)SELECT (pg_)?SLEEP", screen)


def _shows_only_idle_sessions(screen):
    return screen.count("Sleep") > 30 and not shows_a_session(screen)


def seconds_to(wanted, start):
    """From the launch of a program until it shows something."""
    with start() as terminal:
        return terminal.wait_for(wanted) - terminal.started


@contextmanager
def started_and_timed(program):
    """The last of a few starts, and their median time to a first row."""
    seconds = [seconds_to(shows_a_session, program.start) for _ in range(STARTS - 1)]
    with program.start() as terminal:
        seconds.append(terminal.wait_for(shows_a_session) - terminal.started)
        yield terminal, statistics.median(seconds)


def list_every_session(program, terminal, sessions):
    def all_listed(screen):
        count = re.search(r"(?:Sessions |Processlist \()(\d+)", screen)
        return count and int(count[1]) >= 0.95 * sessions

    terminal.wait_for(shows_a_session)
    terminal.send(program.show_idle)
    terminal.wait_for(all_listed, PATIENCE_SECONDS)
    terminal.pump(WARM_UP_SECONDS)


def steady_cost(terminal, server, server_cpu_seconds=lambda: 0):
    """Over one window, while nobody types. `server` is a connection."""

    def refreshes():
        """Both programs ask for the server's status once a refresh."""
        return int(execute(server, "SHOW GLOBAL STATUS LIKE 'Com_show_status'")[0][1])

    def totals():
        return time.monotonic(), cpu_seconds(terminal), server_cpu_seconds(), len(terminal.output)

    asked, before = refreshes(), totals()
    terminal.pump(WINDOW_SECONDS)
    seconds, own, servers, written = map(operator.sub, totals(), before)
    count = max(1, refreshes() - asked - 1)  # This question counts too.
    rss = terminal.usage()[1] / 2**20
    rates = (1000 * it / seconds for it in (own, servers))
    return Cost(*rates, rss, written / count, seconds / count)


def key_p95_ms(program, terminal):
    """A one-line scroll among the idle sessions, until the column of ids moves."""
    for key in program.to_the_end:
        terminal.send(key)
        terminal.pump(0.3)
    terminal.wait_for(_shows_only_idle_sessions, PATIENCE_SECONDS)
    terminal.pump(1)
    gaps, samples, deadline = random.Random(0), [], time.monotonic() + PRESSING_SECONDS
    while len(samples) < PRESSES and time.monotonic() < deadline:
        terminal.pump(gaps.uniform(0.05, 0.25))
        key = program.scroll[len(samples) % 2]
        samples.append(terminal.press(key, ID_CELLS, timeout=KEY_TIMEOUT_SECONDS))
    # A key that got no answer counts as answered at the timeout, which flatters it.
    return min(percentile(samples, 0.95), 1000 * KEY_TIMEOUT_SECONDS)


def in_use(program, server, sessions):
    """Figures by their names and units."""
    with program.start() as terminal:
        list_every_session(program, terminal, sessions)
        cost, key = steady_cost(terminal, server), key_p95_ms(program, terminal)
    return {
        ("CPU", "ms/s"): cost.cpu_ms_per_second,
        ("key to screen, p95", "ms"): key,
        ("output a refresh", "kB"): cost.bytes_per_refresh / 1000,
    }
