"""Checking a run's candidate around each case, without hashing it twice a case."""

import asyncio
import time
from contextlib import suppress

from console.lab.candidates.candidate import Candidate, check_candidate

# A write within one tick of the last leaves a file's times as they were. FAT's tick is the longest.
_COARSE_TICK_NS, _FINE_TICK_NS = 2_000_000_000, 50_000_000

_Stamps = list[tuple[int, int, int, int]]


class CandidateGuard:
    """Hashes again only once a file's inode, size or times move. No program can set a ctime."""

    def __init__(self) -> None:
        self._hashed: tuple[Candidate, _Stamps] | None = None

    async def check(self, candidate: Candidate) -> None:
        """Raises BadInput."""
        now_ns, stamps = time.time_ns(), _stamps(candidate)
        if self._hashed != (candidate, stamps):
            self._hashed = None
            await asyncio.to_thread(check_candidate, candidate)
            if stamps and all(_has_settled(stamp[-1], now_ns) for stamp in stamps):
                self._hashed = (candidate, stamps)


def _stamps(candidate: Candidate) -> _Stamps:
    with suppress(OSError):
        folder = candidate.folder
        found = [
            (folder / it).stat() for it in (candidate.path.name, *candidate.recorded.artifacts)
        ]
        return [(it.st_ino, it.st_size, it.st_mtime_ns, it.st_ctime_ns) for it in found]
    return []


def _has_settled(changed_ns: int, now_ns: int) -> bool:
    return now_ns - changed_ns > (_FINE_TICK_NS if changed_ns % 1_000_000 else _COARSE_TICK_NS)
