"""Acquire, renew, release, take over and clear; and the SQL client."""

from contextlib import suppress

from console.base.errors import Refused
from console.base.text import counted, format_moment, parse_duration
from console.lab.leases import actions as leases
from console.lab.leases.settling import Settlement
from console.lab.pool import ROLES
from console.watch.snapshot import LeaseStatus, SlotStatus
from screens.operations.sessions import described, kill_request
from screens.shell.alerts import leases_of
from screens.shell.forms import NO, YES, Field, Form
from screens.shell.operator import Operator

_ANY = "any free"
_SESSIONS_NAMED = 2
_REASON = Field("reason", "Reason", help="It goes into the history.", required=True)


async def acquire(op: Operator) -> None:
    slots = op.snapshot.slots
    free = [slot.id for slot in slots if slot.state == "free"]
    selected = next((slot for slot in slots if slot.id == op.subject.slot), None)
    takeable = selected is not None and selected.lease is None
    fields = (
        Field("reason", "Reason", help="What it is for. Everyone sees this.", remember=True),
        Field(
            "slot",
            "Slot",
            selected.id if selected and takeable else _ANY,
            f"Free now: {', '.join(free) or 'none'}.",
            (_ANY, *(slot.id for slot in slots)),
        ),
        Field(
            "ttl", "Expire after", "", "Like 2h. Empty: never.", check=parse_duration, remember=True
        ),
        Field(
            "wait",
            "Queue for",
            "" if free or takeable else "30m",
            "How long to wait your turn, like 10m. Empty: do not queue.",
            check=parse_duration,
        ),
        Field("repair", "Repair", NO, "Take it even if it is down, dirty or unknown.", (NO, YES)),
    )
    answers = await op.ask(Form("Acquire a slot", "acquire", fields=fields))
    slot = None if answers["slot"] == _ANY else answers["slot"]
    request = leases.acquire.request(
        slot=slot,
        reason=answers["reason"],
        ttl_seconds=_seconds(answers["ttl"]),
        wait_seconds=_seconds(answers["wait"]) or 0,
        repair=answers["repair"] == YES,
    )
    _tell_grant(op, await op.perform(f"Acquiring {f'slot {slot}' if slot else 'a slot'}", request))


async def renew(op: Operator) -> None:
    slot, lease = _leased(op)
    ttl = Field("ttl", "Expire after", help="Like 2h. Empty: as before.", check=parse_duration)
    answers = await op.ask(Form(f"Renew slot {slot.id}", "renew", _described(slot, lease), [ttl]))
    request = leases.renew.request(
        slot=slot.id, lease=lease.id, ttl_seconds=_seconds(answers["ttl"])
    )
    _tell_grant(op, await op.perform(f"Renewing slot {slot.id}", request))


async def release(op: Operator) -> None:
    slot, lease = _leased(op)
    own = lease.owner == op.origin.owner and not lease.batch
    title = f"Release slot {slot.id}" + ("" if own else f" from {lease.owner}")
    text = f"{_described(slot, lease)}\nThe lease ends once the slot is seen idle."
    fields = [] if own else [_REASON]
    servers = {it.name for it in op.snapshot.servers if it.slot == slot.id}
    sessions = [it for it in op.snapshot.sessions if it.server in servers and not it.own_thread]
    if own and sessions and not lease.run:
        text += "".join(f"\n{described(it)}" for it in sessions[:_SESSIONS_NAMED])
        hint = f"End the {counted(len(sessions), 'session')} in its way. Open work is rolled back."
        fields.append(Field("kill", "Kill", NO, hint, (NO, YES)))
    answers = await op.ask(Form(title, "release", text, fields, destructive=True))
    for session in sessions if answers.get("kill") == YES else ():
        with suppress(Refused):  # It has ended by itself, or the release says what is left.
            await op.perform(f"Killing session {session.id}", kill_request(session, lease.id))
    request = leases.release.request(slot=slot.id, lease=lease.id, reason=answers.get("reason", ""))
    _tell_end(op, await op.perform(f"Releasing slot {slot.id}", request))


async def takeover(op: Operator) -> None:
    slot, lease = _leased(op)
    title = f"Take over slot {slot.id} from {lease.owner}"
    text = f"{_described(slot, lease)}\nTheir token stops working. The slot is not freed."
    answers = await op.ask(Form(title, "take over", text, [_REASON], destructive=True))
    request = leases.takeover.request(slot=slot.id, lease=lease.id, reason=answers["reason"])
    _tell_grant(op, await op.perform(f"Taking over slot {slot.id}", request))


async def clear(op: Operator) -> None:
    slot, lease = _leased(op)
    if slot.state != "quarantined":
        raise Refused(f"Slot {slot.id} is {slot.state}, not quarantined.")
    title = f"Clear the quarantine of slot {slot.id}"
    answers = await op.ask(Form(title, "clear", _described(slot, lease), [_REASON], True))
    request = leases.clear.request(slot=slot.id, lease=lease.id, reason=answers["reason"])
    _tell_end(op, await op.perform(f"Clearing slot {slot.id}", request))


async def sql(op: Operator) -> None:
    slot, lease = _leased(op)
    if lease.owner != op.origin.owner:
        raise Refused(f"Slot {slot.id} is {lease.owner}'s. The SQL client needs a slot of yours.")
    role = Field("role", "Server", choices=ROLES, remember=True)
    answers = await op.ask(Form(f"SQL client on slot {slot.id}", "open", fields=[role]))
    program = op.origin.terminal_command("sql", slot.id, "--role", answers["role"])
    if code := await op.window.hand_over(program):
        op.tell(f"The SQL client on slot {slot.id} ended with exit code {code}.", "warning")


def _leased(op: Operator) -> tuple[SlotStatus, LeaseStatus]:
    """The selected slot's lease; where the selection has none, the operator's only one."""
    for slot in op.snapshot.slots:
        if slot.id == op.subject.slot and slot.lease:
            return slot, slot.lease
    if len(own := leases_of(op.origin.owner, op.snapshot)) == 1:
        return own[0]
    if op.subject.slot:
        raise Refused(f"Slot {op.subject.slot} is not leased.")
    raise Refused(f"Select a leased slot first, in the overview ({op.keys.key('overview')}).")


def _described(slot: SlotStatus, lease: LeaseStatus) -> str:
    return f"Lease {lease.id}, {lease.owner}'s since {format_moment(lease.since_ns)}.\n{slot.why}"


def _seconds(text: str) -> float | None:
    return parse_duration(text) if text else None


def _tell_grant(op: Operator, grant: leases.Grant) -> None:
    until = format_moment(grant.expires_ns) if grant.expires_ns else "you release it"
    op.tell(f"You hold slot {grant.slot} until {until}.")
    if drift := grant.drift:
        first, key = drift.changes[0], op.keys.key("drift")
        op.tell(f"Note: {drift.headline()}; {key} lists them. {first}.", "warning")


def _tell_end(op: Operator, settlement: Settlement) -> None:
    seen = "a server is down" if settlement.down else "it was seen idle"
    op.tell(f"Slot {settlement.slot} is released: {seen}.")
