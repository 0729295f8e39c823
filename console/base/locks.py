"""File locks: `flock`, which the batch tools take too, and a dead process lets go of."""

import fcntl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from console.base.files import open_private
from console.base.waiting import Tries


@contextmanager
def locked(path: Path) -> Iterator[int]:
    """Hold an exclusive lock. A child that inherits the descriptor holds it on."""
    with open_private(path) as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        yield stream.fileno()


@contextmanager
def sharing(path: Path) -> Iterator[None]:
    """Hold a lock that others may share, and that `is_shared` sees."""
    with open_private(path) as stream:
        fcntl.flock(stream, fcntl.LOCK_SH)
        yield


def is_shared(path: Path) -> bool:
    return _is_refused(path, fcntl.LOCK_EX)


def is_locked(path: Path) -> bool:
    """Whether a live process holds `locked(path)`. The kernel drops a dead one's lock."""
    return _is_refused(path, fcntl.LOCK_SH)


def _is_refused(path: Path, kind: int) -> bool:
    try:
        with path.open("rb") as stream:
            fcntl.flock(stream, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        return False
    return False


def try_lock(descriptor: int) -> bool:
    """Take an exclusive lock if it is free. Closing the descriptor lets go of it."""
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


@asynccontextmanager
async def taking_turns(path: Path) -> AsyncIterator[None]:
    """Like `locked`, for long work: waiting leaves the event loop free."""
    with open_private(path) as stream:
        async for _ in Tries(every=0.2):
            if try_lock(stream.fileno()):
                break
        yield
