"""Whether a job that is alone finds itself alone, with two consoles open on a loaded machine.

A check is that of the lab's job wrapper: an empty process list, a client that lasts 2 s, and an
empty list again within 5 s. 200 are made as the jobs of a run, and 200 under a batch tool's leases,
each of which lasts for ten and begins with the tool's own query of both servers. They are spread
over four MariaDB slots. The consoles are real ones on terminals, and busy loops bring the load up
to twice the cores. It takes about five minutes.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from console.lab.pool import ROLES
from tests.benchmarks.harness.figures import Figure
from tests.support.labs import LABDECK, LabUnderTest
from tests.support.operating import batch_tool, run_arguments, running
from tests.support.terminal import Terminal
from tests.support.wrapper import WRAPPER

CHECKS, SLOTS, CHECKS_A_LEASE = 200, 4, 10


def run(work):
    with ExitStack() as stack:
        lab = LabUnderTest.create(work / "lab", "mariadb", SLOTS)
        stack.callback(lab.destroy)
        pool = json.loads((lab.folder / "pool.json").read_text()) | {"max_parallel": SLOTS}
        (lab.folder / "pool.json").write_text(json.dumps(pool))
        consoles = [stack.enter_context(Terminal([LABDECK], env=lab.environment)) for _ in range(2)]
        for console in consoles:
            assert console.pump(120, until=lambda it=console: "free" in it.text())
        for _ in range(round(2 * os.cpu_count() - os.getloadavg()[0])):
            stack.enter_context(running(sys.executable, "-c", "while True: pass"))
        for where, failures in (("a run", _under_a_run), ("batch leases", _under_batch_leases)):
            failed = failures(lab)
            assert all(it.process.poll() is None for it in consoles), "a console has ended"
            print(f"load {os.getloadavg()[0]:.0f}; failed: {failed}", file=sys.stderr)
            yield Figure("Failed checks of being alone", "", len(failed), "made", CHECKS, 0, where)


def _under_a_run(lab):
    jobs = run_arguments(lab, {f"j{n}": "" for n in range(CHECKS)}, argv=["bash", "-c", WRAPPER])
    lab.cli(*jobs, "--output", lab.folder / "out", timeout=3600)
    results = json.loads((lab.folder / "out/index.json").read_text())["results"]
    assert len(results) == CHECKS
    assert (lab.folder / "out/visits.jsonl").stat().st_size, "the clients were never looked at"
    return [(it["case_id"], it["exit_code"]) for it in results if it["exit_code"]]


def _under_batch_leases(lab):
    def on_slot(slot):
        tool, env, failed = batch_tool(lab), os.environ | slot.variables(), []
        for _ in range(CHECKS // SLOTS // CHECKS_A_LEASE):
            token = tool.acquire(slot.id)
            for _ in range(CHECKS_A_LEASE):
                for role in ROLES:
                    options = f"--defaults-file={slot.instance(role).base}/client.cnf"
                    subprocess.check_output(
                        [
                            "mysql",
                            options,
                            "--protocol=TCP",
                            "-h127.0.0.1",
                            f"-P{slot.instance(role).port}",
                            "-e",
                            "SELECT @@datadir",
                        ]
                    )
                done = subprocess.run(["bash", "-c", WRAPPER], env=env, capture_output=True)
                failed += [done.stdout + done.stderr] if done.returncode else []
            tool.release(slot.id, token)
        return failed

    with ThreadPoolExecutor(SLOTS) as threads:
        failed = [it for of_slot in threads.map(on_slot, lab.pool.slots) for it in of_slot]
    visits = (lab.pool.state_folder / "looks").glob("*-visits.jsonl")
    assert len(list(visits)) == SLOTS, "the clients were never looked at"
    return failed
