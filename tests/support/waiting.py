"""Waiting on conditions, with deadlines generous enough for a loaded machine."""

import asyncio
import inspect
import time
from concurrent.futures import ThreadPoolExecutor

DEADLINE_SECONDS = 120


def wait_until(condition, what="the condition", *, seconds=DEADLINE_SECONDS, every=0.1):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}; last saw {value!r}"
        time.sleep(every)
    return value


async def eventually(condition, what="the condition", *, seconds=DEADLINE_SECONDS, every=0.1):
    """`wait_until` for async tests. The condition may be async too."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}; last saw {value!r}"
        await asyncio.sleep(every)


def finish(coroutine):
    """Run a coroutine from plain code, even while this thread has a running loop."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, coroutine).result()
