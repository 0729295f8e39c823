"""A server's top statements since somebody began to ask for them."""

import heapq
from collections.abc import Sequence

from msgspec.structs import replace

from console.base.redaction import SECRETS
from probes.records import StatementTotal

MOST_SHOWN = 25


class StatementTally:
    """The server counts from its start, so the first reading is taken off each later one."""

    def __init__(self, first: Sequence[StatementTotal], since_ns: int) -> None:
        self.since_ns = since_ns
        self.top: tuple[StatementTotal, ...] = ()
        self._last = {(it.digest, it.db): it for it in first}
        self._sums: dict[tuple[str, str | None], StatementTotal] = {}

    def add(self, totals: Sequence[StatementTotal]) -> None:
        latest = {(it.digest, it.db): it for it in totals}
        for key, total in latest.items():
            last = self._last.get(key)
            # Fewer calls than before: the server restarted, or somebody cleared its counts.
            new = _sum(total, last, -1) if last and last.calls <= total.calls else total
            if new.calls:
                self._sums[key] = _sum(new, self._sums[key], 1) if key in self._sums else new
        self._last = latest
        self._sums = {key: it for key, it in self._sums.items() if key in latest} | {
            (it.digest, it.db): it for it in self.top if (it.digest, it.db) not in latest
        }
        costliest = heapq.nlargest(MOST_SHOWN, self._sums.values(), key=lambda it: it.seconds)
        self.top = tuple(
            replace(it, text=SECRETS.text(it.text), seconds=round(it.seconds, 6))
            for it in costliest
        )


def _sum(one: StatementTotal, other: StatementTotal, sign: int) -> StatementTotal:
    return replace(
        one,
        calls=one.calls + sign * other.calls,
        seconds=one.seconds + sign * other.seconds,
        rows=one.rows + sign * other.rows,
    )
