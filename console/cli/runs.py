"""Commands that start, list, follow and stop runs."""

import os
import time
from pathlib import Path
from typing import Any

import click
import msgspec

from console import suite_actions, wiring
from console.base.errors import BadInput, LabError, as_lab_error
from console.base.files import PUBLIC, replace
from console.base.text import format_duration, format_moment, safe_text
from console.base.waiting import Tries
from console.cli.common import DURATION, PATH, Invocation, command, common_options, table
from console.evidence.verdict import EXIT_CODES
from console.runs.options import OptionField
from console.runs.queries import follow_run, list_runs, read_log
from console.runs.summary import RunResult

_FOLLOW_SECONDS = 0.5


def _run_options() -> list[click.Parameter]:
    """Those of every suite, and of `rerun`."""
    option = click.Option
    return [
        option(["--name"], default="", help="What lists of runs call it."),
        option(["--fresh"], is_flag=True, help="First reset each slot to its baseline."),
        option(["--output"], type=PATH, metavar="DIR", help="A new folder for the bundle."),
        option(["--slots"], multiple=True, help="Default: those you hold, else free ones."),
        option(["--token-file"], type=PATH, help="Run on this token's lease."),
        option(["--wait"], type=DURATION, help="Queue for a slot for this long, like 30m."),
        option(["--detach"], is_flag=True, help="Return as soon as the run has begun."),
        option(["--junit"], type=PATH, metavar="FILE", help="Write the cases for a CI system."),
    ]


