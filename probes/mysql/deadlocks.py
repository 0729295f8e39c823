"""The last deadlock, from InnoDB's status text."""

import re
import time
from datetime import datetime

from probes.records import Deadlock, Party

_MOMENT = r"(\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d)"
_SECTION = re.compile(
    rf"^LATEST DETECTED DEADLOCK\n-+\n{_MOMENT}(.*?)(?:^-+\nTRANSACTIONS\n|\Z)", re.M | re.S
)
_PARTY = re.compile(
    r"^\*\*\* \((\d+)\) TRANSACTION:\n.*?^\w+ thread id (\d+),[^\n]*\n(.*?)^\*\*\* ", re.M | re.S
)


def latest_deadlock(status: str) -> Deadlock | None:
    """Its time is by this machine's clock, whatever the server's says."""
    now, section = re.search(_MOMENT, status), _SECTION.search(status)
    if not now or not section:
        return None
    age = datetime.fromisoformat(now[1]) - datetime.fromisoformat(section[1])
    parties = {
        place: Party(int(session), statement.strip() or None)
        for place, session, statement in _PARTY.findall(section[2])
    }
    chosen = re.search(r"^\*\*\* WE ROLL BACK TRANSACTION \((\d+)\)", section[2], re.M)
    victim = parties.get(chosen[1]) if chosen else None
    tables = re.findall(r"^(?:RECORD|TABLE) LOCK.*? table (`.*?`\.`.*?`)", section[2], re.M)
    return Deadlock(
        time.time_ns() - round(max(0, age.total_seconds()) * 1e9),
        tuple(parties.values()),
        victim.session if victim else None,
        " and ".join(dict.fromkeys(it.replace("`", "") for it in tables)) or None,
    )
