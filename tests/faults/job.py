"""A job of the command suite. It leaks its password, and tells the journal what it really did."""

import os
import signal
import sys
import time
from pathlib import Path

from tests.faults.journal import ROUND_VARIABLE, Stage, ask

BEHAVIOURS = ("pass", "pass", "pass", "slow", "slow", "daemon", "fail", "crash", "hang")
FOR_EVER_SECONDS = 900


def evidence_of(run, case, password):
    return f"{run} {case} {password}\n" * 2000


def main(owner, case, behaviour):
    stage, slot = Stage(os.environ[ROUND_VARIABLE]), os.environ["CDC_LAB_SLOT"]
    run, password = os.environ["LABDECK_RUN"], os.environ["CDC_WINDOW_MYSQL_PASSWORD"]

    def report(step):
        _, holder = stage.lease(slot)
        stage.note("job", step=step, run=run, case=case, slot=slot, owner=owner, holder=holder)

    def live_for(seconds):
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            time.sleep(0.2)
            report("alive")

    report("began")
    Path("evidence.txt").write_text(evidence_of(run, case, password))
    print(case, password, flush=True)
    report("wrote")
    connection = stage.connect(slot, "source")
    ask(connection, "SELECT SLEEP(0.1), %s", password)
    live_for({"slow": 2, "hang": FOR_EVER_SECONDS}.get(behaviour, 0))
    if behaviour == "daemon" and os.fork() == 0:
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        live_for(FOR_EVER_SECONDS)
        os._exit(0)
    if behaviour == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if behaviour == "fail":
        sys.exit(3)
    report("succeeded")


if __name__ == "__main__":
    main(*sys.argv[1:])
