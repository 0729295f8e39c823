"""The people of a round. Each is a process that draws scenes from a seeded, shuffled deck."""

import getpass
import json
import random
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path
from string import digits

import pymysql

from console.lab.pool import ROLES, load_pool
from tests.faults import servers
from tests.faults.commands import labdeck, preload
from tests.faults.job import BEHAVIOURS
from tests.faults.journal import Stage, ask, lease_id, now
from tests.faults.unruly import NEVER_END, UNRULY
from tests.support.batch_tool import BatchRefusal, BatchTool
from tests.support.sweeps import write_plan

REMOTE_SCENES = ("hold", "linger", "expire", "run", "run_and_stop", "borrow", "intrude", "look")
SCENES = (*REMOTE_SCENES, "run", "restart_a_server", "reset", "run_fresh", "meddle")
UNNAMED_SCENES = ("hold", "linger", "run", "run", "borrow", "meddle")
LONG_SCENES = (*SCENES, *["run_unruly"] * 3, "checkpoint", "sweep")
_LONG_SECONDS = 5


class Operator:
    """Takes a new owner's name for each scene, so a command that arrives late hits nothing else."""

    def __init__(self, stage, name, seed):
        self.stage, self.name, self.owner = stage, name, name
        self.random = random.Random(f"{seed} {name}")
        self.behaviours = BEHAVIOURS

    @property
    def prefix(self):
        return f"{self.name}-"

    def play(self, scenes):
        played = 0
        while True:
            for scene in self.random.sample(scenes, len(scenes)):
                if self.stage.over.exists():
                    return
                played += 1
                self.owner = f"{self.prefix}{played}"
                self.release_leftovers()
                getattr(self, scene)()

    def do(self, *words, owner=None, **facts):
        host = "lab" if self.name == "remote" else None
        return labdeck(self.stage, *words, owner=owner or self.owner, host=host, **facts)

    def pause(self, most_seconds):
        time.sleep(self.random.uniform(0, most_seconds))

    def any_slot(self):
        return self.random.choice(list(self.stage.slots))

    def using(self, grant):
        role, way = self.random.choice(ROLES), self.random.choice(servers.WAYS_OF_USE)
        return servers.in_use(self.stage, grant["slot"], role, grant["lease"], way)

    def acquire(self):
        slot = self.random.choice([[], [], [self.any_slot()]])
        ttl = self.random.choice([[], [], ["--ttl", "1h"]])
        token = self.random.choice(
            [[], ["--token-file", self.stage.folder / f"{self.owner}.token"]]
        )
        grant = self.do("acquire", *slot, *ttl, *token, "--wait", self.random.choice([0, 4, 4]))
        if grant:
            self.check(grant)
        else:
            self.mend()
        return grant

    def check(self, grant):
        began = now()
        lease, _ = self.stage.lease(grant["slot"])
        self.stage.note("lease on disk", began=began, slot=grant["slot"], lease=lease)

    def release(self, grant, wait=3, owner=None):
        self.check(grant)
        words = ("release", grant["slot"], "--lease", grant["lease"], "--wait", wait)
        return self.do(*words, "--reason", "a test", owner=owner)

    def release_leftovers(self):
        for slot in self.stage.slots:
            lease, owner = self.stage.lease(slot)
            if lease and owner.startswith(self.prefix) and self.random.random() < 0.7:
                self.release({"slot": slot, "lease": lease}, 0, owner)

    def mend(self):
        if self.random.random() < 0.3:
            self.look()
            servers.mend(self.stage, self.any_slot())

    def start_run(self, *options):
        jobs = []
        for number in range(self.random.randint(1, 3)):
            behaviour = self.random.choice(self.behaviours)
            case = f"{behaviour}{number}"
            argv = [sys.executable, "-m", "tests.faults.job", self.owner, case, behaviour]
            timeout = 2 if behaviour == "hang" else 4 if behaviour in NEVER_END else 60
            jobs.append({"case_id": case, "argv": argv, "timeout_seconds": timeout})
        jobs_file = self.stage.folder / f"{self.owner}.jobs.json"
        jobs_file.write_text(json.dumps(jobs))
        files = ("--candidate", self.stage.lab / "candidate", "--jobs", jobs_file)
        return self.do("run", "command", *files, *options)

    # The scenes.

    def hold(self):
        if grant := self.acquire():
            with self.using(grant):
                self.pause(1)
            self.release(grant)

    def linger(self):
        if grant := self.acquire():
            with self.using(grant):
                self.release(grant, 0)
                if self.random.random() < 0.3:
                    self.do("renew", grant["slot"])
                self.pause(1.5)
            self.release(grant)

    def expire(self):
        if grant := self.acquire():
            with self.using(grant):
                self.do("renew", grant["slot"], "--ttl", "100ms", shortens=grant["lease"])
                self.pause(2)

    def run(self, *options):
        return self.see_through(self.start_run(*options))

    def see_through(self, result):
        """Gives the run's bundle, if it is closed."""
        if not result:
            self.mend()
        elif not Path(result["bundle"], "manifest.json").exists():
            self.pause(2)
            self.do("stop", result["run"], "--reason", "a test")
        return result and Path(result["bundle"], "manifest.json").exists() and result["bundle"]

    def run_unruly(self):
        self.behaviours = tuple(UNRULY)
        bundle = self.run("--wait", 4)
        self.behaviours = BEHAVIOURS
        if bundle:
            self.do("verify", bundle)
        for slot in self.stage.slots:
            if self.stage.lease(slot)[1] == self.owner:
                servers.clear_away_ended(self.stage, slot, "source")

    def run_and_stop(self):
        if result := self.start_run("--detach"):
            self.pause(2)
            self.do("stop", result["run"], "--reason", "a test")

    def borrow(self):
        if grant := self.acquire():
            self.run("--slots", grant["slot"])
            self.release(grant)

    def intrude(self):
        slot = self.any_slot()
        lease, holder = self.stage.lease(slot)
        if lease and self.random.random() < 0.5:
            self.release({"slot": slot, "lease": lease}, 1)
        elif lease:
            words = ("takeover", slot, "--lease", lease, "--reason", "a test")
            if grant := self.do(*words, taken_from=holder):
                self.release(grant)

    def restart_a_server(self):
        if grant := self.acquire():
            slot, role = grant["slot"], self.random.choice(ROLES)
            how, began = self.random.choice([[], ["--crash"]]), now()
            with servers.keeper_of(self.stage, slot):
                stopped = self.do("servers", "stop", slot, "--role", role, *how)
                if not (stopped and self.do("servers", "start", slot, "--role", role)):
                    instance = load_pool(self.stage.pool_file).slot(slot).instance(role)
                    servers.kill(instance)
                    servers.start(self.stage, instance)
            self.stage.note("restart", began=began, slot=slot)
            self.release(grant)

    def reset(self):
        if grant := self.acquire():
            slot, began, row = grant["slot"], now(), f"row{time.monotonic_ns()}"
            wrote = self.add_row(slot, row)
            first = last = wrote and self.restarting(slot, "reset", slot)
            if first and self.random.randint(0, 1):
                last = self.restarting(slot, "reset", slot)
            if last:
                found = [self.query(slot, "SELECT 1 FROM work WHERE name = %s", row)]
                # A second that could not read the data takes the undo, but must keep the first's.
                back = "undo" if last is first or last.get("unchanged") else first["undo"]
                if self.restarting(slot, "reset", slot, "--to", back):
                    found.append(self.query(slot, "SELECT 1 FROM work WHERE name = %s", row))
                elif (
                    back != "undo"
                    and not (self.stage.runtime / slot / "checkpoints" / back).exists()
                ):
                    found.append([])
                self.stage.note("row", began=began, found=found, **_lease_of(grant))
            self.do("checkpoint", "remove", slot, "--automatic")
            self.release(grant)

    def checkpoint(self):
        if grant := self.acquire():
            slot, began, name = grant["slot"], now(), f"c{time.monotonic_ns()}"
            if (
                self.add_row(slot, f"{name} before")
                and self.restarting(slot, "checkpoint", "save", slot, name)
                and self.add_row(slot, f"{name} after")
                and self.restarting(slot, "reset", slot, "--to", name)
            ):
                found = self.query(slot, "SELECT name FROM work WHERE name LIKE %s", f"{name}%")
                facts = {"by": "a reset", "found": found, "saved": [[f"{name} before"]]}
                self.stage.note("put back", began=began, **facts, **_lease_of(grant))
            self.do("checkpoint", "remove", slot, name)
            self.release(grant)

    def sweep(self):
        if grant := self.acquire():
            slot, began, row = grant["slot"], now(), f"row{time.monotonic_ns()}"
            copier = self.random.choice(["sound", "offset_first"])
            faults = [self.random.choice(["kill-after", "lose-reply", "crash-server"])]
            folder = self.stage.folder / "plans" / row
            plan = write_plan(folder, copier, sweep={"faults": faults})
            if self.add_row(slot, row):
                words = ("run", "faults", "--plan", plan, "--slots", slot)
                bundle = self.see_through(self.do(*words, copier=copier))
                self.stage.note("restart", began=began, slot=slot)
                if bundle:
                    both = "SELECT name FROM work WHERE name = %s UNION SELECT schema_name "
                    both += "FROM information_schema.schemata WHERE schema_name = 'sink'"
                    facts = {
                        "by": "a sweep",
                        "found": self.query(slot, both, row),
                        "saved": [[row]],
                    }
                    self.stage.note("put back", began=began, **facts, **_lease_of(grant))
                    self.do("verify", bundle)
            self.release(grant)

    def add_row(self, slot, name):
        return self.query(slot, "INSERT INTO work VALUES (%s)", name) is not None

    def run_fresh(self):
        slot, began = self.any_slot(), now()
        self.run("--slots", slot, "--fresh")
        self.stage.note("restart", began=began, slot=slot)

    def meddle(self):
        """With no lease, so it must be refused on anyone else's slot."""
        slot = self.any_slot()
        self.restarting(slot, *self.random.choice([["reset"], ["checkpoint", "save"]]), slot)

    def restarting(self, slot, *words):
        began = now()
        if done := self.do(*words):
            self.stage.note("write", began=began, slot=slot, way=words[0], person=self.owner)
        else:
            self.mend()
        self.stage.note("restart", began=began, slot=slot)
        return done

    def query(self, slot, statement, *arguments):
        with suppress(pymysql.Error), self.stage.connect(slot, "state") as connection:
            return ask(connection, statement, arguments)
        return None

    def leave_an_event(self):
        self._leave("event")

    def leave_a_replica(self):
        self._leave("replica")

    def _leave(self, way):
        """Long enough for it to write under whoever is let in next."""
        if grant := self.acquire():
            with servers.in_use(self.stage, grant["slot"], "source", grant["lease"], way):
                self.release(grant, 0)
                time.sleep(_LONG_SECONDS)
            self.release(grant)

    def leave_a_daemon(self):
        self.behaviours = ("renamed",)
        self.run()
        self.pause(_LONG_SECONDS)

    def pass_a_job(self):
        self.behaviours = ("pass",)
        self.run()

    def hold_long(self):
        if grant := self.acquire():
            time.sleep(_LONG_SECONDS)
            self.release(grant)
            self.pause(_LONG_SECONDS)

    def look(self):
        for run in (self.do("status") or {}).get("runs", ()):
            if run["state"] == "orphaned":
                self.do("stop", run["id"], "--reason", "a test")


