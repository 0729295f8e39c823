"""A reset, beside stopping both servers, `cp -a` and starting them by hand.

Each round first writes to both servers, then goes back to a baseline whose tables have 200,000 rows
a server. `labdeck reset` is timed as a whole command under its holder's lease. By hand, one server
after the other: SIGTERM and wait, `rm -rf`, `cp -a`, start, and wait for a login. The same by hand
with both servers side by side is reported too. The figures are medians of alternating rounds.
"""

import asyncio
import statistics
import subprocess
import time

from console.lab.pool import ROLES
from console.lab.servers.process import launch
from console.lab.slots.fingerprint import take_fingerprint
from console.lab.slots.idle import SlotObserver
from console.lab.slots.server_lookup import server_process
from console.system.stopping import end_process
from tests.benchmarks.harness.figures import Figure
from tests.benchmarks.harness.loads import ENGINES, running_lab

ROUNDS = 3
_DIGITS = "(SELECT 0 AS n" + "".join(f" UNION SELECT {it}" for it in range(1, 10)) + ")"
_FILL = (
    "CREATE TABLE big (id INT PRIMARY KEY AUTO_INCREMENT) SELECT SHA2(RAND(), 256) AS text FROM "
    + ", ".join(f"{_DIGITS} d{it}" for it in range(5))
    + ", (SELECT 0 UNION SELECT 1) twice"
)


def run(work):
    for engine, name in ENGINES.items():
        with running_lab(work / engine, engine=engine) as lab:
            yield from _figures(lab, name)


def _figures(lab, engine):
    for role in ROLES:
        lab.sql(_FILL, role=role)
        lab.sql("CREATE TABLE small (n INT)", role=role)
    for words in ("acquire a", "checkpoint save a"):
        lab.cli(*words.split()).check_returncode()
    ways = {
        "labdeck": lambda: lab.cli("reset", "a").check_returncode(),
        "in turn": lambda: [asyncio.run(_by_hand(lab, it)) for it in ROLES],
        "side by side": lambda: asyncio.run(_both_by_hand(lab)),
    }
    seconds = {name: [] for name in ways}
    for _ in range(ROUNDS):
        for name, way in ways.items():
            for role in ROLES:
                lab.sql("INSERT INTO small VALUES (1)", role=role)
            seconds[name].append(_timed(way))
            assert all(lab.sql("SELECT * FROM small", role=it) == () for it in ROLES)
    ours, in_turn, side_by_side = map(statistics.median, seconds.values())
    yield Figure("`reset`", "s", ours, "by hand", in_turn, 1.3, engine)
    yield Figure("`reset`", "s", ours, "by hand, side by side", side_by_side, case=engine)
    slot = lab.pool.slot("a")
    fingerprint, check = (
        1000 * statistics.median(_timed(lambda it=it: asyncio.run(it(slot))) for _ in range(9))
        for it in (take_fingerprint, _check)
    )
    yield Figure("A fingerprint", "ms", fingerprint, "an idle check", check, case=engine)


async def _check(slot):
    async with SlotObserver(slot) as observer:
        assert (await observer.check()).idle


async def _both_by_hand(lab):
    await asyncio.gather(*(_by_hand(lab, role) for role in ROLES))


async def _by_hand(lab, role):
    instance = lab.pool.slot("a").instance(role)
    saved = lab.pool.runtime_root / "a" / "checkpoints" / "baseline" / role
    assert await end_process(server_process(instance), crash=False, seconds=120)
    copying = ["sh", "-c", 'rm -rf "$1" && cp -a "$0" "$1"', saved, instance.datadir]
    await asyncio.to_thread(subprocess.run, copying, check=True)
    await launch(lab.lab(), instance)
    lab.sql("DO 1", role=role)


def _timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
