"""Seeking in eight hours of a busy lab, and the memory that it takes."""

import json
import random
import subprocess
import sys
import time
from pathlib import Path

import psutil

from console.config import Watch
from console.watch.origins.replay import ReplayOrigin
from console.watch.recording.writer import Recorder
from tests.benchmarks.harness.figures import Figure
from tests.support.bundles import snapshot

SESSIONS = 100
CASE_SECONDS = 1800
SEEKS = 300


def run(work: Path) -> list[Figure]:
    add_ms = _record(work / "long.rec", 8 * 3600)
    _record(work / "short.rec", 600)
    long, short = (_in_a_fresh_process(work / name) for name in ("long.rec", "short.rec"))
    refresh = "one refresh interval", Watch().interval_seconds * 1000
    return [
        Figure("Slowest seek in an eight-hour recording", "ms", long["seek_ms"], *refresh, 1.0),
        Figure("Slowest jump to its next event", "ms", long["jump_ms"], *refresh, 1.0),
        Figure("Opening it", "ms", long["open_ms"], *refresh, 1.0),
        Figure("RSS after seeking in it", "MiB", long["rss"], "ten minutes", short["rss"], 1.2),
        Figure(f"Recording a snapshot of {SESSIONS} sessions", "ms", add_ms, *refresh),
    ]


def _record(path, seconds):
    """One snapshot a second, in which a tenth of the statements change."""
    chance, statements, spent = random.Random(0), [None] * SESSIONS, 0
    with Recorder(path) as recorder:
        for second in range(seconds):
            for session in chance.sample(range(SESSIONS), SESSIONS // 10):
                statements[session] = f"SELECT * FROM orders WHERE id = {chance.getrandbits(30)}"
            taken = snapshot(second, statements=statements, pids=[100 + second // CASE_SECONDS])
            started = time.perf_counter()
            recorder.add(taken)
            spent += time.perf_counter() - started
    assert recorder.cut is None
    return 1000 * spent / seconds


def _in_a_fresh_process(path):
    command = [sys.executable, "-m", __spec__.name, path]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[3]))


def _timed(function, *arguments):
    started = time.perf_counter()
    result = function(*arguments)
    return result, 1000 * (time.perf_counter() - started)


def _measure(path):
    replay, open_ms = _timed(ReplayOrigin, path)
    chance, seeks, jumps = random.Random(1), [], []
    for number in range(SEEKS):
        moment_ns = chance.randint(replay.start_ns, replay.end_ns)
        seeks.append(_timed(replay.seek, moment_ns)[1])
        assert 0 <= moment_ns - replay.current.taken_ns < 10**9
        if number % 10 == 0:
            jumps.append(_timed(replay.jump, 1)[1])
    rss = psutil.Process().memory_info().rss / 2**20
    return {"open_ms": open_ms, "seek_ms": max(seeks), "jump_ms": max(jumps), "rss": rss}


if __name__ == "__main__":
    print(json.dumps(_measure(Path(sys.argv[1]))))