class UnnamedOperator(Operator):
    """Logs in to the pool's account, from a new address for each scene, and gives no name."""

    @property
    def prefix(self):
        return f"{getpass.getuser()}@2001:db8::{self.name.removeprefix('unnamed')}:"

    def do(self, *words, owner=None, **facts):
        address = (owner or self.owner).partition("@")[2]
        return super().do(*words, owner=owner, login=f"{address} 50000 2001:db8::1 22", **facts)


def _lease_of(grant):
    return {"slot": grant["slot"], "lease": grant["lease"]}


class BatchOperator(Operator):
    """Follows the batch tools' protocol: it never looks at a server, and may leave one busy."""

    def release_leftovers(self):
        self.pause(3)

    def hold(self):
        tool, slot = BatchTool(self.stage.pool_file), self.any_slot()
        try:
            token = tool.acquire(slot, self.owner)
        except BatchRefusal:
            return self.stage.note("batch refused")
        except OSError:  # On a full disk it leaves half a lease, which its user clears away.
            self.pause(2)
            return shutil.rmtree(self.stage.runtime / "leases" / slot)
        grant = {"slot": slot, "lease": lease_id(token)}
        self.stage.note("batch acquired", **grant)

        def release():
            self.check(grant)
            self.stage.note("batch releasing", **grant)
            with suppress(BatchRefusal):
                tool.release(slot, token)

        leaves_it_busy = self.random.random() < 0.5
        with self.using(grant):
            self.pause(1)
            if leaves_it_busy:
                release()
                self.pause(1.5)
        return None if leaves_it_busy else release()


if __name__ == "__main__":
    folder, name, seed, *scenes = sys.argv[1:]
    preload(remote=name == "remote")
    kind = {"batch": BatchOperator, "unnamed": UnnamedOperator}.get(name.rstrip(digits), Operator)
    kind(Stage(folder), name, seed).play(scenes)
