import pytest

from console.lab import history


@pytest.fixture
def lab(own_lab):
    return own_lab(slots=0, start=False).lab()


async def test_pages_give_every_event_once_from_the_newest(lab):
    for number in range(700):
        history.record(lab, "renewed", f"{number} {'长' * (number % 90)}")
    numbers, before = [], None
    while True:
        page = await history.read_history(lab, limit=64, before=before)
        numbers += [int(event.detail.split()[0]) for event in page.events]
        if (before := page.before) is None:
            break
    assert numbers == list(reversed(range(700)))


async def test_a_torn_line_spoils_only_itself(lab):
    history.record(lab, "renewed", "first")
    with (lab.pool.state_folder / "history.jsonl").open("ab") as stream:
        stream.write(b'\n{"version":1,"kind":"\xe9\x95')
    history.record(lab, "renewed", "second")
    assert [it.detail for it in (await history.read_history(lab)).events] == ["second", "first"]
