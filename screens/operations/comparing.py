"""Mark runs, and compare two."""

from console.base.errors import Refused
from console.watch.snapshot import RunStatus
from screens.shell.operator import Operator
from screens.views.runs.comparison import RunComparisonView
from screens.views.runs.detail import subject_of
from screens.views.runs.listing import RunTable


async def mark(op: Operator) -> None:
    table, run = _selected(op)
    if run.state != "ended":
        raise Refused(f"Run {run.id} has not ended.")
    others = [it for it in table.marked if it.bundle != run.bundle]
    table.marked[:] = others if len(others) < len(table.marked) else [*others[-1:], run]
    if len(table.marked) == 2:
        op.tell(f"Two runs are marked. Press {op.keys.key('compare')} to compare them.")


async def compare(op: Operator) -> None:
    """The two marked runs; or the selected one with the marked one, or with the one before it."""
    table, run = _selected(op)
    pair = list({it.bundle: it for it in (*table.marked, run)}.values())[:2]
    if len(pair) < 2:
        alike = (it for it in table.rows if (it.suite, it.name) == (run.suite, run.name))
        earlier = [it for it in alike if it.state == "ended" and it.started_ns < run.started_ns]
        if not earlier:
            raise Refused(f"Mark two runs first, with {op.keys.key('mark')}.")
        pair.append(max(earlier, key=lambda it: it.started_ns))
    before, after = sorted(pair, key=lambda it: it.started_ns)
    if going := next((it for it in pair if it.state != "ended"), None):
        raise Refused(f"Run {going.id} has not ended.")
    op.tab.open(RunComparisonView(op.tab.context, before.bundle, subject_of(after)))


def _selected(op: Operator) -> tuple[RunTable, RunStatus]:
    """From a run's own page too, whose table is the one that it was opened from."""
    panes = (pane for view in reversed(op.tab.trail) for pane in (view.focus, *view.panes))
    for table in (pane for pane in panes if isinstance(pane, RunTable)):
        if run := next((it for it in table.rows if it.bundle == op.subject.bundle), None):
            return table, run
    raise Refused(f"Select a run first, in the runs view ({op.keys.key('runs')}).")
