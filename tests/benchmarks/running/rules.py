"""The rule worker beside hand-written Polars, pandera and dataframely, on one job.

The job has 8 row checks, a uniqueness check and a lookup, and writes the good and the failing
rows apart. The lookup's keys are scattered, so no contender can index an array by them. Times leave
out the start of each process; labdeck's include its key checks and digests. The best of a few turns
counts.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from console.rules.engine.execute import execute, worker_environment
from console.rules.engine.order import WorkOrder
from console.rules.engine.writing import ROW_GROUP_ROWS, ZSTD_LEVEL
from console.rules.limits import MIB, Limits
from console.rules.sources.datasets import LocalFile
from tests.benchmarks.harness import peers
from tests.benchmarks.harness.figures import Figure
from tests.support import rule_peers
from tests.support.rule_plans import col, compiled, lookup, plan_of, rule

PEERS = ("pandera==0.37.1", "dataframely==3.1.2", "polars==2.2.0")
LIMITS = Limits()
COLUMNS = {
    **dict.fromkeys(("id", "customer"), "int64"),
    **dict.fromkeys(("email", "status"), "text"),
    "qty": "int64",
    "price": "float64",
    "discount": "float64",
    "placed": "date",
    "sku": "text",
    "gift": "bool",
}
CHECKS = {
    "customer": {"not": {"is_null": col("country")}},
    "email": {"matches": [col("email"), rule_peers.EMAIL]},
    "status": {"in": [col("status"), rule_peers.STATUSES]},
    "qty": {"gt": [col("qty"), 0]},
    "price": {"ge": [col("price"), 0]},
    "discount": {"between": [col("discount"), 0, 1]},
    "placed": {"ge": [col("placed"), str(rule_peers.SINCE)]},
    "sku": {"not": {"is_null": col("sku")}},
}


def with_labdeck(folder, *, unique=True, first=()):
    checks = CHECKS | ({"id": {"unique": ["id"]}} if unique else {})
    customers = lookup("customers", ["customer"], {"customer": "int64", "country": "text"})
    rules = (rule(it, name=name) for name, it in checks.items())
    plan = plan_of(COLUMNS, *first, customers, *rules)
    files = {"main": "orders.parquet", "customers": "customers.parquet"}
    datasets = {name: LocalFile(str(folder / file)) for name, file in files.items()}
    with tempfile.TemporaryDirectory(dir=folder) as results:
        outcome = asyncio.run(execute(WorkOrder(compiled(plan).plan, datasets, results, LIMITS)))
    assert outcome.failure is None, outcome.findings
    return {
        "seconds": sum(outcome.seconds.values()) - outcome.seconds["starting"],
        "cpu_seconds": outcome.cpu_seconds,
        "peak_rss": outcome.peak_rss,
        "rows": [outcome.output.rows, outcome.quarantine.rows],
    }


def with_peer(name, folder, environment=None):
    command = [sys.executable, "-P", rule_peers.__file__, str(name), folder]
    printed = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(printed or "null")


def generated(folder, rows):
    folder.mkdir(parents=True, exist_ok=True)
    with_peer(rows, folder)
    return folder


def best(turns):
    return {name: min(turn[name] for turn in turns) for name in turns[0]}


def run(work: Path, rows: int = 10_000_000, turns: int = 2) -> list[Figure]:
    large, small = generated(work / "large", rows), generated(work / "small", rows // 10)
    codec = {"ZSTD_LEVEL": str(ZSTD_LEVEL)}
    tuned = worker_environment(LIMITS) | codec | {"ROW_GROUP_ROWS": str(ROW_GROUP_ROWS)}
    # The peers keep Polars' own settings, and get the same threads and compression.
    plain = (
        os.environ
        | codec
        | {
            "PYTHONPATH": str(next(peers.installed(PEERS).glob("lib/*/site-packages"))),
            "POLARS_MAX_THREADS": str(LIMITS.threads),
        }
    )
    contenders = {
        "labdeck": lambda: with_labdeck(large),
        "hand-written Polars": lambda: with_peer("polars", large, tuned),
        "pandera": lambda: with_peer("pandera", large, plain),
        "dataframely": lambda: with_peer("dataframely", large, plain),
    }
    rounds = [{name: measure() for name, measure in contenders.items()} for _ in range(turns)]
    assert len({tuple(it["rows"]) for turn in rounds for it in turn.values()}) == 1, rounds
    others = {name: best([turn[name] for turn in rounds]) for name in contenders}
    ours, order, figures = others.pop("labdeck"), "Rules", []
    for name, theirs in others.items():
        time_target, memory_target = (1.1, None) if name == "hand-written Polars" else (1.0, 0.4)
        kind = name if memory_target is None else "pandera, dataframely"
        for measure, unit, key, scale, target in (
            ("time", "s", "seconds", 1, time_target),
            ("CPU", "s", "cpu_seconds", 1, time_target),
            ("peak memory", "MiB", "peak_rss", MIB, memory_target),
        ):
            pair = ours[key] / scale, kind, theirs[key] / scale
            figures.append(Figure(f"{order}: {measure}", unit, *pair, target, name))
    rare = {"op": "filter", "where": {"lt": [col("customer"), rule_peers.KEY_SPAN // 1000]}}
    for variant, first in (("without uniqueness", ()), ("keeping one row in 1,000", (rare,))):
        runs = (with_labdeck(folder, unique=False, first=first) for folder in (large, small))
        whole, tenth = (it["peak_rss"] / MIB for it in runs)
        measure = f"{order} that stream: peak memory"
        figures.append(Figure(measure, "MiB", whole, "a tenth of the rows", tenth, 2.0, variant))
    return figures
