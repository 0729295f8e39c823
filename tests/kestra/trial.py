"""Exported flows on a real Kestra, with two services. A broken expectation ends the trial."""

import json
import shutil
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from console.rules.queries import list_rule_runs
from console.rules.service.credentials import create_credential, revoke_credential
from console.rules.service.kestra import export_kestra
from tests.kestra.engine import Kestra
from tests.support.rule_labs import ORDERS, RuleLab
from tests.support.waiting import finish, wait_until

HOLD = "hold:console.rules.nodes.backends:execute"
PORTS = (24070, 24071)
FIRE_SECONDS, BUSY_SECONDS = 30, 20
ENDED = ("SUCCESS", "FAILED", "KILLED", "WARNING")
CLEAN = {"id": "clean", "plan": "clean-orders", "input": {"dataset": "orders"}}
BRANCHES = [{"id": it, "plan": "order-totals", "input": {"node": "clean"}} for it in "ab"]
FLOWS = {
    "scheduled": [CLEAN, BRANCHES[0]],
    "branching": [CLEAN, *BRANCHES],
    "twins": [CLEAN, CLEAN | {"id": "twin"}],
    "failing": [CLEAN | {"input": {"dataset": "broken"}}, BRANCHES[0]],
    "revoked": [CLEAN],
}


