"""The `rules` commands that use a lab: publishing, the ledger, and the service."""

from pathlib import Path
from typing import Any

import click

from console.base.errors import Unknown
from console.base.text import counted, format_bytes, format_moment
from console.cli.common import PATH, Invocation, command, table
from console.rules import queries
from console.rules.ledger.records import RuleRun


@command("publish")
@click.argument("plans", nargs=-1, type=PATH)
def publish(cli: Invocation, plans: tuple[Path, ...]) -> None:
    """Compile PLANS, run their examples, and let flows use them. Default: the rules folder's."""
    from console.rules.publishing import publish_plans

    done = cli.call(publish_plans.request(paths=list(plans)))
    lines = (
        f"{it.plan}: {'published as' if it.new else 'unchanged from'} version {it.version}; "
        f"{counted(it.examples, 'example')} passed"
        for it in done
    )
    cli.show({"plans": done}, "\n".join(lines))


@command("runs")
@click.option("--limit", type=click.IntRange(1, queries.MAX_PAGE), default=20, show_default=True)
@click.option("--before", type=click.IntRange(0, 2**62), help="Continue an earlier listing.")
def list_runs(cli: Invocation, **options: Any) -> None:
    """List the nodes that have run, newest first."""
    page = cli.call(queries.list_rule_runs.request(**options))
    if page.note:
        raise Unknown(page.note)
    rows = [
        (
            *(it.id, format_moment(it.started_ns), it.flow, it.node, it.correlation, it.host),
            *(it.rows_written, it.rows_quarantined, it.ending),
        )
        for it in page.runs
    ]
    where = ("RUN", "STARTED", "FLOW", "NODE", "CORRELATION", "HOST")
    text = table((*where, "WRITTEN", "QUARANTINED", "STATE"), rows)
    more = f"\nFor more, add --before {page.before}" if page.before else ""
    cli.show(page, text + more if rows else "No node has run yet.")


@command("show")
@click.argument("run")
def show(cli: Invocation, run: str) -> None:
    """Show a run's counts for each rule, and where its results are. RUN is an id or FLOW/NODE."""
    found = cli.call(queries.read_rule_run.request(run=run))
    cli.show(found, "\n\n".join(filter(None, _sections(found))))


@command("results")
@click.argument("run")
@click.option("--output", type=PATH, required=True, help="A new .parquet or .csv file.")
@click.option("--quarantine", is_flag=True, help="The rows set aside, or those that failed it.")
def results(cli: Invocation, **options: Any) -> None:
    """Copy a node's rows to a private file. RUN is an id, or FLOW/NODE for its latest run."""
    done = cli.call(queries.copy_results.request(**options))
    cli.show(done, f"Wrote {counted(done.rows, 'row')} of run {done.run} to {done.path}")


@command("cancel")
@click.argument("run")
def cancel(cli: Invocation, run: str) -> None:
    """Cancel one node's run, on whichever host it is."""
    found = cli.call(queries.cancel_rule_run.request(run=run))
    cli.show(found, found.ending if found.final else f"asked {found.host} to cancel it")


@command("reconcile")
def reconcile(cli: Invocation) -> int:
    """Recover abandoned runs, repair the ledger and the store, and remove what has expired."""
    from console.rules.nodes.reconcile import reconcile

    done = cli.call(reconcile.request())
    lines = [
        f"Recovered {counted(done.settled, 'run')}.",
        f"Found {counted(done.checked, 'artifact')} in place and {done.lost} lost.",
        f"Removed {counted(done.removed, 'expired or failed artifact')}, "
        f"{counted(done.orphans, 'orphan')}, {counted(done.samples, 'sample')} "
        f"and {counted(done.workspaces, 'work folder')}.",
        *(f"Not finished: {trouble}" for trouble in done.troubles),
    ]
    cli.show(done, "\n".join(lines))
    return Unknown.exit_code if done.troubles else 0


@command("ledger")
@click.argument("verb", type=click.Choice(["start", "stop"]))
def ledger(cli: Invocation, verb: str) -> None:
    """Start or stop the lab's private PostgreSQL. Whatever needs it starts it anyway."""
    if verb == "start":
        address = cli.call(queries.start_ledger.request())
        cli.show({"address": address}, f"The ledger is at {address}.")
    else:
        stopped = cli.call(queries.stop_ledger.request())
        cli.show({"stopped": stopped}, "Stopped." if stopped else "No private ledger was running.")


def _sections(run: RuleRun) -> list[str]:
    lines = [
        f"{run.flow}/{run.node} under {run.correlation}: {run.ending}",
        f"Plan {run.plan} version {run.plan_version}, attempt {run.attempt} on {run.host}",
    ]
    if run.peak_rss and run.memory_limit:
        lines.append(f"Peak RSS {format_bytes(run.peak_rss)} of {format_bytes(run.memory_limit)}")
    report = run.report
    if report:
        lines += [report.summary, *(it for it in report.findings if it != run.message)]
    rules = [(it.name, it.on_fail, it.checked, it.failed) for it in report.rules] if report else []
    results = [(it.kind, it.state, it.rows, f"{it.location}/{it.key}") for it in run.artifacts]
    return [
        "\n".join(lines),
        table(("RULE", "ON FAIL", "CHECKED", "FAILED"), rules) if rules else "",
        table(("ARTIFACT", "STATE", "ROWS", "WHERE"), results) if results else "",
    ]
