"""A job of the command suite. It leaks its password, and tells the journal what it really did."""

import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import pymysql

from tests.faults.journal import ROUND_VARIABLE, Stage, ask, now
from tests.faults.unruly import UNRULY

BEHAVIOURS = ("pass", "pass", "pass", "slow", "slow", "daemon", "renamed", "fail", "crash", "hang")
FOR_EVER_SECONDS = 900
RENAMED = "of-the-round"


def evidence_of(run, case, password):
    return f"{run} {case} {password}\n" * 2000


class Job:
    def __init__(self, folder, **facts):
        self.stage, self.facts = Stage(folder), facts

    @property
    def password(self):
        return os.environ["CDC_WINDOW_MYSQL_PASSWORD"]

    def report(self, step):
        _, holder = self.stage.lease(self.facts["slot"])
        self.stage.note("job", step=step, holder=holder, **self.facts)

    def write(self, way):
        """On a connection so brief that an idle check will hardly see it."""
        slot, began = self.facts["slot"], now()
        with suppress(pymysql.Error), self.stage.connect(slot, "source") as connection:
            ask(connection, "INSERT INTO writes VALUES (%s, 0)", way)
            self.stage.note("write", began=began, slot=slot, way=way, person=self.facts["owner"])

    def live_for(self, seconds, way=None):
        until = now() + seconds
        while now() < until:
            time.sleep(0.2)
            self.report("alive")
            if way:
                self.write(way)

    def live_for_ever(self, way=None):
        self.live_for(FOR_EVER_SECONDS, way)

    def leave_a_renamed_daemon(self):
        """It has a session, a name and an environment of its own."""
        started, telling = os.pipe()
        if os.fork() == 0:
            os.setsid()
            os.dup2(telling, 1)
            words = ["-m", __spec__.name, json.dumps(self.facts), RENAMED, self.stage.folder]
            path = os.pathsep.join([str(Path(__file__).parents[2]), *sys.path])
            variables = {"PYTHONPATH": path, "PYTHONHOME": sys.base_prefix}
            os.execve(sys.executable, ["cache: writer", "-S", *words], variables)
        os.close(telling)
        os.read(started, 1)


def renamed_daemon(facts, _, folder):
    job = Job(folder, **json.loads(facts))
    print(flush=True)
    job.live_for_ever("renamed daemon")


def main(owner, case, behaviour):
    slot, run = os.environ["CDC_LAB_SLOT"], os.environ["LABDECK_RUN"]
    job = Job(os.environ[ROUND_VARIABLE], run=run, case=case, slot=slot, owner=owner)
    password = job.password
    job.report("began")
    Path("evidence.txt").write_text(evidence_of(run, case, password))
    print(case, password, flush=True)
    job.report("wrote")
    connection = job.stage.connect(slot, "source")
    ask(connection, "SELECT SLEEP(0.1), %s", password)
    job.write("job")
    job.live_for({"slow": 2, "hang": FOR_EVER_SECONDS}.get(behaviour, 0))
    if behaviour == "daemon" and os.fork() == 0:
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        job.live_for_ever()
        os._exit(0)
    if behaviour == "renamed":
        job.leave_a_renamed_daemon()
    if behaviour == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if behaviour == "fail":
        sys.exit(3)
    if behaviour not in UNRULY or UNRULY[behaviour](job):
        job.report("succeeded")


if __name__ == "__main__":
    (renamed_daemon if RENAMED in sys.argv else main)(*sys.argv[1:])
