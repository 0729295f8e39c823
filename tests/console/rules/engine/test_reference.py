"""Random plans and rows, against the reference evaluator."""

import polars as pl
import pytest

from tests.support import rule_reference
from tests.support.rule_cases import Case
from tests.support.rule_plans import MASK_KEY, comparable

SEEDS = range(240)


def stored(rows, columns, as_csv):
    frame = pl.DataFrame(rows, dict.fromkeys(columns, pl.String))
    # With its number, a row of NULLs is no empty line.
    return frame.with_row_index("place").write_csv(quote_style="non_numeric") if as_csv else frame


@pytest.mark.parametrize("seed", SEEDS)
def test_the_engine_agrees_with_the_reference(bench, seed):
    case = Case(seed, as_text=True)
    data = {name: stored(rows, case.declared[name], seed % 2) for name, rows in case.data.items()}
    ran = bench.run(case.plan, **data)
    try:
        expected = rule_reference.evaluate(case.plan, case.data, MASK_KEY)
    except rule_reference.RunFails:
        assert ran.failure == "rules"
        return
    assert ran.failure is None, ran.findings
    assert ran.counts == expected.counts
    assert ran.set_aside == expected.quarantine
    assert {name: it for name, it in ran.rules.items() if ":" not in name} == expected.asserts
    originals = [row[:-2] for row in ran.quarantine.rows()]
    assert originals == [tuple(case.data["main"][at - 1].values()) for at, _ in expected.quarantine]
    for row, right in zip(
        comparable(ran.output.to_dicts()), comparable(expected.output), strict=True
    ):
        assert row == right
        assert list(row) == list(right)


def test_the_random_cases_reach_every_fate_and_failure():
    fates, failures = set(), 0
    for seed in SEEDS:
        case = Case(seed, as_text=True)
        try:
            counts = rule_reference.evaluate(case.plan, case.data, MASK_KEY).counts
            fates |= {fate for fate, count in counts.items() if count}
        except rule_reference.RunFails:
            failures += 1
    assert fates == {"input", *rule_reference.FATES}
    assert 0 < failures < len(SEEDS) / 2.5
