"""See a slot's drift; save, restore and remove its checkpoints."""

from console.base.errors import Refused
from console.base.text import counted
from console.lab.servers import checkpoint_actions as actions
from console.lab.slots.checkpoints import BASELINE, UNDO, Checkpoint
from screens.shell.forms import Field, Form
from screens.shell.operator import Operator
from screens.views.drift import DriftView

_RESTARTS = "Both servers restart, which ends their sessions."


async def drift(op: Operator) -> None:
    op.tab.open(DriftView(op.tab.context, op.selected_slot()))


async def save_checkpoint(op: Operator) -> None:
    slot = _slot_to_change(op)
    has_baseline = any(it.name == BASELINE for it in await _listed(op, slot))
    name = Field("name", "Name", "" if has_baseline else BASELINE, "Empty: the date and time.")
    answers = await op.ask(Form(f"Save a checkpoint of slot {slot}", "save", _RESTARTS, [name]))
    request = actions.save_checkpoint.request(slot=slot, name=answers["name"] or None)
    op.tell(str(await op.perform(f"Saving slot {slot}", request)))


async def reset(op: Operator) -> None:
    slot = _slot_to_change(op)
    listed = await _some(op, slot)
    names = [it.name for it in reversed(listed) if it.kind != "temporary"]
    names = [*(UNDO for it in listed if it.is_undo), *names]
    target = Field("to", "Back to", choices=sorted(names, key=lambda name: name != BASELINE))
    text = f"{_RESTARTS}\nWhat they hold now can be brought back, as `{UNDO}`."
    answers = await op.ask(Form(f"Reset slot {slot}", "reset", text, [target], destructive=True))
    request = actions.reset.request(slot=slot, to=answers["to"])
    op.tell(str(await op.perform(f"Resetting slot {slot}", request)))


async def remove_checkpoint(op: Operator) -> None:
    slot = _slot_to_change(op)
    listed = await _some(op, slot)
    # By name, so that what a reset keeps while the form is open is not among them.
    choices: dict[str, tuple[str, ...]] = {it.name: (it.name,) for it in reversed(listed)}
    if automatic := tuple(it.name for it in listed if it.kind != "saved"):
        choices = {f"all that resets kept ({len(automatic)})": automatic, **choices}
    which = Field("name", "Checkpoint", choices=list(choices))
    text = f"It has {counted(len(listed), 'checkpoint')}. A removed one cannot be brought back."
    title = f"Remove a checkpoint of slot {slot}"
    answers = await op.ask(Form(title, "remove", text, [which], destructive=True))
    request = actions.remove_checkpoints.request(slot=slot, names=choices[answers["name"]])
    op.tell(str(await op.perform(f"Removing from slot {slot}", request)))


def _slot_to_change(op: Operator) -> str:
    slot = op.selected_slot()
    for it in op.snapshot.slots:
        if it.id == slot and it.lease and it.lease.owner != op.origin.owner:
            raise Refused(f"Slot {slot} is {it.lease.owner}'s. This needs a free slot, or yours.")
    return slot


async def _listed(op: Operator, slot: str) -> tuple[Checkpoint, ...]:
    return (await op.origin.call(actions.list_checkpoints.request(slot=slot))).checkpoints


async def _some(op: Operator, slot: str) -> tuple[Checkpoint, ...]:
    if listed := await _listed(op, slot):
        return listed
    raise Refused(f"Slot {slot} has no checkpoint. {op.keys.key('save_checkpoint')} saves one.")
