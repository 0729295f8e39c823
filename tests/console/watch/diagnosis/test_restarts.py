import pytest

from console.watch.diagnosis.rules import Diagnostician
from console.watch.snapshot import LeaseStatus, Restart, SlotStatus
from tests.support.screens import NOON, SECOND, server, snapshot


@pytest.mark.parametrize(("lent", "kinds"), [(False, ["server_restarted"]), (True, [])])
def test_the_restarts_that_a_sweep_makes_are_no_news(lent, kinds):
    slot = SlotStatus("a", "running", "", LeaseStatus("1", "ada", NOON - SECOND, lent=lent))
    now = snapshot(5, servers=(server(restart=Restart(NOON, NOON)),), slots=(slot,))
    assert [it.kind for it in Diagnostician().diagnosed(now).diagnoses] == kinds


@pytest.mark.parametrize(("at", "kinds"), [(4, []), (9, ["server_restarted"])])
def test_nor_is_its_last_one_when_found_after_the_sweep(at, kinds):
    slot = SlotStatus("a", "running", "", LeaseStatus("1", "ada", NOON - SECOND, lent=True))
    restarted = server(restart=Restart(NOON + at * SECOND, NOON + 10 * SECOND))
    watcher = Diagnostician()
    watcher.diagnosed(snapshot(3, servers=(server(),), slots=(slot,)))
    watcher.diagnosed(snapshot(5, servers=(server(),), slots=()))
    found = watcher.diagnosed(snapshot(10, servers=(restarted,), slots=()))
    assert [it.kind for it in found.diagnoses] == kinds
