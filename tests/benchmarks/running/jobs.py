"""What labdeck itself costs for each job, and how long `stop` takes on a long run.

The jobs are `true`, on one MariaDB slot. The CPU is that of `labdeck run` and of every process
below it, from start-up to the closed bundle, divided by the jobs: the supervisor and the copier of
output count, and so does `true`. The servers do not. The baseline is 4 launches of the `mysql`
client that each send one statement, as a script that checks two servers before and after would.
`stop` is timed while the first job still runs, so that it has every case to publish.
"""

import json
import shutil
import subprocess
import sys
import time

from tests.benchmarks.harness.figures import Figure
from tests.benchmarks.harness.loads import running_lab
from tests.support.labs import LABDECK
from tests.support.operating import small_candidate, wait_for_log

FEW, MANY, LAUNCHES = 100, 1000, 100
# As a subreaper, it also waits for the processes that their parents left, and gets their CPU.
_METER = """
import contextlib, ctypes, os, resource, subprocess, sys
assert ctypes.CDLL(None).prctl(36, 1, 0, 0, 0) == 0
for _ in range(int(sys.argv[1])):
    subprocess.run(sys.argv[2:], check=True, stdout=subprocess.DEVNULL)
with contextlib.suppress(ChildProcessError):
    while os.wait():
        pass
print(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]))
"""


def run(work):
    with running_lab(work / "lab") as lab:
        options = lab.pool.slot("a").source.datadir.with_name("client.cnf")
        client = [shutil.which("mysql"), f"--defaults-file={options}", "-e", "SELECT 1"]
        baseline = "4 launches of `mysql`", 4 * _cpu_ms(client, LAUNCHES) / LAUNCHES
        for count in (FEW, MANY):
            each = _cpu_ms([LABDECK, *_arguments(lab, count, ["true"])]) / count
            yield Figure("An empty job: CPU", "ms", each, *baseline, 1, f"{count:,} jobs")
        few, many = (_seconds_to_stop(lab, count) for count in (FEW, MANY))
        yield Figure(f"`stop`, {MANY:,} jobs", "s", many, f"{FEW} jobs", few, MANY / FEW)


def _arguments(lab, count, argv):
    jobs = lab.folder / "jobs.json"
    jobs.write_text(json.dumps([{"case_id": f"j{n}", "argv": argv} for n in range(count)]))
    where = ["--config", lab.config, "--slots", "a"]
    return ["run", "command", "--candidate", small_candidate(lab), "--jobs", jobs, *where]


def _cpu_ms(argv, times=1):
    metered = [sys.executable, "-c", _METER, str(times), *map(str, argv)]
    done = subprocess.run(metered, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return 1000 * float(done.stdout)


def _seconds_to_stop(lab, count):
    arguments = _arguments(lab, count, ["sh", "-c", "echo begun; exec sleep 600"])
    run = lab.cli(*arguments, "--detach", "--json").json["run"]
    wait_for_log(lab, run, "j0: begun")
    began = time.monotonic()
    stopped = lab.cli("stop", run, "--json").json
    assert "the run was stopped before its end" in stopped["findings"]
    return time.monotonic() - began
