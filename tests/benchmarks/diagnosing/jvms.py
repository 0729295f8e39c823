"""What it costs to read JVMs' heaps, to labdeck and to the JVMs.

A reading is the CPU of one pass over 32 resting JVMs, as each sample after the first makes it. The
baseline is the CPU of one `jstat -gc` on one of them. For throughput, one JVM allocates flat out
through short rounds, alternately alone and read 20 times as often as a console would. Each watched
round is set against the mean of its two neighbours, and the median loss is the figure. The JVM's
own noise is the same measure between rounds in which nobody watched, as a median size.
"""

import resource
import statistics
import subprocess
import time
from contextlib import ExitStack

from console.watch.attribution.heaps import HeapMeter
from console.watch.snapshot import Jvm
from probes.host.processes import identify
from tests.benchmarks.harness.figures import Figure
from tests.support.jvms import compile_patient, jdk, patient

JVMS, PASSES, JSTAT_CALLS = 32, 500, 7
ROUNDS, READS_A_ROUND, READ_EVERY_SECONDS = 121, 10, 0.05


def run(work):
    classes = compile_patient(work)
    with ExitStack() as held:
        jvms = [held.enter_context(patient(classes, "garbage", 600_000)) for _ in range(JVMS)]
        ours, theirs = _reading_ms([identify(it.pid) for it in jvms]), _jstat_ms(jvms[0].pid)
    yield Figure(f"A reading of {JVMS} JVMs: CPU", "ms", ours, "one `jstat -gc`", theirs, 0.01)
    with patient(classes, "work") as jvm:
        _rate(jvm, 10 * READS_A_ROUND, lambda: None)  # Until it is compiled.
        meter, process = HeapMeter(), identify(jvm.pid)
        watchers = (lambda: None, lambda: meter.read(process))
        rates = [_rate(jvm, READS_A_ROUND, watchers[number % 2]) for number in range(ROUNDS)]
    loss = max(0, statistics.median(_losses(rates)[::2]))
    noise = statistics.median(map(abs, _losses(rates[::2])))
    yield Figure("Throughput that a watched JVM loses", "%", loss, "its own noise", noise, 1)


def _reading_ms(processes):
    meter = HeapMeter()
    assert all(isinstance(meter.read(it), Jvm) for it in processes)
    began = time.process_time()
    for _ in range(PASSES):
        for process in processes:
            meter.read(process)
        meter.keep_only(set(processes))
    return 1000 * (time.process_time() - began) / PASSES


def _jstat_ms(pid):
    def one():
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([jdk() / "jstat", "-gc", str(pid)], check=True, capture_output=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    return 1000 * statistics.median(one() for _ in range(JSTAT_CALLS))


def _rate(jvm, reads, watch):
    def progress():
        jvm.stdin.write(".")
        jvm.stdin.flush()
        return int(jvm.stdout.readline()), time.monotonic()

    done, began = progress()
    for _ in range(reads):
        watch()
        time.sleep(READ_EVERY_SECONDS)
    now_done, now = progress()
    return (now_done - done) / (now - began)


def _losses(rates):
    """In percent, of each rate against the mean of its neighbours."""
    triples = zip(rates, rates[1:], rates[2:], strict=False)
    return [100 * (1 - 2 * own / (before + after)) for before, own, after in triples]
