"""A server's silence as an error like any other."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from console.base.errors import Unknown
from probes.records import ProbeError


@asynccontextmanager
async def answered_within(seconds: float) -> AsyncIterator[None]:
    """Raises ProbeError."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError as error:
        raise ProbeError(f"no answer within {seconds:g} s") from error


@asynccontextmanager
async def answered_by(server: str, seconds: float) -> AsyncIterator[None]:
    """Raises Unknown, with the ProbeError as its cause."""
    try:
        async with answered_within(seconds):
            yield
    except ProbeError as error:
        raise Unknown(f"{server}: {error}") from error
