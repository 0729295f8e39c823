"""What ten times the sessions, past runs and history lines cost."""

import asyncio
import statistics
import time

import msgspec

from console.lab import history
from console.runs.summary import RECORD_NAME, RunSummary, run_folder
from console.watch.snapshot import RunStatus
from console.wiring import lab_sampler
from probes.host.processes import own_id
from tests.benchmarks.harness import meter
from tests.benchmarks.harness.figures import Figure
from tests.benchmarks.harness.loads import roomy_server, running_lab, sessions_held
from tests.support.labs import LABDECK
from tests.support.terminal import Terminal

SESSIONS, RUNS, LINES = 100, 1000, 10_000
SAMPLES, STARTS = 15, 7
NOISE = 1.1


def run(work):
    with roomy_server(work / "young") as (young, address), running_lab(work / "old") as old:
        _give_a_past(young, RUNS, LINES)
        _give_a_past(old, 10 * RUNS, 10 * LINES)
        past, tenth = f"{10 * RUNS:,} past runs, {10 * LINES:,} history lines", "a tenth of each"
        cpu = _sample_cpu_ms(old), tenth, _sample_cpu_ms(young)
        yield Figure(f"A sample, {past}: CPU", "ms", *cpu, 10)
        turns = [(_first_screen(old), _first_screen(young)) for _ in range(STARTS)]
        long, short = map(statistics.median, zip(*turns, strict=True))
        yield Figure(f"First screen, {past}", "s", long, tenth, short, NOISE)
        costs = []
        for sessions in (SESSIONS, 10 * SESSIONS):
            with sessions_held(address, sessions, busy=0):
                costs.append(_sample_cpu_ms(young, sessions))
        measure = f"A sample, {10 * SESSIONS:,} traced sessions: CPU"
        yield Figure(measure, "ms", costs[1], f"{SESSIONS} sessions", costs[0], 10)


def _give_a_past(lab, runs, lines):
    for number in range(runs):
        run = f"20260101-{number:06}-0000"
        status = RunStatus(run, "command", "someone", "ended", f"/bundles/{run}", 0, 1, "pass")
        path = run_folder(lab.pool, run) / RECORD_NAME
        path.parent.mkdir(parents=True)
        path.write_bytes(msgspec.json.encode(RunSummary(1, own_id(), status, "pass")))
    history.record(lab.lab("someone"), "acquired", "for a test", slot="a")
    path = lab.pool.state_folder / "history.jsonl"
    path.write_bytes(path.read_bytes() * lines)


def _first_screen(lab):
    return meter.seconds_to("free", lambda: Terminal([LABDECK], env=lab.environment))


def _sample_cpu_ms(lab, sessions=0):
    async def costs():
        spent = []
        async with lab_sampler(lab.lab()) as sampler:
            for _ in range(SAMPLES):
                await asyncio.sleep(0.12)
                began = time.process_time()
                snapshot = await sampler.sample()
                spent.append(time.process_time() - began)
        assert sum(bool(session.pid) for session in snapshot.sessions) == sessions
        return spent

    return 1000 * statistics.median(asyncio.run(costs()))
