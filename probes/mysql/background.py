"""What a server does with no client: replication, and scheduled events."""

import re
import time
from collections.abc import Sequence
from typing import Any

from probes.looks import text
from probes.mysql import queries as sql
from probes.mysql.asking import Asker, why_unread
from probes.mysql.connection import StatementFailed
from probes.records import Replica

_SYNTAX_ERROR = 1064
_RECHECK_SECONDS = 10
_GRANT = "REPLICATION CLIENT, or on MariaDB SLAVE MONITOR"


class Replicas:
    """A server with no replica's thread is asked only now and then, for one that has stopped."""

    def __init__(self) -> None:
        self._variants = list(sql.REPLICAS)
        self._last: tuple[Replica, ...] | StatementFailed = ()
        self._due_at = 0.0

    async def read(self, asker: Asker, *, has_threads: bool) -> tuple[Replica, ...] | None:
        is_known = isinstance(self._last, tuple) and self._last
        if (has_threads or is_known or time.monotonic() >= self._due_at) and (
            asker.look.pace.is_due("replicas") or (has_threads and not self._last)
        ):
            await self._ask(asker)
        if isinstance(self._last, tuple):
            return self._last
        if has_threads:
            asker.look.gap("replicas", why_unread("replicas", self._last, _GRANT))
        return None if has_threads else ()

    async def _ask(self, asker: Asker) -> None:
        answer = await asker.one("replicas", self._variants[0])
        if isinstance(answer, StatementFailed):
            if answer.code == _SYNTAX_ERROR and len(self._variants) > 1:
                del self._variants[0]
                return await self._ask(asker)
            self._last = answer
        else:
            self._last = tuple(_replica(asker.columns["replicas"], row) for row in answer)
        asker.look.pace.took("replicas", asker.seconds["replicas"])
        self._due_at = time.monotonic() + _RECHECK_SECONDS
        return None


def _replica(columns: Sequence[str], row: Sequence[Any]) -> Replica:
    names = (re.sub("Master", "Source", it.replace("Slave", "Replica")) for it in columns)
    of: dict[str, Any] = {
        name: text(it) if isinstance(it, bytes) else it for name, it in zip(names, row, strict=True)
    }
    receiver, applier = of["Replica_IO_Running"], of["Replica_SQL_Running"]
    behind = of["Seconds_Behind_Source"]
    return Replica(
        channel=of.get("Channel_Name") or of.get("Connection_name") or "",
        source=f"{of['Source_Host']}:{of['Source_Port']}",
        receiving=receiver == "Yes",
        applying=applier == "Yes",
        running=(receiver, applier) != ("No", "No"),
        lag_seconds=None if behind is None else max(0, behind - (of.get("SQL_Delay") or 0)),
        position=f"{of['Relay_Source_Log_File']}:{of['Exec_Source_Log_Pos']}",
        error=(applier != "Yes" and of["Last_SQL_Error"])
        or (receiver != "Yes" and of["Last_IO_Error"])
        or None,
    )


async def enabled_events(asker: Asker) -> tuple[str, ...] | None:
    """Named as a statement takes them."""
    answer = await asker.one("events", sql.EVENTS)
    if isinstance(answer, StatementFailed):
        asker.look.gap("events", why_unread("events", answer, "EVENT"))
        return None
    return tuple(sql.quoted_name(*map(text, row)) for row in answer)
