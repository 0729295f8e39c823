"""Sessions that wait for a lock, and deadlocks."""

import textwrap
from collections.abc import Iterator

from console.base.text import counted, format_duration
from console.watch.diagnosis.blame import client_of, is_news, with_culprit
from console.watch.diagnosis.chains import Chain, chains
from console.watch.diagnosis.recent import Recent
from console.watch.snapshot import Diagnosis, ServerStatus, Snapshot
from probes.records import LockWait, Session, Transaction

BRIEF_SECONDS = 1.5
_LONG_SECONDS = 3
_STALLED_SECONDS = 2
MOST_TOLD = 5
_STATEMENT_WIDTH = 70
_LAST_STATEMENT_WIDTH = 200


def lock_waits(recent: Recent) -> Iterator[Diagnosis]:
    now = recent.now
    for server in now.servers:
        if server.state != "watched" or not server.lock_waits:
            continue
        sessions = {it.id: it for it in now.sessions if it.server == server.name}
        transactions = {it.session: it for it in server.transactions}
        earlier = [it.lock_waits for it in recent.of(server.name, _LONG_SECONDS)[-2:-1]]
        before = {(it.waiting, it.blocking) for waits in earlier for it in waits}
        told = {it.session for it in recent.told("lock_wait", server.name)}
        stuck = [
            chain
            for chain in chains(server.lock_waits)
            if _is_stuck(chain, sessions.get(chain.root or 0), transactions.get(chain.root), before)
            or (chain.root in told and chain.first.seconds >= 1)
        ]
        for chain in stuck[:MOST_TOLD]:
            holder = sessions.get(chain.root or 0)
            message = _sentence(chain, server, holder, transactions.get(chain.root), sessions)
            last = holder.last_statement if holder else None
            last = last and textwrap.shorten(last, _LAST_STATEMENT_WIDTH, placeholder="…")
            found = Diagnosis(
                "lock_wait", message, server.name, chain.root or None, last_statement=last
            )
            yield with_culprit(found, now, client_of(holder)) if holder else found


def _is_stuck(
    chain: Chain,
    holder: Session | None,
    transaction: Transaction | None,
    before: set[tuple[int, int | None]],
) -> bool:
    """A long queue that moves is no one holder's fault, and nor is a long statement's last step."""
    direct = [link.wait for link in chain.links if link.depth == 1]
    waited = max(it.seconds for it in direct)
    if waited < BRIEF_SECONDS:
        return False
    has_just_ended = holder and holder.is_idle and not holder.seconds and not transaction
    if has_just_ended and chain.first.what == "row lock":
        return False  # The lists are of different moments.
    if any((it.waiting, it.blocking) in before for it in direct if it.seconds >= BRIEF_SECONDS):
        return True
    if holder is None or holder.seconds >= _STALLED_SECONDS:
        return True
    if chain.first.what == "row lock":
        return waited >= _LONG_SECONDS or (holder.is_idle and len(chain.links) <= MOST_TOLD)
    if chain.first.what == "metadata lock":
        return transaction is not None and transaction.seconds >= _STALLED_SECONDS
    return True


def _sentence(
    chain: Chain,
    server: ServerStatus,
    holder: Session | None,
    transaction: Transaction | None,
    sessions: dict[int, Session],
) -> str:
    first, count = chain.first, len(chain.links)
    if chain.root is None:
        waiters = f"{counted(count, 'session')} wait{'s' * (count == 1)}"
        return (
            f"{waiters} for {_lock(first)}, for {format_duration(first.seconds)} so far, "
            f"and its holder cannot be seen.{_older_transactions(chain, server)}"
        )
    blocks = f"blocks {counted(count, 'session')} {_place(first)}{_through(chain, sessions)}"
    if chain.root == 0:
        name = first.prepared or f"one of {', '.join(server.prepared[:MOST_TOLD])}"
        is_postgres = server.identity and server.identity.engine == "postgresql"
        quoted = "'" + name.replace("'", "''") + "'" if is_postgres and first.prepared else name
        undo = "ROLLBACK PREPARED" if is_postgres else "XA ROLLBACK"
        end = f"{undo} {quoted}" if first.prepared else undo
        return f"A prepared transaction with no session, {name}, {blocks}. {end} undoes it."
    if chain.is_circle:
        return f"Session {chain.root} {blocks}, and waits for one of them in turn."
    doing = f", {activity(holder, transaction)}," if holder else ""
    return f"Session {chain.root}{doing} {blocks}."


def _older_transactions(chain: Chain, server: ServerStatus) -> str:
    """Where to look first. It is no proof: LOCK TABLES holds the same lock with no transaction."""
    waiting = {it.waiting for it in server.lock_waits}
    older = [
        str(it.session)
        for it in sorted(server.transactions, key=lambda it: -it.seconds)
        if it.session and it.session not in waiting and it.seconds >= int(chain.first.seconds)
    ]
    if chain.first.what != "metadata lock" or not older:
        return ""
    if len(older) == 1:
        return f" Only session {older[0]} has had a transaction open that long."
    return f" The oldest transactions are of sessions {', '.join(older[:MOST_TOLD])}."


def activity(session: Session, transaction: Transaction | None) -> str:
    lasting = format_duration(session.seconds)
    if session.own_thread:
        return "the server's own"
    if session.is_idle:
        return f"idle in a transaction for {lasting}" if transaction else f"idle for {lasting}"
    return f"running {_verb(session)} for {lasting}"


def _verb(session: Session) -> str:
    words = (session.info or "").split(maxsplit=1)
    return words[0].upper() if words and words[0].isalpha() else "a statement"


def _lock(wait: LockWait) -> str:
    article = "an" if wait.what.startswith(tuple("aeio")) else "a"
    return f"{article} {wait.what}" + (f" on {wait.on}" if wait.on else "")


def _place(wait: LockWait) -> str:
    return f"on {wait.on}" if wait.what == "row lock" and wait.on else f"with {_lock(wait)}"


def _through(chain: Chain, sessions: dict[int, Session]) -> str:
    """In a pile-up, ending the statement in the middle frees the rest too."""
    for link in chain.links:
        if link.depth == 2 and link.wait.what in ("metadata lock", "relation lock"):
            middle = sessions.get(link.wait.blocking or 0)
            return f", through session {middle.id}'s {_verb(middle)}" if middle else ""
    return ""


def deadlocks(recent: Recent) -> Iterator[Diagnosis]:
    for server in recent.now.servers:
        if (deadlock := server.deadlock) and is_news(deadlock.at_ns, server, recent.now):
            yield _deadlock(server, recent.now)


def _deadlock(server: ServerStatus, now: Snapshot) -> Diagnosis:
    deadlock = server.deadlock
    assert deadlock is not None
    when = f"{format_duration((now.taken_ns - deadlock.at_ns) / 1e9)} ago"
    where = f" on {deadlock.on}" if deadlock.on else ""
    parties = [
        f"session {it.session}{', rolled back,' * (it.session == deadlock.victim)} in "
        + textwrap.shorten(it.statement or "a statement", _STATEMENT_WIDTH, placeholder="…")
        for it in deadlock.parties[:MOST_TOLD]
    ]
    told = " against ".join(parties) or "its statements are in the server's log"
    session = deadlock.victim or next((it.session for it in deadlock.parties), None)
    message = f"A deadlock{where} {when}: {told}."
    found = Diagnosis("deadlock", message, server.name, session, since_ns=deadlock.at_ns)
    return with_culprit(found, now)
