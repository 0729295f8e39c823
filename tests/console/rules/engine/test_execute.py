"""Real worker processes: their limits, their deaths, and what they leave behind."""

import asyncio
import os
import resource
import signal
import socket
import subprocess
import sys
from pathlib import Path

import msgspec
import polars as pl
import psutil
import pytest

from console.base.errors import BadInput
from console.base.hashing import sha256_file
from console.rules.engine import execute as parent
from console.rules.engine.execute import execute
from console.rules.engine.memory import data_bytes, own_peak_rss, peak_rss
from console.rules.limits import MIB, Limits
from console.rules.sources.datasets import Table
from probes.host import processes
from probes.host.processes import read_process
from probes.records import Address
from tests.support.rule_plans import MASK_KEY, col, lookup, plan_of, rule
from tests.support.waiting import wait_until

NUMBERS = plan_of({"n": "int64"}, rule({"gt": [col("n"), 0]}))
IN_A_PARENT = """
import asyncio, sys, msgspec
from console.rules.engine.execute import execute
from console.rules.engine.order import WorkOrder
def on_pulse(pulse):
    if pulse.phase == "reading":
        print(pulse.pid, "polars" in sys.modules, flush=True)
asyncio.run(execute(msgspec.json.decode(sys.stdin.readline(), type=WorkOrder), on_pulse=on_pulse))
"""


def left_behind(order):
    return sorted(entry.name for entry in Path(order.folder).iterdir())


