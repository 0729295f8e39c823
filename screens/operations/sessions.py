"""Open a server's detail; end a session or its statement."""

from console.base.errors import Refused
from console.base.text import format_duration
from console.lab.actions.registry import Request
from console.lab.pool import ROLES
from console.lab.servers import killing
from probes.records import Session
from screens.shell.forms import Field, Form
from screens.shell.operator import Operator
from screens.views.server.detail import ServerDetail

_SESSION, _STATEMENT = "the session", "only its statement"
_SHOWN_LENGTH = 200


async def server(op: Operator) -> None:
    """The selection's server; else the busiest of its slot, or of all."""
    servers = [it for it in op.snapshot.servers if it.name == op.subject.server]
    servers = servers or [it for it in op.snapshot.servers if op.subject.slot in (None, it.slot)]
    if not servers:
        raise Refused("No server is watched here.")
    name = max(servers, key=lambda it: it.connected or 0).name
    op.tab.open(ServerDetail(op.tab.context, name), is_of_selection=False)


async def group(op: Operator) -> None:
    if not isinstance(view := op.tab.view, ServerDetail):
        raise Refused(f"That key is for a server's connections ({op.keys.key('server')}).")
    view.connections.regroup()
    view.frame = None


async def kill(op: Operator) -> None:
    if (session := op.subject.session) is None:
        raise Refused(f"Select a session first ({op.keys.key('sessions')}).")
    lease = next((it.lease for it in op.snapshot.slots if it.id == op.subject.slot), None)
    if op.subject.slot is None:
        raise Refused(f"{session.server} is only watched: it is no slot's server.")
    if lease is None or lease.owner != op.origin.owner:
        held = f"{lease.owner}'s" if lease else "not leased"
        raise Refused(f"Slot {op.subject.slot} is {held}. Ending a session needs a slot of yours.")
    text = f"{described(session)}\nAn open transaction is rolled back if the session ends."
    fields = [] if session.is_idle else [Field("end", "End", choices=(_SESSION, _STATEMENT))]
    title = f"Kill session {session.id} on {session.server}"
    answers = await op.ask(Form(title, "kill", text, fields, destructive=True))
    request = kill_request(session, lease.id, query=answers.get("end") == _STATEMENT)
    op.tell(str(await op.perform(f"Killing session {session.id}", request)))


def described(session: Session) -> str:
    process = f", pid {session.pid}" if session.pid else ""
    doing = f"{session.command} for {format_duration(session.seconds)}"
    statement = f": {session.info[:_SHOWN_LENGTH]}" if session.info else ""
    return f"Session {session.id} ({session.user} from {session.host}{process}), {doing}{statement}"


def kill_request(session: Session, lease: str, *, query: bool = False) -> Request[killing.Killed]:
    """Of the session as the operator saw it, and of no other."""
    slot, _, name = session.server.rpartition("/")
    return killing.kill.request(
        slot=slot,
        session=session.id,
        role=next(role for role in ROLES if role == name),
        query=query,
        lease=lease,
        seen=killing.Seen(session.user, session.host, session.info),
    )
