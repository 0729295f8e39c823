"""Ending a session, or its statement, on a slot that the caller holds."""

from pathlib import Path

from console.base.errors import Refused, Unknown
from console.base.redaction import SECRETS
from console.base.waiting import Tries
from console.databases.mysql import MysqlClient, mysql_client
from console.lab import history
from console.lab.actions.registry import action
from console.lab.context import Lab
from console.lab.leases.actions import own_lease
from console.lab.leases.holding import using
from console.lab.pool import Role
from console.lab.slots.idle import visit_own
from console.lab.slots.registry import Registry
from probes.looks import statement_text, text
from probes.records import Record

_ENDING_SECONDS = 5.0
_COMPARED_LENGTH = 1000


class Seen(Record):
    """A session as it was listed. After a restart, its id may be another's."""

    user: str
    host: str
    statement: str | None


class Killed(Record):
    server: str
    session: int
    query: bool
    ended: bool
    """False while the server is still undoing its work."""

    def __str__(self) -> str:
        what = (
            f"The statement of session {self.session}" if self.query else f"Session {self.session}"
        )
        return f"{what} on {self.server} " + ("has ended." if self.ended else "is being undone.")


@action
async def kill(
    lab: Lab,
    *,
    slot: str,
    session: int,
    role: Role = "source",
    query: bool = False,
    lease: str | None = None,
    seen: Seen | None = None,
    token_file: Path | None = None,
) -> Killed:
    """With `seen`, only if it is still that session; with `query` too, still that statement."""
    held, target = own_lease(lab, slot, token_file, lease), lab.pool.slot(slot)
    name, seconds = target.server_name(role), 5 * lab.config.watch.deadline_seconds
    with using(lab, held, "maintenance"):
        check = await visit_own(target, role, seconds)
        if check.reading is None:
            raise Unknown(f"{name}: {check.reason}")
        found = next((it for it in check.reading.sessions if it.id == session), None)
        if found is None or found.own_thread:
            raise Refused(f"{name} has no client's session {session}; `labdeck status` lists them")
        seen = seen or Seen(found.user, found.host, found.info)
        async with mysql_client(name, target.address(role), seconds, raw_text=True) as client:
            # On the connection that kills, so that no restart can come between the two.
            now = _checked(await _listed(client, session), seen, session, query=query)
            await client.ask(f"KILL {'QUERY' if query else 'CONNECTION'} {session:d}")
            what = "the statement of session" if query else "session"
            detail = f"{what} {session} ({now.user} from {now.host}) on {name}"
            runs = (it.run for it in Registry(lab.pool).live(slot) if it.kind == "supervisor")
            detail += f": {_start_of(now.statement)}" if now.statement else ""
            history.record(lab, "session killed", detail, lease=held, run=next(runs, None))
            async for _ in Tries(_ENDING_SECONDS, every=0.05):
                after = await _listed(client, session)
                if after is None or (query and after.statement != now.statement):
                    return Killed(name, session, query, ended=True)
    return Killed(name, session, query, ended=False)


async def _listed(client: MysqlClient, session: int) -> Seen | None:
    for number, user, host, _, _, _, _, info, *_ in await client.ask("SHOW FULL PROCESSLIST"):
        if number == session:
            return Seen(text(user or ""), text(host or ""), info and statement_text(info)[0])
    return None


def _checked(now: Seen | None, seen: Seen, session: int, *, query: bool) -> Seen:
    if now is None:
        raise Refused(f"session {session} has ended already")
    if (now.user, now.host) != (seen.user, seen.host):
        raise Refused(f"session {session} is now another: {now.user} from {now.host}")
    if query and not now.statement:
        raise Refused(f"session {session} runs no statement")
    if query and _start_of(now.statement) != _start_of(seen.statement):
        raise Refused(f"session {session} has gone on to another statement")
    return now


def _start_of(statement: str | None) -> str:
    return SECRETS.text(statement or "")[:_COMPARED_LENGTH]
