"""Freeze a candidate, start a suite, follow its log and stop it."""

import shlex
from pathlib import Path
from typing import Any

from console import suite_actions, wiring
from console.base.errors import BadInput, Refused
from console.base.text import counted, parse_duration
from console.lab.candidates import freeze as freezing
from console.lab.candidates.kinds import is_lab
from console.lab.candidates.listing import CandidateRow, list_candidates
from console.rules.queries import cancel_rule_run, list_flows
from console.runs.options import OptionField, SuiteForm
from screens.shell.forms import NO, YES, Field, Form
from screens.shell.operator import Operator
from screens.views.runs.detail import LogView

# Not names that a suite's own option can have.
_SLOTS, _OUTPUT, _FRESH, _NAME = "run slots", "run output", "run fresh", "run name"
_WAIT, _DEFAULT = "run wait", "(default)"


async def freeze(op: Operator) -> None:
    known = next((row.repo for row in await _candidates(op) if row.repo), "")
    fields = (
        Field(
            "repo",
            "Project",
            str(known),
            "Any folder. A Maven, Gradle or sbt project is built too.",
            required=True,
            remember=True,
            path="lab",
        ),
        Field(
            "output",
            "Output",
            help="A new folder. Empty: a dated one in the output folder.",
            path="lab",
        ),
        Field(
            "classpath",
            "Classpath",
            help="Jars and class folders that are already built. Empty: build the project.",
            check=_words,
            remember=True,
        ),
    )
    answers = await op.ask(Form("Freeze a candidate", "freeze", fields=fields))
    request = freezing.freeze.request(
        repo=Path(answers["repo"]),
        output=Path(answers["output"]) if answers["output"] else None,
        classpath=tuple(map(Path, _words(answers["classpath"]))),
    )
    frozen = await op.perform(f"Freezing {Path(answers['repo']).name}", request)
    made = f"{frozen.path.parent.name} ({counted(frozen.jars, 'jar')}, {frozen.sha256[:12]})"
    op.tell(f"Froze {made}. Press {op.keys.key('run')} to run it.")


async def run(op: Operator) -> None:
    suite = await _choose_suite(op)
    if suite.fault:
        raise BadInput(suite.fault)
    offers = await _offers(op, suite)
    fields = [
        *(
            _field(option, offers)
            for option in sorted(suite.fields, key=lambda it: not it.required)
        ),
        Field(_NAME, "Name", help="What lists of runs call it."),
        Field(_SLOTS, "Slots", help="Like: a b. Empty: those that you hold, else free ones."),
        Field(
            _OUTPUT,
            "Output",
            help="A new folder. Empty: a dated one in the output folder.",
            path="lab",
        ),
        Field(_FRESH, "Fresh", NO, "First reset each slot to its baseline.", (NO, YES)),
        Field(_WAIT, "Queue for", help="Like 30m. Empty: do not queue.", check=parse_duration),
    ]
    if suite.name == "rules":
        await _offer_flows(op, fields)
    form = Form(f"Run the {suite.name} suite", f"run {suite.name}", suite.summary, fields)
    answers = await op.ask(form)
    options = {
        it.name: answers[it.name] == YES if it.kind == "flag" else answers[it.name]
        for it in suite.fields
        if answers[it.name] != _DEFAULT
    }
    # What was only offered gives way to what was typed.
    for typed, offered in (("command", "jobs"), ("candidate", "repo")):
        if options.get(typed) and offered in offers and options.get(offered) == offers[offered]:
            del options[offered]
    await start(
        op,
        suite.name,
        options,
        op.origin.is_remote and wiring.freezes_here(suite.name, options),
        output=Path(answers[_OUTPUT]) if answers[_OUTPUT] else None,
        slots=tuple(answers[_SLOTS].replace(",", " ").split()),
        fresh=answers[_FRESH] == YES,
        name=answers[_NAME],
        wait_seconds=parse_duration(answers[_WAIT] or "0"),
    )


async def start(
    op: Operator, suite: str, options: dict[str, Any], sends: bool, **more: Any
) -> None:
    """`sends`: the project is on this machine, and the lab is not."""
    if sends:
        with op.activity(f"Sending the project to {op.origin.name}") as report:
            options = await suite_actions.send_ahead(op.origin, suite, options, report)
    request = suite_actions.start_run.request(suite=suite, options=options, **more)
    started = await op.perform(f"Starting the {suite} suite", request)
    op.tell(f"Run {started.run} has started. It goes on if you quit.")


async def _choose_suite(op: Operator) -> SuiteForm:
    if op.origin not in op.memory.suites:
        listed = await op.perform("Listing the suites", suite_actions.list_suites.request())
        op.memory.suites[op.origin] = {suite.name: suite for suite in listed}
    suites = op.memory.suites[op.origin]
    if op.subject.suite in suites:
        return suites[op.subject.suite]
    text = "\n".join(f"{name}: {suite.summary}" for name, suite in suites.items())
    choice = Field("suite", "Suite", choices=list(suites), remember=True)
    return suites[
        (await op.ask(Form("Start a suite", "go on", text, [choice], leads_on=True)))["suite"]
    ]


