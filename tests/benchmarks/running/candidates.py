"""Freezing and checking a candidate of 228 jars and 200 MB, beside `cp` and `sha256sum`."""

import random
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from console.lab.candidates.freeze import write_files
from tests.benchmarks.harness.figures import Figure
from tests.support.labs import LABDECK

JARS, TOTAL_BYTES, SOURCE_FILES, ROUNDS = 228, 200_000_000, 300, 5
SHA256SUM = "sha256sum" if shutil.which("sha256sum") else "shasum -a 256"
CHECK = """
import pathlib, sys
from console.lab.candidates.candidate import check_candidate, load_candidate
check_candidate(load_candidate(pathlib.Path(sys.argv[1])))
"""
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(work: Path) -> list[Figure]:
    repo, output = work / "repo", work / "candidate"
    jars = _make_project(repo, TOTAL_BYTES)
    commands = {
        "freeze": _freeze(jars, output),
        "check": [sys.executable, "-c", CHECK, output],
        "cp": ["cp", "-R", repo, work / "copy"],
        "sum": ["sh", "-c", f'find "$0" -type f -exec {SHA256SUM} {{}} +', work / "copy"],
    }
    seconds = {name: [] for name in commands}
    for _ in range(ROUNDS):
        for name, command in commands.items():
            seconds[name].append(_seconds(command, repo))
        shutil.rmtree(output)
        shutil.rmtree(work / "copy")
    took = {name: statistics.median(each) for name, each in seconds.items()}
    peak = _peak_mib(commands["freeze"], repo)
    small = _make_project(work / "small", TOTAL_BYTES // 10)
    small_peak = _peak_mib(_freeze(small, work / "small-candidate"), work / "small")
    plain, what = took["cp"] + took["sum"], f"{JARS} jars, 200 MB"
    both = took["freeze"] + took["check"]
    return [
        Figure(f"Freeze and verify {what}", "s", both, "cp + sha256sum", plain, 1.5),
        Figure(f"Freeze {what}", "s", took["freeze"], "cp + sha256sum", plain),
        Figure(f"Verify {what}", "s", took["check"], "sha256sum", took["sum"]),
        Figure("Peak RSS of a 200 MB freeze", "MiB", peak, "a 20 MB freeze", small_peak, 1.25),
    ]


def _make_project(repo, total_bytes):
    """A few large jars and many small ones, as on a real classpath."""
    chance = random.Random(1)
    weights = [chance.lognormvariate(0, 1.5) for _ in range(JARS)]
    for number, weight in enumerate(weights):
        size = round(total_bytes * weight / sum(weights))
        write_files(repo, {f"lib/{number}.jar": chance.randbytes(size)})
    source = Path(__file__).read_bytes()
    write_files(repo, {f"src/main/java/C{number}.java": source for number in range(SOURCE_FILES)})
    return sorted(repo.glob("lib/*.jar"))


def _freeze(jars, output):
    return [LABDECK, "freeze", "--output", output, "--classpath", *jars]


def _seconds(command, cwd):
    """Wall time, start-up included."""
    started = time.perf_counter()
    subprocess.run(command, cwd=cwd, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def _peak_mib(command, cwd):
    """Through a small launcher, since a child starts with its parent's peak."""
    peak = int(subprocess.check_output([sys.executable, "-S", "-c", PEAK, *command], cwd=cwd))
    return peak / (1 << (20 if sys.platform == "darwin" else 10))
