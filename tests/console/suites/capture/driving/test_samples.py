from console.lab.slots.idle import SlotObserver
from console.suites.capture.driving.samples import sample_of


async def test_a_server_that_cannot_be_read_has_no_identity_key_and_is_not_shown_empty(own_lab):
    async with SlotObserver(own_lab(start=False).pool.slot("a")) as observer:
        sample = await sample_of(observer, await observer.check())
    source = sample["instances"]["source"]
    assert "identity" not in source
    assert (sample["idle"], source["sessions"], bool(source["unknown"])) == (False, None, True)