class _SuiteGroup(click.Group):
    """One command for each installed suite, made from its options."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return wiring.suite_names()

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not args[0].startswith("-") and (fault := wiring.suite_form(args[0]).fault):
            raise BadInput(fault)
        return super().resolve_command(ctx, args)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        form = wiring.suite_form(cmd_name)

        @command(cmd_name, help=form.summary)
        def run_suite(cli: Invocation, **given: Any) -> int:
            options = {field.name: given.pop(f"suite_{field.name}") for field in form.fields}
            is_from_here = bool(cli.host) and wiring.freezes_here(cmd_name, options)
            return _run(cli, cmd_name, options, sends=is_from_here, fetches=is_from_here, **given)

        own = {it.name for it in form.fields if not it.positional}  # A plugin's flag comes first.
        run_suite.params[:0] = [it for it in _run_options() if it.name not in own]
        run_suite.params[:0] = map(_parameter, form.fields)
        return run_suite


run = _SuiteGroup(
    "run", help="Run a suite, and leave a bundle of evidence.", params=common_options()
)


def _parameter(field: OptionField) -> click.Parameter:
    name, flag = f"suite_{field.name}", "--" + field.name.replace("_", "-")
    if field.positional and field.many:
        shown = f"-- {field.name.upper()}..."
        metavar = shown if field.required else f"[{shown}]"
        return click.Argument([name], nargs=-1, required=field.required, metavar=metavar)
    if field.positional:
        return click.Argument([name], required=field.required, metavar=field.name.upper())
    if field.kind == "flag":
        return click.Option([f"{flag}/--no-{flag[2:]}", name], default=None, help=field.description)
    free_form = PATH if field.kind == "path" else str
    return click.Option(
        [flag, name],
        type=click.Choice(field.choices) if field.choices else free_form,
        metavar=None if field.choices else field.kind.upper() + ("..." if field.many else ""),
        required=field.required,
        multiple=field.many,
        help=field.description + (f" Default: {field.default}." if field.default else ""),
    )


@command("rerun")
@click.argument("run_id", metavar="RUN")
@click.option("--failed", is_flag=True, help="Only the cases that did not pass.")
@click.option("--refreeze", is_flag=True, help="Freeze the project again, as it is now.")
def rerun(cli: Invocation, run_id: str, failed: bool, refreeze: bool, **given: Any) -> int:
    """Run a run again, on the same frozen code unless with --refreeze."""
    again = cli.call(suite_actions.plan_rerun.request(run=run_id, failed=failed, refreeze=refreeze))
    given |= {"name": given["name"] or again.name, "fresh": given["fresh"] or again.fresh}
    sends = again.refreezes_here(bool(cli.host))
    fetches = bool(cli.host and again.frozen_on)
    return _run(cli, again.suite, again.options, sends=sends, fetches=fetches, **given)


rerun.params[3:3] = _run_options()


def _run(
    cli: Invocation,
    suite: str,
    options: dict[str, Any],
    *,
    sends: bool,
    fetches: bool,
    slots: tuple[str, ...] = (),
    detach: bool = False,
    junit: Path | None = None,
    **where: Any,
) -> int:
    """`sends`: the project is here, and the lab on --host. `fetches`: its bundle comes home."""
    home: Path | None = where.pop("output", None) if fetches else None
    if home and (detach or os.path.lexists(home)):
        raise BadInput(f"{home}: --output takes a new folder here, which --detach cannot fill")
    if junit and detach:
        raise BadInput("--junit needs the run's end, which --detach does not wait for")
    if junit and not junit.parent.is_dir():
        raise BadInput(f"{junit}: its folder does not exist")
    slots = tuple(slot for word in slots for slot in word.split(","))
    where["wait_seconds"] = where.pop("wait", None) or 0.0
    cli.take_sigterm_for_ctrl_c()
    if sends:
        options = cli.with_host(
            lambda origin: suite_actions.send_ahead(origin, suite, options, cli.report)
        )
    result = cli.call(
        suite_actions.start_run.request(suite=suite, options=options, slots=slots, **where)
    )
    begun = f"run {result.run} has begun"
    if result.slots:
        begun += f" on slot{'s' * (len(result.slots) > 1)} {', '.join(result.slots)}"
    if detach and not cli.was_interrupted:
        cli.show(result, f"{begun}; its bundle will be {result.bundle}")
        return 0
    try:
        if cli.was_interrupted:
            raise KeyboardInterrupt
        cli.lab.progress(f"{begun}; Ctrl-C stops it, a closed terminal does not")
        # Whoever types one command expects to see what it prints.
        is_one = (
            suite == "command" and options.get("command") and int(options.get("repeat") or 1) == 1
        )
        with_log = bool(is_one) and not cli.as_json
        result = cli.call(follow_run.request(run=result.run, with_log=with_log))
    except KeyboardInterrupt:
        result = cli.call(suite_actions.stop_run.request(run=result.run))
    if junit:
        from console.evidence.report.junit import junit_xml

        verification = cli.call(suite_actions.verify.request(bundle=Path(result.bundle)))
        replace(junit, junit_xml(verification), PUBLIC)
    _show_result(cli, _brought_home(cli, result, home) if fetches else result)
    return EXIT_CODES[result.verdict or "evidence_incomplete"]


def _brought_home(cli: Invocation, result: RunResult, home: Path | None) -> RunResult:
    """The verdict stands even if the copy fails."""
    from console.runs.jobs.sending import bring_home

    try:
        path = cli.with_host(lambda origin: bring_home(origin, result.bundle, home, cli.report))
    except (LabError, OSError) as error:
        again = f"`labdeck --host {cli.host} fetch {result.run}` tries again"
        cli.lab.progress(f"the bundle is still on {cli.host}: {as_lab_error(error)}; {again}")
        return result
    return msgspec.structs.replace(result, bundle=path)


def _show_result(cli: Invocation, result: RunResult) -> None:
    findings = "".join(f"\n  {finding}" for finding in result.findings)
    untold = (it for it in result.causes.items() if it[0] not in result.told)
    if causes := "".join(f"\n  {case}: {cause}" for case, cause in untold):
        findings += f"\nwhy:{causes}"
    cli.show(result, f"run {result.run}: {result.verdict}{findings}\nbundle: {result.bundle}")


@command("runs")
@click.option("--limit", type=click.IntRange(min=1), default=50, show_default=True)
@click.option("--offset", type=click.IntRange(min=0), default=0, help="Skip this many.")
def runs(cli: Invocation, limit: int, offset: int) -> None:
    """List runs, newest first."""
    page = cli.call(list_runs.request(offset=offset, limit=limit))
    rows = [
        (
            *(it.id, it.suite, it.owner, it.verdict or it.state, format_moment(it.started_ns)),
            format_duration(((it.finished_ns or time.time_ns()) - it.started_ns) / 1e9),
            it.name or None,
            it.bundle,
        )
        for it in page.runs
    ]
    header = ["RUN", "SUITE", "OWNER", "STATE", "STARTED", "TOOK", "NAME", "BUNDLE"]
    cli.show(page, table(header, rows) if rows else "no runs yet")


@command("logs")
@click.argument("run_id", metavar="RUN")
@click.option("--follow", "-f", is_flag=True, help="Go on until the run ends.")
def logs(cli: Invocation, run_id: str, follow: bool) -> None:
    """Print a run's log, with its workers' output."""
    offset, pages = 0, []
    tries = Tries(every=0)
    for _ in tries:
        page = cli.call(read_log.request(run=run_id, offset=offset))
        offset, tries.every = page.next_offset, 0 if page.text else _FOLLOW_SECONDS
        if cli.as_json:
            pages.append(page.text)
        else:
            click.echo(safe_text(page.text, keep_lines=True), nl=False)
        if page.ended or not (page.text or follow):
            cli.show({"run": run_id, "log": "".join(pages)}, "")
            return


@command("stop")
@click.argument("run_id", metavar="RUN")
@click.option("--reason", default="", help="Why. Needed for another owner's run.")
def stop(cli: Invocation, run_id: str, reason: str) -> None:
    """End a run and its workers, and close its bundle."""
    _show_result(cli, cli.call(suite_actions.stop_run.request(run=run_id, reason=reason)))
