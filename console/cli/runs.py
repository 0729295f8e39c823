"""Commands that start, list, follow and stop runs."""

import time
from pathlib import Path
from typing import Any

import click

from console import wiring
from console.base.errors import BadInput
from console.base.files import PUBLIC, replace
from console.base.text import format_duration, format_moment, safe_text
from console.base.waiting import Tries
from console.cli.common import PATH, Invocation, command, common_options, table
from console.evidence.verdict import EXIT_CODES
from console.runs.options import OptionField
from console.runs.queries import follow_run, list_runs, read_log
from console.runs.summary import RunResult

_FOLLOW_SECONDS = 0.5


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
        @click.option("--output", type=PATH, metavar="DIR", help="A new folder for the bundle.")
        @click.option("--slots", multiple=True, help="Default: those you hold, else free ones.")
        @click.option("--token-file", type=PATH, help="Run on this token's lease.")
        @click.option("--detach", is_flag=True, help="Return as soon as the run has begun.")
        @click.option("--junit", type=PATH, metavar="FILE", help="Write the cases for a CI system.")
        def run_suite(cli: Invocation, **given: Any) -> int:
            options = {field.name: given.pop(f"suite_{field.name}") for field in form.fields}
            return _run(cli, cmd_name, options, **given)

        if "fresh" not in (field.name for field in form.fields):  # A plugin's own comes first.
            about = "First reset each slot to its baseline."
            run_suite.params.insert(0, click.Option(["--fresh"], is_flag=True, help=about))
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


def _run(
    cli: Invocation,
    suite: str,
    options: dict[str, Any],
    *,
    slots: tuple[str, ...],
    detach: bool,
    junit: Path | None,
    **where: Any,
) -> int:
    if junit and detach:
        raise BadInput("--junit needs the run's end, which --detach does not wait for")
    if junit and not junit.parent.is_dir():
        raise BadInput(f"{junit}: its folder does not exist")
    slots = tuple(slot for word in slots for slot in word.split(","))
    result = cli.call(wiring.start_run.request(suite=suite, options=options, slots=slots, **where))
    if detach:
        cli.show(result, f"run {result.run} has begun; its bundle will be {result.bundle}")
        return 0
    cli.lab.progress(f"run {result.run} has begun; Ctrl-C stops it, a closed terminal does not")
    try:
        result = cli.call(follow_run.request(run=result.run))
    except KeyboardInterrupt:
        result = cli.call(wiring.stop_run.request(run=result.run))
    if junit:
        from console.evidence.report.junit import junit_xml

        verification = cli.call(wiring.verify.request(bundle=Path(result.bundle)))
        replace(junit, junit_xml(verification), PUBLIC)
    _show_result(cli, result)
    return EXIT_CODES[result.verdict or "evidence_incomplete"]


def _show_result(cli: Invocation, result: RunResult) -> None:
    findings = "".join(f"\n  {finding}" for finding in result.findings)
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
            it.bundle,
        )
        for it in page.runs
    ]
    header = ["RUN", "SUITE", "OWNER", "STATE", "STARTED", "TOOK", "BUNDLE"]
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
def stop(cli: Invocation, run_id: str) -> None:
    """End a run and its workers, and close its bundle."""
    _show_result(cli, cli.call(wiring.stop_run.request(run=run_id)))
