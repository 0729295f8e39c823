import subprocess
import sys

from console.config import Watch
from console.rules.queries import list_flows, list_rule_runs
from console.rules.watching import sources
from console.watch.sampler import Sampler
from probes.postgres.connection import OBSERVER_NAME
from tests.support.ports import free_port
from tests.support.rule_labs import RuleLab, bucket_settings
from tests.support.waiting import eventually

PATIENT = Watch(deadline_seconds=60)
FIRST_LOOK = """
import asyncio, sys
from pathlib import Path
from console.lab.context import Lab
from console.rules import queries, watching
from console.suites.rules import suite as rules
lab = Lab(Path(sys.argv[1]))
parts = [asyncio.run(source.read()) for source in watching.sources(lab)]
print([store.healthy for part in parts for store in part.stores])
print(asyncio.run(queries.list_rule_runs(lab)).runs)
print(sys.modules.keys() & {"asyncpg", "aiobotocore", "aiohttp", "polars", "jwt", "yaml"})
"""


def test_looking_at_a_resting_lab_starts_and_loads_nothing(tmp_path):
    RuleLab(tmp_path, None)
    printed = subprocess.check_output([sys.executable, "-c", FIRST_LOOK, tmp_path], text=True)
    assert printed.splitlines() == ["[True]", "[]", "set()"]
    assert not (tmp_path / "rules-state").exists()


async def test_a_services_node_shows_with_its_host_rss_and_session(rule_lab, postgres, minio):
    source = postgres.new_database()
    source.execute("CREATE VIEW slow AS SELECT 1 AS region, 'x' AS country FROM pg_sleep(120)")
    rule_lab.bind("regions", url=source.url, table="slow")
    rule_lab.set(store=bucket_settings(minio.new_bucket()))

    async def reading():
        snapshot = await sampler.sample()
        sessions = [it for it in snapshot.sessions if it.db == source.address.database and it.info]
        return sessions and any(work.rss for work in snapshot.rule_work) and snapshot

    async with Sampler(sources(rule_lab.trust().lab(readonly=True)), PATIENT) as sampler:
        with rule_lab.serve() as service:
            run = service.post(rule_lab.tokens()["clean"], wait=0)["run"]
            snapshot = await eventually(reading, "the node to show")
        (work,) = snapshot.rule_work
        assert (work.id, work.node, work.host) == (run, "clean", snapshot.host)
        assert 0 < work.rss <= work.peak_rss < work.memory_limit
        assert [server.name for server in snapshot.servers] == ["ledger"], "one observer a server"
        observers = "SELECT count(*) FROM pg_stat_activity WHERE application_name = $1"
        assert source.rows(observers, OBSERVER_NAME)[0][0] == 1
        rule_lab.expire_leases()
        (work,) = (await sampler.sample()).rule_work
        assert (work.phase, work.rss) == ("abandoned", None)


async def test_what_cannot_be_read_is_unknown(tmp_path, minio):
    bucket = bucket_settings(minio.new_bucket()) | {"bucket": "missing"}
    lab = RuleLab(tmp_path, None, store=bucket)
    lab.set(ledger={"url": f"postgresql://u@127.0.0.1:{free_port()}/d"})
    async with Sampler(sources(lab.lab()), PATIENT) as sampler:
        snapshot = await sampler.sample()
    assert "ledger" in {gap.source for gap in snapshot.unknown} and not snapshot.stores[0].healthy
    lab.set(lease_second=1)
    (gap,) = (await Sampler(sources(lab.lab()), PATIENT).sample()).unknown
    assert "unknown field `lease_second`" in gap.reason


async def test_a_slots_server_gets_no_second_observer(mariadb_lab):
    port = mariadb_lab.pool.slot("a").source.port
    mariadb_lab.configure(f'[rules.datasets.d]\nurl = "mysql://u@localhost:{port}/d"\ntable = "t"')
    assert [it.name for it in sources(mariadb_lab.lab())] == ["artifacts", "ledger"]


async def test_past_runs_come_in_pages_and_flows_with_their_faults(rule_lab):
    (rule_lab.rules / "orders.csv").unlink()
    for correlation in "abc":
        await rule_lab.execute("clean", correlation)
    first = await list_rule_runs(rule_lab.lab(), limit=2)
    rest = await list_rule_runs(rule_lab.lab(), limit=2, before=first.before)
    assert [run.correlation for run in first.runs + rest.runs] == [*"cba"] and rest.before is None
    rule_lab.write("broken.flow.json", {"version": 2})
    assert await list_flows(rule_lab.lab()) == ["broken", "nightly"]
