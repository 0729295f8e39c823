"""Statements in one round trip, each under the server's own deadline."""

import asyncio
import time
from collections.abc import Mapping

from asyncmy.connection import Connection
from asyncmy.errors import MySQLError

from probes.looks import Look
from probes.mysql.connection import Rows, StatementFailed, as_probe_error
from probes.mysql.queries import bounded
from probes.records import ProbeError

Answer = Rows | StatementFailed
_TIMED_OUT = 3024
_LATE = {_TIMED_OUT, 1969, 1205, 1028, 1317}
_DENIED = {1044, 1142, 1143, 1227}


class Asker:
    """One look's use of a connection."""

    def __init__(self, connection: Connection, look: Look) -> None:
        self.connection, self.look = connection, look
        self.is_broken = False
        """The server did not keep its deadline, so the connection had to be dropped."""
        self.columns: dict[str, list[str]] = {}
        self.seconds: dict[str, float] = {}
        """What each answer took, beyond the way there and back."""
        self._round_trip: float | None = None

    async def ask(self, statements: Mapping[str, str], *, required: int = 0) -> dict[str, Answer]:
        """The first `required` may take any time. Others that are late are failures."""
        answers: dict[str, Answer] = {}
        try:
            if not self.is_broken and (required or self.look.seconds_left > 0):
                async with asyncio.timeout(None) as deadline:
                    while len(answers) < len(statements):
                        await self._send(statements, answers, required, deadline)
        except TimeoutError:
            self.is_broken = True
            self.connection.close()
        for name in statements:
            if name not in answers:
                answers[name] = StatementFailed(_TIMED_OUT, "the look ran out of time")
                self.seconds[name] = self.look.part_seconds * self.is_broken
        return answers

    async def one(self, part: str, statement: str) -> Answer:
        return (await self.ask({part: statement}))[part]

    async def _send(
        self,
        statements: Mapping[str, str],
        answers: dict[str, Answer],
        required: int,
        deadline: asyncio.Timeout,
    ) -> None:
        """A statement that fails ends the round trip, and the rest are sent again."""
        look, pending = self.look, list(statements)[len(answers) :]
        texts = [
            bounded(statement, look.part_seconds * (3 if at < required else 1))
            for at, statement in enumerate(statements.values())
        ]
        cursor, mark = self.connection.cursor(), time.monotonic() + (self._round_trip or 0)
        for name in pending:
            if len(answers) >= required and deadline.when() is None:
                left = max(look.seconds_left, 0.1 * look.part_seconds)
                deadline.reschedule(asyncio.get_running_loop().time() + left)
            look.statements += 1
            try:
                if name == pending[0]:
                    await cursor.execute(";".join(texts[len(answers) :]))
                else:
                    await cursor.nextset()
                answers[name] = await cursor.fetchall() or ()
                if name == "replicas":
                    self.columns[name] = [it[0] for it in cursor.description or ()]
            except (MySQLError, OSError) as error:
                failure = as_probe_error(error)
                if not isinstance(failure, StatementFailed):
                    raise failure from error
                answers[name] = failure
            now = time.monotonic()
            self.seconds[name], mark = max(0, now - mark), now
            if self._round_trip is None:
                self._round_trip = self.seconds[name]
            if isinstance(answers[name], StatementFailed):
                return

    def quoted(self, *texts: str) -> str:
        return ", ".join(map(self.connection.escape, texts))


def required(answer: Answer) -> Rows:
    if isinstance(answer, ProbeError):
        raise answer
    return answer


def is_late(failure: StatementFailed) -> bool:
    return failure.code in _LATE


def is_denied(failure: StatementFailed) -> bool:
    return failure.code in _DENIED


def why_unread(what: str, failure: StatementFailed, grant: str) -> str:
    if is_late(failure):
        return f"the server was too slow to list its {what}"
    if is_denied(failure):
        return f"{what} are hidden: the account needs GRANT {grant}"
    return f"{what} could not be read: {failure}"
