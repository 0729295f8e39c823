"""Who blocks whom inside InnoDB. Its tables are read plainly, and joined here."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from probes.looks import MAX_WAITS, text
from probes.mysql import queries as sql
from probes.mysql.asking import Asker, why_unread
from probes.mysql.connection import Rows, StatementFailed
from probes.mysql.transactions import Open
from probes.records import LockWait

# MariaDB's id for every transaction that has written nothing.
READER = "0"
_MOST_DESCRIBED = 40
_ASKED_OF_A_LONG_QUEUE = 2
NEEDS_PERFORMANCE_SCHEMA = "that needs performance_schema=ON in the server's options"


class _Lock(NamedTuple):
    table: str | None = None
    mode: str | None = None
    is_of_table: bool = False


class RowLocks:
    def __init__(self, *, is_mariadb: bool, has_performance_schema: bool) -> None:
        self._is_mariadb = is_mariadb
        self._is_visible = is_mariadb or has_performance_schema
        self._blockers: dict[str, list[tuple[str, str]]] = {}
        """By wanted lock, the transactions in its way, each with its own lock."""
        self._described: dict[str, _Lock] = {}
        self._gap: str | None = None

    async def read(self, asker: Asker, transactions: Sequence[Open], *, is_fresh: bool) -> None:
        queues = self._queues(transactions)
        is_known = all(it[0].wanted in self._blockers for it in queues.values())
        if not queues:
            self._blockers, self._described, self._gap = {}, {}, None
        elif not self._is_visible:
            self._gap = f"the holder of a row lock is not visible: {NEEDS_PERFORMANCE_SCHEMA}"
        elif (is_fresh or not is_known) and asker.look.pace.is_due("row locks"):
            await self._ask(asker, list(queues.values()))
        elif not is_known:
            self._gap = self._gap or "the server is slow, so new holders of row locks show late"
        if self._gap:
            asker.look.gap("lock waits", self._gap)

    def needs_table_users(self) -> bool:
        return any(name == READER for it in self._blockers.values() for name, _ in it)

    def waits(
        self, transactions: Sequence[Open], table_users: dict[str, set[int]]
    ) -> Iterator[LockWait]:
        """`table_users` are the sessions with a metadata lock on each table, where known."""
        by_id = {it.shown.id: it for it in transactions}
        queues = self._queues(transactions)
        for queue in queues.values():
            queued = {it.shown.session for it in queue}
            others = [it for it in transactions if it.locks and it.shown.session not in queued]
            sample = next(
                (it for w in queue if (it := self._described.get(w.wanted or ""))), _Lock()
            )
            readers = _readers(others, table_users.get(sample.table or ""))
            found = {
                it.wanted: self._blocking(self._blockers[it.wanted], by_id, queue, readers)
                for it in queue
                if it.wanted in self._blockers
            }
            # Those that were not asked about queue for the same thing, behind the same holders.
            holders = {s: m for it in found.values() for s, m in it.items() if s not in queued}
            if not holders and len(queues) == 1 and len(others) == 1 and self._gap:
                holders = {others[0].shown.session or 0: None}  # Nobody else has any lock.
            what = "table lock" if sample.is_of_table else "row lock"
            for waiter in queue:
                own = found.get(waiter.wanted or "") or {}
                own = {s: m for s, m in own.items() if s != waiter.shown.session}
                direct = {s: m for s, m in own.items() if s not in queued}
                if own and not direct and holders:
                    direct = dict([next(iter(own.items()))])
                mode = self._described.get(waiter.wanted or "", _Lock()).mode
                for holder, held in (direct or own or holders or {None: None}).items():
                    number = waiter.shown.session or 0
                    yield LockWait(number, holder, what, sample.table, mode, held, waiter.waited)

    def _blocking(
        self,
        blockers: list[tuple[str, str]],
        by_id: dict[str, Open],
        queue: list[Open],
        readers: list[Open],
    ) -> dict[int | None, str | None]:
        """Each blocking session with its lock's mode. None is a reader that cannot be told."""
        found: dict[int | None, str | None] = {}
        for name, lock in blockers:
            if name != READER and name in by_id:
                found[by_id[name].shown.session or 0] = self._described.get(lock, _Lock()).mode
        if shared := [lock for name, lock in blockers if name == READER]:
            mode = self._described.get(shared[0], _Lock()).mode
            waiting = [it for it in queue if it.shown.id == READER]
            # A reader in the queue has the same id, and the same lock's id, as one that holds.
            if waiting and (len(shared) <= len(waiting) and (found or not readers)):
                return found or {waiting[0].shown.session: mode}
            if len(readers) == 1 or 0 < len(readers) <= len(shared) - len(waiting):
                return found | {it.shown.session or 0: mode for it in readers}
            found[None] = mode
        return found

    async def _ask(self, asker: Asker, queues: list[list[Open]]) -> None:
        """A queue of n gives n²/2 rows, so of long ones only the heads are asked about."""
        heads = [it.wanted or "" for queue in queues for it in queue[:_ASKED_OF_A_LONG_QUEUE]]
        is_long = sum(len(it) * (len(it) + 1) for it in queues) > MAX_WAITS
        chosen = asker.quoted(*heads[:MAX_WAITS]) if is_long else None
        answer = await asker.one("waits", sql.row_waits(self._is_mariadb, chosen))
        cost, self._blockers, self._gap = asker.seconds["waits"], defaultdict(list), None
        if isinstance(answer, StatementFailed):
            self._gap = why_unread("row locks", answer, "SELECT ON performance_schema.*")
        else:
            for wanted, name, lock in answer:
                self._blockers[text(wanted)].append((text(name), text(lock)))
            if len(answer) >= MAX_WAITS:
                self._gap = f"the list of row lock waits was cut at {MAX_WAITS:,} rows"
            cost += await self._describe(asker, queues)
        asker.look.pace.took("row locks", cost)

    async def _describe(self, asker: Asker, queues: list[list[Open]]) -> float:
        """Each lock is looked up once, since the server finds it among all that there are."""
        queued = {it.wanted for queue in queues for it in queue}
        asked = [it.wanted or "" for queue in queues for it in queue if it.wanted in self._blockers]
        held = [it for w in asked for _, it in self._blockers[w] if it not in queued]
        wanted = list(dict.fromkeys([*(it[0].wanted or "" for it in queues), *held, *asked]))
        self._described = {it: self._described[it] for it in wanted if it in self._described}
        if not (new := [it for it in wanted[:_MOST_DESCRIBED] if it not in self._described]):
            return 0
        answer = await asker.one("locks", sql.row_locks(self._is_mariadb, asker.quoted(*new)))
        self._described |= {} if isinstance(answer, StatementFailed) else _locks(answer)
        return asker.seconds["locks"]

    def _queues(self, transactions: Sequence[Open]) -> dict[tuple[str, ...], list[Open]]:
        """The waiters for each row or table, the longest wait first."""
        queues: dict[tuple[str, ...], list[Open]] = defaultdict(list)
        for it in sorted((it for it in transactions if it.wanted), key=lambda it: -it.waited):
            # An id ends in a table, or in a space, page and row. MySQL adds an address.
            parts = (it.wanted or "").split(":")[: None if self._is_mariadb else -1]
            queues[tuple(parts[-3:] if len(parts) > 3 else parts[-1:])].append(it)
        return queues


def _readers(others: list[Open], table_users: set[int] | None) -> list[Open]:
    readers = [it for it in others if it.shown.id == READER]
    return [it for it in readers if it.shown.session in table_users] if table_users else readers


def _locks(listed: Rows) -> dict[str, _Lock]:
    return {
        text(name): _Lock(table and text(table).replace("`", ""), text(mode), kind == b"TABLE")
        for name, table, mode, kind in listed
    }
