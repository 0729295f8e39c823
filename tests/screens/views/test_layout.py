"""What the main screens look like. `pytest --snapshot-update` accepts a change."""

import asyncio
import time

import pytest

from tests.support import screens


async def never_answers(*_):
    await asyncio.Future()


@pytest.fixture(autouse=True)
def utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("size", "keys"),
    [
        ((80, 24), "1 j"),
        ((80, 24), "2"),
        ((80, 24), "3"),
        ((80, 24), "4 enter j"),
        ((80, 24), "j R"),
        ((160, 48), "1"),
        ((160, 30), "4 enter j"),
    ],
    ids=lambda value: value if isinstance(value, str) else "x".join(map(str, value)),
)
async def test_layout(size, keys, snapshot):
    origin = screens.Script(*map(screens.busy_lab, range(10)))
    origin.call = never_answers
    async with screens.console_on(origin, size=size) as console:
        await origin.drained()
        await console.press("escape", *keys.split())
        await console.pilot.pause()
        assert "\n".join(line.rstrip() for line in console.text().splitlines()) == snapshot