async def _candidates(op: Operator) -> list[CandidateRow]:
    """The selected one first, then the newest that have jobs to run. None is another owner's."""
    page = await op.origin.call(list_candidates.request(limit=20))
    usable = [
        row
        for row in page.candidates
        if not row.fault and (not row.by_others or str(row.path) == op.subject.candidate)
    ]
    return sorted(usable, key=lambda row: (str(row.path) != op.subject.candidate, not row.jobs))


async def _offers(op: Operator, suite: SuiteForm) -> dict[str, str]:
    """A suite that brings its own candidate is offered none unasked."""
    options = {option.name: option for option in suite.fields}
    offers = {"candidate": op.subject.candidate} if op.subject.candidate else {}
    needed = "candidate" in options and options["candidate"].required
    rows = await _candidates(op) if needed or "jobs" in options else []
    if rows:
        # One that a run froze is out of date after the next edit, so the project is offered.
        newest = max(rows, key=lambda row: row.created_ns)
        if needed or (rows[0].jobs and not (rows[0].automatic or newest.automatic)):
            offers.setdefault("candidate", str(rows[0].path))
        if rows[0].jobs and offers.get("candidate") == str(rows[0].path):
            offers["jobs"] = str(rows[0].jobs)
    # A suite with no jobs file has a folder of its own to freeze, such as its plan's.
    if {"repo", "jobs"} <= options.keys() and "candidate" not in offers:
        here = Path.cwd()
        is_project = here != Path.home() and not is_lab({it.name for it in here.iterdir()})
        last = next((row.repo for row in rows if row.repo), "")
        offers["repo"] = str(here if is_project else last)
    return offers


async def _offer_flows(op: Operator, fields: list[Field]) -> None:
    if flows := await op.origin.call(list_flows.request()):
        fields[:] = [it._replace(choices=flows) if it.name == "flow" else it for it in fields]


def _is_remembered(name: str, offers: dict[str, str]) -> bool:
    if name == "repo":
        return "candidate" not in offers  # A run takes one or the other.
    # A second run under the same correlation id would execute nothing.
    return name not in (*offers, "correlation")


def _field(option: OptionField, offers: dict[str, str]) -> Field:
    field = Field(
        option.name,
        option.name.replace("_", " ").capitalize(),
        offers.get(option.name, "" if option.many else option.default),
        option.description,
        required=option.required,
        remember=_is_remembered(option.name, offers),
        path=("here" if option.name == "repo" else "lab")
        if option.kind == "path" and not option.many
        else "",
    )
    if option.many:
        among = f" Any of: {', '.join(option.choices)}." if option.choices else ""
        return field._replace(help=f"{field.help} (spaces between){among}", check=_words)
    if option.kind == "flag":
        return field._replace(value=YES if option.default else NO, choices=(NO, YES))
    if option.kind == "choice":
        unset = () if option.default or option.required else (_DEFAULT,)
        return field._replace(choices=(*unset, *option.choices))
    return field._replace(check=parse_duration) if option.kind == "duration" else field


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise BadInput(str(error).lower()) from error


async def stop(op: Operator) -> None:
    if op.subject.rule_run:
        return await _cancel_node(op, op.subject.rule_run)
    going = {run.id: run for run in op.snapshot.runs if run.state != "ended"}
    target = going.get(_selected_run(op))
    if target is None:
        raise Refused(f"Run {op.subject.run} has ended.")
    slots = f" on slot {', '.join(target.slots)}" if target.slots else ""
    text = (
        f"{target.owner}'s {target.suite} run{slots}.\n"
        "Its workers are ended, and its bundle is closed with the evidence so far."
    )
    why = Field("reason", "Reason", help="It goes into the bundle, with your name.", required=True)
    fields = [] if target.owner == op.origin.owner else [why]
    answers = await op.ask(Form(f"Stop run {target.id}", "stop", text, fields, destructive=True))
    request = suite_actions.stop_run.request(run=target.id, reason=answers.get("reason", ""))
    await op.perform(f"Stopping run {target.id}", request)
    return None


async def _cancel_node(op: Operator, node_run: str) -> None:
    work = next((each for each in op.snapshot.rule_work if each.id == node_run), None)
    if work is None:
        raise Refused("That node is not running.")
    name = f"node {work.node} of {work.flow}"
    text = f"It runs on {work.host} as {work.correlation}. Its flow goes no further."
    await op.ask(Form(f"Cancel {name}", "cancel it", text, destructive=True))
    ended = await op.perform(f"Cancelling {name}", cancel_rule_run.request(run=work.id))
    state = "being cancelled" if ended.state == "running" else ended.ending
    op.tell(f"The {name} is {state}.")


async def log(op: Operator) -> None:
    op.tab.open(LogView(op.tab.context, op.subject._replace(run=_selected_run(op))))


def _selected_run(op: Operator) -> str:
    if op.subject.run:
        return op.subject.run
    if op.subject.bundle:
        raise Refused("A batch tool made this bundle, so labdeck has no run for it.")
    raise Refused(f"Select a run first, in the runs view ({op.keys.key('runs')}).")
