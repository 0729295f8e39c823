"""The people of a round. Each is a process that draws scenes from a seeded, shuffled deck."""

import json
import random
import sys
import time
from contextlib import suppress
from pathlib import Path

from console.lab.pool import ROLES, load_pool
from tests.faults import servers
from tests.faults.commands import labdeck, preload
from tests.faults.job import BEHAVIOURS
from tests.faults.journal import Stage, lease_id, now
from tests.support.batch_tool import BatchRefusal, BatchTool

REMOTE_SCENES = ("hold", "linger", "expire", "run", "run_and_stop", "borrow", "intrude", "look")
SCENES = (*REMOTE_SCENES, "run", "restart_a_server")


class Operator:
    """Takes a new owner's name for each scene, so a command that arrives late hits nothing else."""

    def __init__(self, stage, name, seed):
        self.stage, self.name, self.owner = stage, name, name
        self.random = random.Random(f"{seed} {name}")

    def play(self, scenes):
        played = 0
        while True:
            for scene in self.random.sample(scenes, len(scenes)):
                if self.stage.over.exists():
                    return
                played += 1
                self.owner = f"{self.name}-{played}"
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
            if lease and owner.startswith(f"{self.name}-") and self.random.random() < 0.7:
                self.release({"slot": slot, "lease": lease}, 0, owner)

    def mend(self):
        if self.random.random() < 0.3:
            self.look()
            for role in ROLES:
                servers.roll_back_ended(self.stage, self.any_slot(), role)

    def start_run(self, *options):
        jobs = []
        for number in range(self.random.randint(1, 3)):
            behaviour = self.random.choice(BEHAVIOURS)
            case = f"{behaviour}{number}"
            argv = [sys.executable, "-m", "tests.faults.job", self.owner, case, behaviour]
            timeout = 2 if behaviour == "hang" else 60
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
        result = self.start_run(*options)
        if not result:
            self.mend()
        elif not Path(result["bundle"], "manifest.json").exists():
            self.pause(2)
            self.do("stop", result["run"])

    def run_and_stop(self):
        if result := self.start_run("--detach"):
            self.pause(2)
            self.do("stop", result["run"])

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

    def look(self):
        for run in (self.do("status") or {}).get("runs", ()):
            if run["state"] == "orphaned":
                self.do("stop", run["id"], "--reason", "its supervisor is gone")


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
    (BatchOperator if name == "batch" else Operator)(Stage(folder), name, seed).play(scenes)
