"""Check a table against its copy."""

from console.suites.faults.comparing import action
from screens.shell.forms import Field, Form
from screens.shell.operator import Operator
from screens.views.comparison import TableComparisonView


async def compare_tables(op: Operator) -> None:
    slot, names = op.selected_slot(), "Columns, with commas between."
    fields = [
        Field("source", "Source", help="[DATABASE.]TABLE", required=True, remember=True),
        Field("state", "State", help="Its copy. Empty: the same name.", remember=True),
        Field("key", "Key", help=names, required=True, remember=True),
        Field("columns", "Columns", help=f"{names} Empty: all of the source's.", remember=True),
    ]
    given = await op.ask(Form(f"Compare tables on slot {slot}", "compare", fields=fields))
    request = action.compare.request(
        slot=slot,
        source=given["source"],
        state=given["state"] or given["source"],
        key=(given["key"],),
        columns=(given["columns"],),
    )
    found = await op.perform(f"Comparing {given['source']}", request)
    op.tab.open(TableComparisonView(op.tab.context, slot, found))