@pytest.fixture
def stuck(bench):
    """Makes a job whose source accepts the connection and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = Address("127.0.0.1", server.getsockname()[1], "user", "the password")
        yield lambda limits=None: bench.order(NUMBERS, Table("mysql", address, "t", ("n",)), limits)


@pytest.fixture
def greedy(bench):
    """A job that has to hold millions of groups."""
    values = {name: {name: "n"} for name in ("sum", "min", "max", "count")}
    plan = plan_of({"n": "int64"}, {"op": "aggregate", "by": ["n"], "values": values})
    return bench.order(plan, {"n": pl.int_range(5_000_000, eager=True)}, Limits(memory_mib=200))


async def test_a_run_leaves_two_private_files_and_their_digests(bench):
    order = bench.order(NUMBERS, {"n": [1, 0, 2]})
    limit_before = resource.getrlimit(resource.RLIMIT_DATA)
    outcome = await execute(order)
    assert left_behind(order) == ["output.parquet", "quarantine.parquet"]
    for file, rows in ((outcome.output, 2), (outcome.quarantine, 1)):
        path = Path(file.path)
        assert (file.sha256, file.rows) == (sha256_file(path), rows)
        assert path.stat().st_mode & 0o777 == 0o600
    assert list(outcome.seconds) == ["starting", "reading", "checking keys", "running", "hashing"]
    assert 20 * MIB < outcome.peak_rss < 300 * MIB
    assert resource.getrlimit(resource.RLIMIT_DATA) == limit_before
    with pytest.raises(BadInput, match="never overwrites"):
        await execute(order)


async def test_memory_is_measured_without_proc(bench, monkeypatch):
    monkeypatch.setattr(processes, "HAS_PROC", False)
    pulses = []
    outcome = await execute(bench.order(NUMBERS, {"n": [1]}), on_pulse=pulses.append)
    assert outcome.failure is None and 0 < pulses[-1].peak_rss <= outcome.peak_rss
    assert (peak_rss(pulses[0].pid), data_bytes(pulses[0].pid)) == (0, 0)
    present = peak_rss(os.getpid())
    assert 20 * MIB < present < 2 * own_peak_rss() < 100 * present


async def test_a_failed_rule_leaves_only_its_rows_and_privately(bench):
    order = bench.order(plan_of({"n": "int64"}, rule({"gt": [col("n"), 0]}, "fail")), {"n": [0]})
    assert ((await execute(order)).failure, left_behind(order)) == ("rules", ["quarantine.parquet"])
    assert Path(order.folder, "quarantine.parquet").stat().st_mode & 0o777 == 0o600


async def test_a_worker_is_seen_rising_and_dies_out_of_memory(greedy):
    pulses = []
    outcome = await execute(greedy, on_pulse=pulses.append)
    assert (outcome.failure, left_behind(greedy)) == ("memory", [])
    assert "limit of 200 MiB" in outcome.findings[0]
    assert pulses[0].rss < pulses[-1].rss <= outcome.peak_rss
    assert read_process(pulses[0].pid) is None


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_DATA")
async def test_the_kernel_limit_alone_stops_it(greedy, monkeypatch):
    monkeypatch.setattr(parent, "read_process", lambda pid: None)
    outcome = await execute(greedy)
    assert outcome.failure == "memory" and outcome.peak_rss < 300 * MIB


async def test_the_rss_watch_alone_stops_it(greedy, monkeypatch):
    unconfined = "import console.rules.engine.worker as w; w._confine = id; w.main()"
    monkeypatch.setattr(parent, "python_module", lambda name: [sys.executable, "-c", unconfined])
    assert ((await execute(greedy)).failure, left_behind(greedy)) == ("memory", [])


async def test_a_limit_too_low_to_start_is_out_of_memory_too(bench):
    assert (
        await execute(bench.order(NUMBERS, {"n": [1]}, Limits(memory_mib=64)))
    ).failure == "memory"


@pytest.mark.parametrize("rows", [1_000, 300_000])
async def test_an_output_that_cannot_be_written_fails_the_run_and_says_why(
    bench, monkeypatch, rows
):
    cramped = "import resource as r, console.rules.engine.worker as w; "
    cramped += "r.setrlimit(r.RLIMIT_FSIZE, (2000, 2000)); w.main()"
    monkeypatch.setattr(parent, "python_module", lambda name: [sys.executable, "-Bc", cramped])
    order = bench.order(NUMBERS, {"n": (pl.int_range(rows, eager=True).hash() // 4).cast(pl.Int64)})

    outcome = await execute(order)

    assert outcome.findings == ("the worker could not write: File too large",)
    assert left_behind(order) == []


async def test_timeout(stuck):
    order = stuck(Limits(timeout_seconds=1))
    outcome = await execute(order)
    assert (outcome.failure, left_behind(order)) == ("timeout", [])
    assert "after 1s" in outcome.findings[0]


async def test_cancelling_the_task_ends_the_worker(stuck):
    order, started = stuck(), asyncio.Queue()
    task = asyncio.create_task(execute(order, on_start=started.put_nowait))
    pid = await started.get()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (read_process(pid), left_behind(order)) == (None, [])


async def test_a_killed_worker_is_a_crash_and_never_showed_its_secrets(stuck):
    visible = []

    def look_and_kill(pulse):
        if pulse.phase == "reading" and not visible:
            process = psutil.Process(pulse.pid)
            visible.append(f"{process.cmdline()} {process.environ()}")
            os.kill(pulse.pid, signal.SIGKILL)

    outcome = await execute(stuck(), on_pulse=look_and_kill)
    assert outcome.failure == "crash" and "signal 9" in outcome.findings[0]
    assert "the password" not in visible[0] and MASK_KEY not in visible[0]


async def test_an_unforeseen_error_is_reported_without_its_message(bench, monkeypatch, capfd):
    broken = (
        "import polars, console.rules.engine.work as k, console.rules.engine.worker as w;"
        "k.notes = lambda *_: polars.Series(['sword' + 'fish']).cast(int); w.main()"
    )
    monkeypatch.setattr(parent, "python_module", lambda name: [sys.executable, "-c", broken])
    outcome = await execute(bench.order(NUMBERS, {"n": [1]}))
    assert outcome.failure == "crash" and "InvalidOperationError at " in outcome.findings[0]
    assert "swordfish" not in f"{outcome} {capfd.readouterr()}"


def test_the_worker_dies_with_its_parent_which_never_loads_polars(stuck):
    order, pipes = stuck(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", IN_A_PARENT], **pipes) as process:
        process.stdin.write(msgspec.json.encode(order) + b"\n")
        process.stdin.flush()
        pid, loaded = process.stdout.readline().split()
        process.kill()
    wait_until(lambda: read_process(int(pid)) is None, "the worker to end")
    assert (loaded, left_behind(order)) == (b"False", [])


@pytest.mark.parametrize(
    "closing", [[], [{"op": "aggregate", "by": ["v"], "values": {"x": {"sum": "x"}}}]]
)
async def test_the_digest_depends_on_neither_threads_nor_the_file_format(bench, closing):
    n = pl.int_range(130_000, eager=True)
    rows = pl.DataFrame({"id": n * 7 % 120_000, "k": n % 1009, "x": (n.hash() % 10**9) / 997})
    plan = plan_of(
        {"id": "int64", "k": "int64", "x": "float64"},
        lookup("names", ["k"], {"k": "int64", "v": "text"}),
        rule({"gt": [col("x"), 50_000]}),
        {"op": "deduplicate", "keys": ["id"]},
        *closing,
    )
    names = {"k": range(1000), "v": [f"v{it % 37}" for it in range(1000)]}
    ways = [(rows, 1), (rows, 8), (rows.write_csv(), 3)]
    jobs = (bench.order(plan, data, Limits(threads=threads), names=names) for data, threads in ways)
    one, many, from_text = [await execute(order) for order in jobs]
    assert one.output.sha256 == many.output.sha256 == from_text.output.sha256
    assert one.quarantine.sha256 == many.quarantine.sha256
    assert one.tally == many.tally == from_text.tally


def test_polars_still_knows_the_tuning_variables():
    (library,) = Path(pl.__file__).parents[1].glob("_polars_runtime*/*.so")
    content = library.read_bytes()
    tuned = [name for name in parent.worker_environment(Limits()) if name.startswith("POLARS_")]
    assert len(tuned) == 4 and all(name.encode() in content for name in tuned)
