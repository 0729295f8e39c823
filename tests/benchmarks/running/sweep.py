"""The whole fault plan of the Shared capture pipeline, on real Debezium and two MySQL slots.

It is a soak: some eighty trials, each with 1,000 changes arriving. Every trial must end as the plan
expects. The figure is a trial's median time beside that of the trial with no fault.
"""

from statistics import median

from console.suites.capture.driving.launcher import WORKER_PROJECT
from tests.benchmarks.harness.figures import Figure
from tests.support.labs import LabUnderTest
from tests.support.sweeps import sweep, worker_candidate


def run(work):
    lab = LabUnderTest.create(work / "lab", "mysql", slots=2)
    try:
        candidate = ("--candidate", worker_candidate().path)
        done, trials = sweep(lab, WORKER_PROJECT / "faults.json", *candidate, timeout=None)
    finally:
        lab.destroy()
    assert done.returncode == 0, "\n".join(done.json["findings"])
    plain = trials.pop("no-fault")["seconds"]
    each = median(it["seconds"] for it in trials.values())
    yield Figure(f"Debezium, {len(trials)} trials that all pass: one", "s", each, "no fault", plain)
