"""Start and stop a slot's servers."""

from console.base.errors import Refused
from console.lab import servers
from console.lab.pool import ROLES, Role
from screens.dialogs.fields import NO, YES, Answers, Field, Form
from screens.operations.operator import Operator

_ROLE = Field("role", "Servers", choices=("both", *ROLES))


async def start_servers(op: Operator) -> None:
    slot = _slot(op)
    answers = await op.ask(Form(f"Start the servers of slot {slot}", "start", fields=[_ROLE]))
    request = servers.start_servers.request(slot_id=slot, role=_role(answers))
    _tell(op, await op.perform(f"Starting the servers of slot {slot}", request))


async def stop_servers(op: Operator) -> None:
    slot = _slot(op)
    crash = Field("crash", "Crash", NO, "Kill them, with no clean shutdown.", (NO, YES))
    text = "Their sessions end, and the slot is down until they are started again."
    form = Form(f"Stop the servers of slot {slot}", "stop", text, [_ROLE, crash], destructive=True)
    answers = await op.ask(form)
    request = servers.stop_servers.request(
        slot_id=slot, role=_role(answers), crash=answers["crash"] == YES
    )
    _tell(op, await op.perform(f"Stopping the servers of slot {slot}", request))


def _slot(op: Operator) -> str:
    if op.subject.slot is None:
        raise Refused(f"Select a slot first, in the overview ({op.keys.key('overview')}).")
    return op.subject.slot


def _role(answers: Answers) -> Role | None:
    return next((role for role in ROLES if role == answers["role"]), None)


def _tell(op: Operator, report: servers.ServerReport) -> None:
    op.tell("; ".join(f"{each.server}: {each.outcome}" for each in report.servers) + ".")
