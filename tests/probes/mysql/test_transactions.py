"""The list of transactions, while it is kept rather than read."""

from itertools import pairwise

import pytest

from probes.mysql.transactions import Open, _aged
from probes.records import Transaction


@pytest.mark.parametrize("interval", [0.25, 0.6, 1, 1.5])
def test_a_kept_transaction_ages_with_the_clock_at_any_interval(interval):
    kept = [Open(Transaction("1", "RUNNING", session=7, seconds=5), 1, None, 0.0)]
    for then, now in pairwise(100 + it * interval for it in range(round(12 / interval) + 1)):
        kept = _aged(kept, [7], then, now, still_wait=False)
    assert kept[0].shown.seconds == 17
