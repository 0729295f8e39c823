"""Run an earlier run again: all of it or its failures, as it was frozen or as the folder is now."""

from console import suite_actions
from console.base.errors import Refused
from console.runs.queries import read_run
from screens.operations.runs import start
from screens.shell.forms import NO, YES, Field, Form
from screens.shell.operator import Operator

_FAILED, _ALL = "failed", "all"


async def rerun(op: Operator) -> None:
    if not op.subject.run:
        raise Refused(
            f"Select one of labdeck's runs first, in the runs view ({op.keys.key('runs')})."
        )
    run = await op.origin.call(read_run.request(run=op.subject.run))
    has_failed = run.state == "ended" and any(case.state != "done" for case in run.cases)
    fields = [Field("refreeze", "Refreeze", YES, "Freeze the project as it is now.", (YES, NO))]
    if has_failed and len(run.cases) > 1:
        fields.append(Field("cases", "Cases", _FAILED, choices=(_FAILED, _ALL)))
    answers = await op.ask(Form(f"Rerun {run.id}", "rerun", run.name, fields))
    request = suite_actions.plan_rerun.request(
        run=run.id, failed=answers.get("cases") == _FAILED, refreeze=answers["refreeze"] == YES
    )
    again = await op.origin.call(request)
    here = again.refreezes_here(op.origin.is_remote)
    await start(op, again.suite, again.options, here, name=again.name, fresh=again.fresh)
