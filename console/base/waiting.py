"""Waiting: the one way to poll, and for tasks to end."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Iterator
from typing import Any, Self, TypeVar

T = TypeVar("T")


class Tries:
    """A loop that goes round at once, and then after each pause until `seconds` have passed.

    Its `else` runs when time is up. Use `async for`, or `for` in code that may block.
    """

    def __init__(self, seconds: float = math.inf, *, every: float) -> None:
        self._give_up = time.monotonic() + seconds
        self.every = every
        self._has_begun = False

    @property
    def is_last(self) -> bool:
        return time.monotonic() >= self._give_up

    def __iter__(self) -> Iterator[None]:
        yield
        while not self.is_last:
            time.sleep(self.every)
            yield

    # No generator: each `break` out of one would cost a task, and a wake-up of the loop.
    def __aiter__(self) -> AsyncIterator[None]:
        self._has_begun = False
        return self

    async def __anext__(self) -> None:
        if self._has_begun:
            if self.is_last:
                raise StopAsyncIteration
            await asyncio.sleep(self.every)
        self._has_begun = True


async def came_true(condition: Callable[[], object], seconds: float) -> bool:
    async for _ in Tries(seconds, every=0.05):
        if condition():
            return True
    return False


async def stopped(*tasks: asyncio.Task[Any]) -> None:
    """Cancel tasks and wait until they have cleaned up."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def all_ended(steps: Iterable[Awaitable[T]]) -> list[T]:
    """Run them side by side. Every one has ended before the first failure is raised."""
    results = []
    for result in await asyncio.gather(*steps, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results


async def uninterrupted(work: Coroutine[Any, Any, T]) -> T:
    """Let the work finish before a stop takes effect."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise


class Closing:
    async def close(self) -> None:
        """Let go of whatever is held. The end of an `async with` does this."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
