"""What the observers of all engines share: a look's time, its limits, and the pace of its parts."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable

from probes.records import Cost, LockWait

MAX_ROWS = 20_000
MAX_WAITS = 2_000
MAX_STATEMENTS = 10_000
# A part may keep the server busy for a tenth of the time.
_REST_PER_SECOND = 10
_WORTH_A_REST_SECONDS = 0.1
LONGEST_REST_SECONDS = 15.0
_NAMED_TABLE = re.compile(
    r"\b(?:^\s*UPDATE|FROM|JOIN|INTO|TABLE)\s+(?:ONLY\s+)?([\w.`\"]+)(\s*,)?", re.IGNORECASE
)


class Pace:
    """Rests each part of a look in proportion to what it last cost."""

    def __init__(self) -> None:
        self._rests: dict[str, tuple[float, float]] = {}

    def is_due(self, part: str) -> bool:
        since, seconds = self._rests.get(part, (0, 0))
        return time.monotonic() >= since + seconds

    def took(self, part: str, seconds: float) -> None:
        if seconds < _WORTH_A_REST_SECONDS:
            self._rests.pop(part, None)
        else:
            rest = min(_REST_PER_SECOND * seconds, LONGEST_REST_SECONDS)
            self._rests[part] = time.monotonic() - seconds, round(rest, 1)

    def slowed(self) -> dict[str, float]:
        return {part: rest for part, (_, rest) in self._rests.items() if not self.is_due(part)}


class Look:
    """One look at a server, which has `seconds` in all."""

    def __init__(self, seconds: float, pace: Pace) -> None:
        self.began = time.monotonic()
        self.part_seconds = seconds / 3
        """The server's own deadline for each statement."""
        self.pace = pace
        self.gaps: dict[str, str] = {}
        self.statements = 0
        self._seconds = seconds

    @property
    def seconds_left(self) -> float:
        """For the parts that may be late. Some is kept back, to hand in the others."""
        return self.began + 0.85 * self._seconds - time.monotonic()

    def gap(self, part: str, reason: str) -> None:
        known = self.gaps.get(part)
        self.gaps[part] = f"{known}; {reason}" if known and reason not in known else known or reason

    def cut(self, part: str, rows: int, limit: int) -> None:
        if rows >= limit:
            self.gap(part, f"the list of {part} was cut at {limit:,} rows")

    def cost(self) -> Cost:
        return Cost(round(time.monotonic() - self.began, 3), self.statements, self.pace.slowed())


def text(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def statement_text(raw: bytes) -> tuple[str, bool]:
    """And whether it was not UTF-8, and so had to be escaped."""
    try:
        return raw.decode(), False
    except UnicodeDecodeError:
        return text(raw.replace(b"\\", b"\\\\")), True


def only_table_in(statement: str | None) -> str | None:
    """For a wait whose table the server does not name. None unless there is just one."""
    found = _NAMED_TABLE.findall((statement or "")[:2000])
    return re.sub('[`"]', "", found[0][0]) if len(found) == 1 and not found[0][1] else None


def a_cycle(waits: Iterable[LockWait]) -> list[int]:
    """Sessions that each wait for the next, and the last for the first; or none."""
    blockers: dict[int, list[int]] = defaultdict(list)
    for wait in waits:
        if wait.blocking:
            blockers[wait.waiting].append(wait.blocking)
    cleared: set[int] = set()
    for start in list(blockers):
        path = {start: iter(blockers[start])}
        while path:
            step = next(path[next(reversed(path))], None)
            if step is None:
                cleared.add(path.popitem()[0])
            elif step in path:
                return list(path)[list(path).index(step) :]
            elif step not in cleared:
                path[step] = iter(blockers.get(step, ()))
    return []
