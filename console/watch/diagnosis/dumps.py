"""A Binlog Dump session whose client has gone."""

from collections.abc import Iterator

from console.watch.diagnosis.recent import Recent
from console.watch.snapshot import Diagnosis


def lingering_dumps(recent: Recent) -> Iterator[Diagnosis]:
    for session in recent.now.sessions:
        if session.note and session.is_dump:
            yield Diagnosis("lingering_dump", f"{session.note}.", session.server, session.id)
