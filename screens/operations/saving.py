"""Write the selection to a file, for terminals that cannot copy."""

import time

from console.base.errors import Refused
from console.base.files import PRIVATE, expanded, publish
from screens.shell.forms import Field, Form
from screens.shell.operator import Operator


async def save(op: Operator) -> None:
    if not (text := op.tab.selected_text()):
        raise Refused("Nothing is selected.")
    name = time.strftime("labdeck-%Y%m%d-%H%M%S.txt")
    field = Field(
        "path", "File", name, "A new file, where this console runs.", required=True, path="here"
    )
    answers = await op.ask(Form("Save the selection", "save", fields=[field]))
    path = expanded(answers["path"]).absolute()
    publish(path, f"{text}\n".encode(), PRIVATE)
    op.tell(f"Saved to {path}")
