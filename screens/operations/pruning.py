"""Free disk space, after showing what would go."""

from typing import Any

from console.base.text import format_bytes, parse_duration
from console.runs.housekeeping import pruning
from screens.shell.forms import NO, YES, Field, Form
from screens.shell.operator import Operator
from screens.views.runs.disk import DiskLine

_NAMED = 6
_WHAT = (
    "Ended runs' raw logs and withheld files go, and automatic candidates that no kept run names. "
    "You see the list first."
)


async def prune(op: Operator) -> None:
    fields = (
        Field("age", "Older than", help="Like 30d. Empty: any age.", check=parse_duration),
        Field(
            "bundles", "Bundles", NO, "Your bundles of that age too, with their runs.", (NO, YES)
        ),
    )
    answers = await op.ask(Form("Prune the lab", "list", _WHAT, fields, leads_on=True))
    choice: dict[str, Any] = {
        "older_than": parse_duration(answers["age"]) if answers["age"] else None,
        "bundles": answers["bundles"] == YES,
    }
    planned = await op.perform("Looking for what can go", pruning.plan_pruning.request(**choice))
    if not planned.items:
        op.tell("\n".join(("There is nothing to remove.", *planned.kept[:_NAMED])))
        return
    largest = sorted(planned.items, key=lambda it: it.bytes, reverse=True)
    lines = [f"{format_bytes(it.bytes)}  {it.kind}  {it.path.name}" for it in largest[:_NAMED]]
    if more := len(largest) - len(lines):
        lines.append(f"and {more} more")
    text = "\n".join((f"This removes {planned.summary}.", "", *lines))
    await op.ask(Form("Remove these for good", "remove", text, destructive=True))
    done = await op.perform("Pruning", pruning.prune.request(**choice, only=planned.items))
    for pane in op.tab.trail[0].panes:
        if isinstance(pane, DiskLine):
            pane.expire()
    op.tell(f"Removed {done.summary}.")
