"""What is read only while somebody asks for it."""

import re

from probes.looks import MAX_STATEMENTS, text
from probes.mysql import queries as sql
from probes.mysql.asking import Asker, why_unread
from probes.mysql.connection import Rows, StatementFailed
from probes.mysql.row_locks import NEEDS_PERFORMANCE_SCHEMA
from probes.records import StatementTotal

# An observer's statements name no database, and are no part of anybody's load.
_OF_AN_OBSERVER = re.compile(
    r"_schema`? \. |IS_USED_LOCK|GET_LOCK.*GET_LOCK|@@|labdeck|CONSISTENT SNAPSHOT|NO RELEASE"
    r"|^(SET STATEMENT|SET `?time_zone|SHOW|XA RECOVER)",
    re.IGNORECASE,
)


async def statement_totals(asker: Asker, *, is_kept: bool) -> tuple[StatementTotal, ...] | None:
    if not is_kept:
        asker.look.gap("statements", f"statements are not counted: {NEEDS_PERFORMANCE_SCHEMA}")
        return None
    if (listed := await _paced(asker, "statements", sql.STATEMENTS)) is None:
        return None
    asker.look.cut("statements", len(listed), MAX_STATEMENTS)
    totals = (
        StatementTotal(
            text(digest or ""),
            db and text(db),
            text(words or "(others, for which performance_schema_digests_size left no room)"),
            calls,
            int(picoseconds) / 1e12,
            int(rows),
        )
        for digest, db, words, calls, picoseconds, rows in listed
    )
    return tuple(it for it in totals if it.db or not _OF_AN_OBSERVER.search(it.text))


async def applications(asker: Asker) -> dict[int, str] | None:
    """What each client calls itself, or else its driver."""
    if (listed := await _paced(asker, "applications", sql.APPLICATIONS)) is None:
        return None
    ordered = sorted(listed, key=lambda row: row[1] == b"program_name")
    return {number: text(name) for number, _, name in ordered if name}


async def _paced(asker: Asker, part: str, statement: str) -> Rows | None:
    if not asker.look.pace.is_due(part):
        return None
    answer = await asker.one(part, statement)
    asker.look.pace.took(part, asker.seconds[part])
    if isinstance(answer, StatementFailed):
        asker.look.gap(part, why_unread(part, answer, "SELECT ON performance_schema.*"))
        return None
    return answer
