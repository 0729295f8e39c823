"""What a program that lists sessions costs, seen from its terminal and from the server."""

import operator
import random
import re
import statistics
import sys
import time
from dataclasses import dataclass

import psutil

from tests.support.labs import execute
from tests.support.terminal import percentile

STARTS, PATIENCE_SECONDS = 3, 180
WARM_UP_SECONDS, WINDOW_SECONDS = 2, 10
PRESSES, PRESSING_SECONDS, KEY_TIMEOUT_SECONDS = 40, 20, 15
ID_CELLS = (0, 12, 10, 24)
# Both programs ask for the server's status once a refresh. Asking this way does not count.
_REFRESHES, _LOGINS = "COM_SHOW_STATUS", "CONNECTIONS"
_COUNTER = "SELECT variable_value FROM information_schema.global_status WHERE variable_name = %s"


@dataclass(frozen=True)
class Cost:
    cpu_ms_per_second: float
    rss_mib: float
    bytes_per_refresh: float
    refresh_seconds: float
    logins_per_second: float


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


def shows_a_session(screen):
    return re.search(r"(?i)SELECT (pg_)?SLEEP", screen)


def _shows_only_idle_sessions(screen):
    return screen.count("Sleep") > 30 and not shows_a_session(screen)


def seconds_to(wanted, start):
    """From the launch of a program until it shows something."""
    with start() as terminal:
        return terminal.wait_for(wanted) - terminal.started


def first_row_seconds(program):
    """The median of a few starts."""
    return statistics.median(seconds_to(shows_a_session, program.start) for _ in range(STARTS))


def list_every_session(program, terminal, sessions):
    def all_listed(screen):
        count = re.search(r"(?:Sessions |Processlist \()(\d+)", screen)
        return count and int(count[1]) >= 0.95 * sessions

    terminal.wait_for(shows_a_session)
    terminal.send(program.show_idle)
    terminal.wait_for(all_listed, PATIENCE_SECONDS)
    terminal.pump(WARM_UP_SECONDS)


def steady_cost(terminal, server):
    """Over a whole number of refreshes, while nobody types. `server` is a connection."""

    def count(name):
        return int(execute(server, _COUNTER, [name])[0][0])

    def next_refresh():
        before, deadline = count(_REFRESHES), time.monotonic() + PATIENCE_SECONDS
        while (now := count(_REFRESHES)) == before:
            assert time.monotonic() < deadline, f"it has stopped refreshing:\n{terminal.text()}"
            terminal.pump(0.03)
        return now, time.monotonic(), cpu_seconds(terminal), len(terminal.output), count(_LOGINS)

    first = next_refresh()
    terminal.pump(WINDOW_SECONDS - 0.5)
    refreshes, seconds, cpu, written, logins = map(operator.sub, next_refresh(), first)
    rss = terminal.usage()[1] / 2**20
    return Cost(
        1000 * cpu / seconds, rss, written / refreshes, seconds / refreshes, logins / seconds
    )


def key_p95_ms(program, terminal, refresh_seconds):
    """A one-line scroll among the idle sessions, until the column of ids moves."""
    for key in program.to_the_end:
        terminal.send(key)
        terminal.pump(0.3)
    # One that is nearly always stalled takes minutes to get there. Its keys wait out a stall.
    if refresh_seconds < WINDOW_SECONDS:
        terminal.wait_for(_shows_only_idle_sessions, PATIENCE_SECONDS)
    terminal.pump(1)
    gaps, samples, deadline = random.Random(0), [], time.monotonic() + PRESSING_SECONDS
    while len(samples) < PRESSES and time.monotonic() < deadline:
        terminal.pump(gaps.uniform(0.05, 0.25))
        key = program.scroll[len(samples) % 2]
        samples.append(terminal.press(key, ID_CELLS, timeout=KEY_TIMEOUT_SECONDS))
    # A key that got no answer counts as answered at the timeout, which flatters it.
    return min(percentile(samples, 0.95), 1000 * KEY_TIMEOUT_SECONDS)
