"""Short ways to write a plan, and to run it with the worker's code inside the test's process."""

import itertools
import json
import math
from datetime import UTC, datetime

import msgspec
import polars as pl

from console.rules.engine.order import PLAN_NAME, DraftOrder, WorkOrder
from console.rules.engine.work import work
from console.rules.limits import Limits
from console.rules.plans.compiled import parse_plan
from console.rules.sources.datasets import LocalFile

MASK_KEY = "a key for tests"
ANY_UNFIT = {"max_unfit_percent": 100}


def col(name):
    return {"column": name}


def rule(check, on_fail="quarantine", name="rule", **options):
    return {"op": "assert", "name": name, "check": check, "on_fail": on_fail, **options}


def declare(columns):
    return {name: {"type": it} if isinstance(it, str) else it for name, it in columns.items()}


def lookup(dataset, on, columns, **options):
    return {"op": "lookup", "dataset": dataset, "on": on, "columns": declare(columns), **options}


def derive(column, value, **options):
    return {"op": "derive", "column": column, "value": value, **options}


def plan_of(columns, *steps, require=ANY_UNFIT, **options):
    """Most tests are about single values, so the bound on unfit rows is lifted unless given."""
    main = {"dataset": "main", "columns": declare(columns), **options}
    return {"version": 1, "name": "test", "input": main, "steps": list(steps), "require": require}


def compiled(plan):
    return parse_plan(json.dumps(plan), "plan.json")


def comparable(rows):
    """Rows in which NaN equals NaN, and an instant equals itself in any zone."""

    def value(it):
        if isinstance(it, datetime) and it.tzinfo:
            return it.astimezone(UTC)
        return "NaN" if isinstance(it, float) and math.isnan(it) else it

    return [{name: value(it) for name, it in row.items()} for row in rows]


class Ran:
    def __init__(self, outcome):
        self.outcome, self.failure, self.findings = outcome, outcome.failure, outcome.findings

    @property
    def counts(self):
        return msgspec.structs.asdict(self.outcome.tally.counts)

    @property
    def rules(self):
        return {rule.name: (rule.checked, rule.failed) for rule in self.outcome.tally.rules}

    @property
    def output(self):
        assert self.failure is None, self.findings
        return pl.read_parquet(self.outcome.output.path)

    @property
    def quarantine(self):
        assert self.outcome.quarantine, self.findings
        return pl.read_parquet(self.outcome.quarantine.path)

    @property
    def set_aside(self):
        return self.quarantine.select("_row", "_rules").rows()

    @property
    def refusal(self):
        assert self.failure == "input", self.outcome
        return self.findings[0]


class Bench:
    """A dataset is a dict of columns or a frame (saved as Parquet), CSV text, or a binding."""

    def __init__(self, folder):
        self._folder, self._numbers = folder, itertools.count()

    def order(self, plan, main, limits=None, **others):
        folder = self._folder / f"job-{next(self._numbers)}"
        (folder / "results").mkdir(parents=True)
        data = {"main": main, **others}
        datasets = {name: _bound(it, folder / name) for name, it in data.items()}
        results = str(folder / "results")
        return WorkOrder(compiled(plan).plan, datasets, results, limits or Limits(), MASK_KEY)

    def run(self, plan, main, limits=None, **others):
        return self.run_job(self.order(plan, main, limits, **others))

    def draft(self, data, **options):
        """The plan, and the findings. The files stay in `self.drafted`."""
        self.drafted = folder = self._folder / f"job-{next(self._numbers)}"
        folder.mkdir()
        order = DraftOrder("main", _bound(data, folder / "main"), str(folder), Limits(), **options)
        ran = self.run_job(order)
        assert ran.failure is None, ran.findings
        return json.loads((folder / PLAN_NAME).read_text()), ran.findings

    def run_job(self, order):
        return Ran(work(order, lambda phase: None))


def _bound(data, stem):
    if isinstance(data, dict | pl.DataFrame):
        pl.DataFrame(data).write_parquet(path := stem.with_suffix(".parquet"))
    elif isinstance(data, str | bytes):
        (path := stem.with_suffix(".csv")).write_bytes(
            data.encode() if isinstance(data, str) else data
        )
    else:
        return data
    return LocalFile(str(path))