class Trial:
    def __init__(self, folder, stack):
        self.lab = lab = RuleLab(folder / "lab", None, service={"workers": 1}, lease_seconds=10)
        (lab.rules / "broken.csv").write_text("no,such,columns\n1,2,3\n")
        lab.bind("broken", path="rules/broken.csv")
        stack.callback(lab.cli, "rules", "ledger", "stop")
        lab.trust()
        secrets = {}
        for name, nodes in FLOWS.items():
            lab.flow(name, *nodes)
            made = finish(create_credential(lab.lab(), flow=name, output=folder / name))
            secrets[made.kestra_secret] = Path(made.file).read_text()
            if name == "revoked":
                finish(revoke_credential(lab.lab(), credential=made.id))
        self.services = [lab.serve(HOLD, port) for port in PORTS]
        stack.callback(lambda: [it.kill() for it in self.services])
        self.kestra = stack.enter_context(Kestra(folder / "kestra", secrets))
        self.seconds, self.rows = defaultdict(list), 0
        for name in FLOWS:
            self.load(self.export(name))

    def export(self, name, cron=None):
        urls = [it.url for it in self.services]
        exported = finish(export_kestra(self.lab.lab(), flow=name, urls=urls, cron=cron))
        return yaml.safe_load(exported.yaml)

    def load(self, flow):
        objection = self.kestra.ask("load", yaml.safe_dump(flow))
        assert objection is None, objection

    def runs(self, execution, state=None):
        found = finish(list_rule_runs(self.lab.lab(), limit=500)).runs
        return [it for it in found if it.correlation == execution and state in (None, it.state)]

    def ended(self, execution, wanted):
        def state():
            read = self.kestra.ask("read", execution)
            return read and read["state"]["current"] in ENDED and read

        read = wait_until(state, f"execution {execution} to end", every=0.3)
        (self.lab.folder / "last-execution.json").write_text(json.dumps(read))
        tasks = [(it["taskId"], it["state"]["current"]) for it in read["taskRunList"]]
        assert read["state"]["current"] == wanted, (read["state"]["current"], tasks)
        return read

    def succeeded(self, execution, flow):
        self.ended(execution, "SUCCESS")
        runs = self.runs(execution, "succeeded")
        assert len(runs) == len(FLOWS[flow]), f"{execution} ran {[it.node for it in runs]}"
        return runs

    def running(self, execution, count):
        wait_until(lambda: len(self.runs(execution, "running")) == count, every=0.3)

    @contextmanager
    def holding(self):
        (hold := self.lab.folder / "hold").touch()
        yield
        hold.unlink()

    @contextmanager
    def timed(self, what):
        began = time.monotonic()
        yield
        self.seconds[what].append(time.monotonic() - began)
        print(f"{what}: {self.seconds[what][-1]:.1f} s", flush=True)

    def scheduled_fires(self):
        """Three fires, with an order added after each, give three different results."""
        flow = self.export("scheduled", "* * * * *")
        flow["triggers"][0] |= {"cron": f"*/{FIRE_SECONDS} * * * * *", "withSeconds": True}
        seen, counts = {it["id"] for it in self.kestra.ask("list", "scheduled")}, []
        self.load(flow)

        def next_fire():
            fired = {it["id"] for it in self.kestra.ask("list", "scheduled")}
            return min(fired - seen, default=None)

        for _ in range(3):
            seen.add(execution := wait_until(next_fire, "a fire", every=0.5))
            with self.timed("A scheduled fire, two nodes"):
                runs = self.succeeded(execution, "scheduled")
            counts += [it.report.counts.input for it in runs if it.node == "clean"]
            self.rows += 1
            more = (f"{100 + n},1,new@hidden.example,1,1.00\n" for n in range(self.rows))
            (self.lab.rules / "orders.csv").write_text(ORDERS + "".join(more))
        self.load(self.export("scheduled"))
        assert counts == sorted(set(counts)), f"the fires read {counts} rows"
        for it in self.kestra.ask("list", "scheduled"):
            self.succeeded(it["id"], "scheduled")

    def final_failures(self):
        for flow, what in (("failing", "A failing node"), ("revoked", "A revoked credential")):
            with self.timed(f"{what}, until the execution fails"):
                self.ended(self.kestra.ask("start", flow), "FAILED")

    def busy_services(self):
        """Two branches fill both services, and another execution waits for them."""
        with self.holding():
            self.running(twins := self.kestra.ask("start", "twins"), 2)
            waiting = self.kestra.ask("start", "branching")
            time.sleep(BUSY_SECONDS)
            assert not self.runs(waiting)
        with self.timed(f"Services busy for {BUSY_SECONDS} s, from then until success"):
            self.succeeded(twins, "twins")
            self.succeeded(waiting, "branching")

    def killed_service(self):
        with self.holding():
            self.running(execution := self.kestra.ask("start", "branching"), 1)
            self.services[0].kill()
        with self.timed("A service killed mid-node, until success"):
            runs = self.succeeded(execution, "branching")
        assert Counter(it.attempt for it in runs) == {2: 1, 1: 2}
        with self.timed("The first service down throughout, three nodes"):
            self.succeeded(self.kestra.ask("start", "branching"), "branching")
        self.services[0] = self.lab.serve(HOLD, PORTS[0])

    def killed_execution(self):
        with self.holding():
            self.running(execution := self.kestra.ask("start", "twins"), 2)
            with self.timed("A killed execution, until its nodes are cancelled"):
                self.kestra.ask("kill", execution)
                self.ended(execution, "KILLED")
                wait_until(lambda: len(self.runs(execution, "cancelled")) == 2, every=0.3)

    def node_left_out(self):
        """Whatever makes Kestra skip a task, the execution is no success."""
        flow = self.export("branching")
        del flow["tasks"][-2]
        self.load(flow)
        self.ended(self.kestra.ask("start", "branching"), "FAILED")
        self.load(self.export("branching"))


def main(minutes):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="labdeck-kestra-"))
    folder.chmod(0o711)
    print(f"Working in {folder}, which stays if the trial fails", flush=True)
    with ExitStack() as stack:
        trial, began, rounds = Trial(folder, stack), time.monotonic(), 0
        while not rounds or time.monotonic() < began + 60 * minutes:
            trial.final_failures()
            trial.killed_execution()
            trial.busy_services()
            trial.killed_service()
            trial.scheduled_fires()
            rounds += 1
        trial.node_left_out()
    print(json.dumps({"rounds": rounds, "minutes": round((time.monotonic() - began) / 60)}))
    print("| Case | Times | Median | Slowest |\n|---|---|---|---|")
    for what, it in trial.seconds.items():
        print(f"| {what} | {len(it)} | {statistics.median(it):.1f} s | {max(it):.1f} s |")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(float(sys.argv[1]))
