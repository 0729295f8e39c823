"""`labdeck archive` of a 1 GB bundle, with its checks and credential scan, beside plain `zip`."""

import os
import random
import shutil
import subprocess
import time
from pathlib import Path

import psutil

from console.lab.layout import POOL_NAME, write_pool
from console.lab.leases import store
from console.lab.pool import load_pool
from tests.benchmarks.harness.figures import Figure
from tests.support.bundles import make_bundle, read
from tests.support.labs import LABDECK
from tests.support.ports import free_ports

MEGABYTE = 10**6


def run(work: Path, megabytes: int = 1000) -> list[Figure]:
    _make_pool(work)
    for name, size in (("large", megabytes), ("small", megabytes // 10)):
        _make_bundle(work / name, size)
    archive = [LABDECK, "--config", POOL_NAME, "archive"]
    try:
        zip_seconds, _ = _measured(["zip", "-qr", "large.zip", "large"], work)
        seconds, rss = _measured([*archive, "large", "--output", "large-out"], work)
        _, small_rss = _measured([*archive, "small", "--output", "small-out"], work)
        assert read(work / "large-out/credential-scan.json")["actual_secret_matches"] == 0
        ours, zips = ((work / it).stat().st_size for it in ("large-out/evidence.zip", "large.zip"))
    finally:
        for name in ("large", "large-out", "small", "small-out"):
            shutil.rmtree(work / name, ignore_errors=True)
        (work / "large.zip").unlink(missing_ok=True)
    return [
        Figure(f"Archiving a {megabytes} MB bundle", "s", seconds, "zip -r", zip_seconds, 1.5),
        Figure("Size of that archive", "MB", ours / MEGABYTE, "zip -r", zips / MEGABYTE),
        Figure("Peak RSS of archiving it", "MiB", rss, "a tenth of the size", small_rss, 1.2),
    ]


def _make_pool(work):
    """Two passwords and two lease tokens to look for. No server is needed."""
    write_pool(work / POOL_NAME, free_ports(4))
    pool = load_pool(work / POOL_NAME)
    for slot in pool.slots:
        slot.credentials_ref.parent.mkdir(parents=True)
        slot.credentials_ref.touch(0o600)
        slot.credentials_ref.write_text(f'{{"user": "lab", "password": "{os.urandom(24).hex()}"}}')
        with pool.lock():
            store.create(pool, slot.id, "benchmark", store.LeaseNote(1))


def _make_bundle(folder, megabytes):
    """Four fifths is log text, and the rest does not compress."""
    chance = random.Random(0)
    log = "".join(
        f"2026-01-01 10:{line // 600 % 60:02}:{line // 10 % 60:02}.{chance.randrange(1000):03} "
        f"INFO [worker-{chance.randrange(8)}] committed order {chance.getrandbits(32)} "
        f"at binlog.000003:{line * 311} in {chance.expovariate(0.1):.2f} ms\n"
        for line in range(12_000)
    ).encode()[:MEGABYTE]
    files = {name: folder.with_name(name) for name in ("worker.log", "heap.bin")}
    with files["worker.log"].open("wb") as text, files["heap.bin"].open("wb") as binary:
        for number in range(megabytes):
            text.write(log) if number % 5 else binary.write(chance.randbytes(MEGABYTE))
    make_bundle(folder, files=files)


def _measured(command, work):
    """Seconds on the clock, and the highest RSS seen in MiB."""
    started, peak = time.perf_counter(), 0
    with psutil.Popen(command, cwd=work, stdout=subprocess.DEVNULL) as process:
        while process.status() != psutil.STATUS_ZOMBIE:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - started, peak / 2**20
