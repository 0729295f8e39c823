from itertools import pairwise

from console.watch.snapshot import LeaseStatus, SlotStatus, Waiter
from screens.shell.alerts import lease_news
from tests.support.screens import NOON, SECOND, snapshot


def leased(second, until, owner="ada"):
    lease = LeaseStatus("one", owner, NOON, expires_ns=NOON + until * SECOND)
    return snapshot(second, slots=(SlotStatus("a", "leased", "", lease),))


def told(*snapshots):
    pairs = pairwise(snapshots)
    return [text for before, now in pairs for text in lease_news("ada", before, now)]


def test_an_expiry_is_announced_once_and_again_after_a_renewal():
    story = [(3000, 3600), (3301, 3600), (3302, 3600), (3400, 7000), (6800, 7000)]
    assert told(*(leased(*moment) for moment in story)) == [
        "Your lease on slot a expires in 4m59s.",
        "Your lease on slot a expires in 3m20s.",
    ]


def test_a_short_lease_is_not_announced_at_its_start():
    assert told(snapshot(), leased(1, 60), leased(44, 60)) == []
    assert told(leased(44, 60), leased(46, 60)) == ["Your lease on slot a expires in 14s."]


def test_another_owners_lease_is_not_announced():
    assert told(leased(1, 60, "grace"), leased(50, 60, "grace")) == []


def test_a_turn_in_the_queue_is_announced_unless_a_run_takes_it():
    for run, count in ((None, 1), ("a-run", 0)):
        slot = SlotStatus("a", "leased", "", LeaseStatus("one", "ada", NOON, run=run))
        queued = snapshot(queue=(Waiter("ada", None, NOON),))
        assert len(told(queued, snapshot(1, slots=(slot,)))) == count
