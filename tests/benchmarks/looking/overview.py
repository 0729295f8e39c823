"""The console's overview of 16 leased slots, beside Dolphie on one server with 100 sessions.

Each of the 32 servers has a registered JVM, which makes garbage and holds two sessions: one idle,
and one that runs a statement a second.
"""

from functools import partial

from tests.benchmarks.harness import meter
from tests.benchmarks.harness.figures import Figure
from tests.benchmarks.harness.loads import ENGINES, jvm_worker, running_lab, slots_at_work
from tests.benchmarks.looking import top
from tests.benchmarks.looking.lab import status
from tests.support.jvms import compile_patient
from tests.support.labs import LABDECK
from tests.support.terminal import Terminal


def run(work, slots=16):
    worker = partial(jvm_worker, compile_patient(work))
    for engine, name in ENGINES.items():
        dolphie = "Dolphie, one server", top.dolphie_cpu(work, engine)
        with (
            running_lab(work / engine, slots, engine) as lab,
            slots_at_work(lab, lab.pool.slots, worker) as pids,
        ):
            cpu = _console_cpu(lab, len(pids))
            yield status(lab, f"{slots} leased slots", name, rounds=3)
        measure = f"Console, {slots} slots, {len(pids)} JVMs: CPU"
        yield Figure(measure, "ms/s", cpu, *dolphie, 1 / 15, name)


def _console_cpu(lab, jvms):
    wanted = f"Sessions {2 * jvms} "
    with Terminal([LABDECK], env=lab.environment) as terminal:
        terminal.wait_for(wanted)
        (cpu,) = meter.cpu_ms_per_second(terminal)
        assert wanted in terminal.text() and "unknown" not in terminal.text(), terminal.text()
    assert sum("jvm" in it for it in lab.cli("status", "--json").json["workers"]) == jvms
    return cpu
