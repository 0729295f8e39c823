import pytest

from console.watch.diagnosis.rules import Diagnostician
from console.watch.snapshot import LeaseStatus, Restart, SlotStatus
from tests.support.screens import NOON, SECOND, server, snapshot


@pytest.mark.parametrize(("lent", "kinds"), [(False, ["server_restarted"]), (True, [])])
def test_the_restarts_that_a_sweep_makes_are_no_news(lent, kinds):
    slot = SlotStatus("a", "running", "", LeaseStatus("1", "ada", NOON - SECOND, lent=lent))
    now = snapshot(5, servers=(server(restart=Restart(NOON, NOON)),), slots=(slot,))
    assert [it.kind for it in Diagnostician().diagnosed(now).diagnoses] == kinds
