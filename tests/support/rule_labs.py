"""Labs with rules: the demo's flow over small files, and services that run it."""

import http.client
import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import tomlkit

from console.demo import rules as example
from console.lab.layout import POOL_NAME, write_pool
from console.rules import queries
from console.rules.bindings import plan_digest
from console.rules.flows import find_flow, load_flow
from console.rules.ledger import registry
from console.rules.nodes.execution import Caller, execute_node
from console.rules.nodes.reconcile import reconcile
from console.rules.plans.compiled import load_plan
from console.rules.publishing import pin_flow
from console.rules.service.minting import mint_tokens
from console.rules.settings import RulesConfig
from console.rules.storage import open_storage
from tests.support.labs import LABDECK, LabUnderTest
from tests.support.waiting import finish

ORDERS = """id,region,email,qty,amount
1,1,ann@hidden.example,2,19.90
0,1,bob@hidden.example,1,1.00
2,1,cyd@hidden.example,0,5.00
3,9,dan@hidden.example,1,7.50
1,1,eve@hidden.example,3,29.85
4,5,fay@hidden.example,1,0.10
5,5,gus@hidden.example,1,0.20
"""
COUNTS = {
    "input": 7,
    "output": 3,
    "filtered": 1,
    "rejected": 1,
    "quarantined": 1,
    "deduplicated": 1,
}
TOTALS = [("BR", 1, "19.90"), ("JP", 2, "0.30")]


def fill_orders(database):
    """The same rows as PostgreSQL tables."""
    database.execute("""
        CREATE TABLE orders (
            id bigint, region int, email text, qty int, amount numeric(9, 2), seq serial PRIMARY KEY
        );
        CREATE TABLE regions (region, country) AS VALUES (1, 'BR'), (5, 'JP')
    """)
    rows = (str(tuple(line.split(","))) for line in ORDERS.splitlines()[1:])
    database.execute(f"INSERT INTO orders VALUES {', '.join(rows)}")
    return database


def bucket_settings(bucket):
    keys = {"access_key": bucket.access_key, "secret_key": bucket.secret_key}
    return {"endpoint": bucket.endpoint, "bucket": bucket.name, **keys}


class RuleLab(LabUnderTest):
    """`ledger` is a `Database`, or None for the lab's private server."""

    def __init__(self, folder, ledger, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        write_pool(folder / POOL_NAME, [])
        super().__init__(folder)
        self.ledger = ledger
        self.rules = folder / "rules"
        example.write_example(folder, orders=0)
        (self.rules / "orders.csv").write_text(ORDERS)
        self.settings = tomlkit.loads(example.CONFIG).unwrap()["rules"]
        self.set(**({"ledger": {"url": ledger.url}} if ledger else {}), **settings)

    def set(self, **settings):
        """Change keys of [rules]."""
        self.settings |= settings
        self.config.write_text(tomlkit.dumps({"rules": self.settings}))

    def bind(self, name, **binding):
        self.set(datasets={**self.settings["datasets"], name: binding})

    def write(self, name, document):
        (self.rules / name).write_text(json.dumps(document))
        return self.rules / name

    def flow(self, name, *nodes):
        return self.write(f"{name}.flow.json", {"version": 1, "name": name, "nodes": nodes})

    def trust(self, *names):
        """Enter plans as published, sparing a test the workers that their examples would take."""

        async def enter():
            async with open_storage(self.lab()) as storage:
                for path in (self.rules / name for name in names or example.PLANS):
                    plan, scope = load_plan(path), storage.config.scope
                    name, digest = plan.plan.name, plan_digest(storage.config, plan)
                    draft = await registry.record_compiled(
                        storage.ledger, scope, name, digest, path.read_text()
                    )
                    await registry.record_tested(storage.ledger, draft, "untested", 1)
                    await registry.publish(storage.ledger, scope, name, draft, "tester")

        finish(enter())
        return self

    async def execute(self, node, correlation="c1", reference=None, flow="nightly", **caller):
        async with open_storage(self.lab()) as storage:
            pinned = await pin_flow(storage, load_flow(find_flow(storage.config, flow)))
            task = pinned.task(storage.config.scope, node, correlation)
            return await execute_node(storage, task, reference, Caller("tester", **caller))

    def run_node(self, *arguments, **options):
        return finish(self.execute(*arguments, **options)).run

    def reconcile(self):
        return finish(reconcile(self.lab()))

    def runs(self):
        """Oldest first, with their artifacts."""
        page = finish(queries.list_rule_runs(self.lab(), limit=500))
        return [self.read(run.id) for run in reversed(page.runs)]

    def read(self, run_id):
        return finish(queries.read_rule_run(self.lab(), run=run_id))

    @property
    def artifacts(self):
        return RulesConfig(self.lab()).artifacts

    def stored(self):
        """The keys in the folder store."""
        paths = filter(Path.is_file, self.artifacts.rglob("*"))
        return sorted(path.relative_to(self.artifacts).as_posix() for path in paths)

    def expire_leases(self):
        self.ledger.execute("UPDATE labdeck.rule_runs SET lease_until = now() - interval '1s'")

    def tokens(self, correlation="c1", flow="nightly"):
        minted = finish(mint_tokens(self.lab(), flow=flow, correlation=correlation))
        return {
            it["node"]: it["token"] for it in json.loads(Path(minted.file).read_text())["nodes"]
        }

    def faulty(self, fault, *arguments, **options):
        """Start labdeck with a fault of rule_faults.py, such as `kill-before:MODULE:FUNCTION`."""
        driver = Path(__file__).with_name("rule_faults.py")
        argv = [sys.executable, driver, fault] if fault else [LABDECK]
        return subprocess.Popen([*argv, *arguments], env=os.environ | self.environment, **options)

    def serve(self, fault=None, port=0):
        return RunningService(self, fault, port)


@dataclass
class Reply:
    status: int
    body: bytes
    headers: dict

    def __getitem__(self, key):
        return json.loads(self.body)[key]


def http_call(method, url, body=None, headers=None):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=600)
    try:
        connection.request(method, parts.path, body, headers or {})
        response = connection.getresponse()
        return Reply(response.status, response.read(), dict(response.getheaders()))
    finally:
        connection.close()


class RunningService:
    """`labdeck rules serve` on a free port, for a `with` block."""

    def __init__(self, lab, fault, port):
        self.log = lab.folder / f"service-{os.urandom(4).hex()}.log"
        with self.log.open("wb") as log:
            arguments = ("rules", "serve", "--port", str(port), "--json")
            self.process = lab.faulty(fault, *arguments, stdout=subprocess.PIPE, stderr=log)
        first_line = self.process.stdout.readline()
        assert b'"url"' in first_line, self.log.read_text()
        self.url = json.loads(first_line)["url"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.process.stdout.close()
        assert "Traceback" not in self.log.read_text(), self.log.read_text()

    def kill(self):
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()

    def call(self, method, path, token=None, body=None, **headers):
        if token:
            headers["Authorization"] = f"Bearer {token}"
        return http_call(method, self.url + path, body, headers)

    def post(self, token, artifact=None, *, wait=None):
        headers = {} if wait is None else {"Prefer": f"wait={wait}"}
        return self.call("POST", "/v1/runs", token, json.dumps({"artifact": artifact}), **headers)
