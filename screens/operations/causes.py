"""Look inside a JVM, and replay a case from just before it failed."""

from pathlib import Path

from console import suite_actions
from console.base.errors import Refused
from console.evidence.causes.records import JvmThreads
from console.evidence.causes.saved import saved_causes
from console.lab.actions.callee import LABDECK_COMMAND
from console.runs.inquest.queries import read_case
from console.runs.queries import read_run
from console.system.spawning import python_module
from screens.lines import clock
from screens.shell.operator import Operator
from screens.views.threads import ThreadsView
from screens.views.view import Subject


async def threads(op: Operator) -> None:
    """Of the selected worker, session or case. A case that has ended shows its last dump."""
    subject, own = op.subject, (op.subject.run, op.subject.case)
    of_case = (it.pid for it in op.snapshot.workers if it.case and (it.run, it.case) == own)
    if op.tab.player and op.tab.player.bundle:
        heading, jvms = _saved_threads(op.tab.player.bundle, subject)
    elif pid := subject.pid or next(of_case, None):
        request = suite_actions.dump_threads.request(pid=pid)
        seen = await op.perform(f"Dumping the threads of process {pid}", request)
        heading, jvms = f"Threads at {clock(seen.taken_ns)}", seen.jvms
    elif subject.case and subject.run:
        run = await op.origin.call(read_run.request(run=subject.run))
        case = next(it for it in run.cases if it.name == subject.case)
        saved = read_case.request(bundle=Path(run.bundle), case=case, run=run.id)
        if not ((cause := (await op.origin.call(saved)).cause) and cause.threads):
            raise Refused(f"Case {case.name} has no JVM running, and none was dumped at its end.")
        heading, jvms = f"Threads of {case.name} before it was killed", cause.threads
    else:
        raise Refused(f"Select a JVM first, in the workers view ({op.keys.key('workers')}).")
    op.tab.open(ThreadsView(op.tab.context, subject, heading, jvms))


def _saved_threads(bundle: Path, subject: Subject) -> tuple[str, tuple[JvmThreads, ...]]:
    for cause in saved_causes(bundle).values():
        pids = [jvm.pid for jvm in cause.threads]
        if pids and (cause.case == subject.case or subject.pid in pids):
            return f"Threads of {cause.case} before it was killed", cause.threads
    raise Refused("Select a case that timed out or was stopped, or its worker or session.")


async def replay(op: Operator) -> None:
    bundle, case = op.subject.bundle, op.subject.case
    if op.subject.run:
        run = await op.origin.call(read_run.request(run=op.subject.run))
        if run.state != "ended":
            raise Refused(f"Run {run.id} has no recording in its bundle until it ends.")
        bundle = run.bundle
        case = case or next((it.name for it in run.cases if it.state == "failed"), None)
    if not bundle:
        raise Refused(f"Select a run first, in the runs view ({op.keys.key('runs')}).")
    which = [f"--case={case}"] if case else []
    argv = op.origin.terminal_command("replay", *which, bundle)
    if not op.origin.is_remote:  # The labdeck that `console` starts has no screens.
        argv[: len(LABDECK_COMMAND)] = python_module("screens.entry.main")
    await op.window.hand_over(argv)
