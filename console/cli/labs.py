"""Commands that make a lab, run its servers and check the machine."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from console.base.text import counted, format_bytes
from console.cli.common import DURATION, PATH, Invocation, command, table
from console.lab.actions.registry import Action
from console.lab.doctor import examine
from console.lab.init import init as init_lab
from console.lab.pool import ROLES
from console.lab.servers import actions

_SERVER_ACTIONS: dict[str, Action[..., actions.ServerReport]] = {
    "start": actions.start_servers,
    "stop": actions.stop_servers,
    "restart": actions.restart_servers,
    "archive": actions.archive_binlogs,
}


@command("init")
@click.argument("folder", type=PATH, metavar="DIR")
@click.option("--slots", type=int, help="How many slots of two servers each. Default: 2.")
@click.option("--first-port", type=int, help="Use consecutive ports from here. Default: free ones.")
@click.option(
    "--engine",
    type=click.Choice(["mysql", "mariadb"]),
    help="Default: whichever is installed, else MySQL from conda-forge.",
)
def init(cli: Invocation, **options: Any) -> None:
    """Make a lab in DIR and start its servers. Safe to run again."""
    made = cli.call(init_lab.request(as_default=True, **options))
    lines = [
        _outcomes(made.servers),
        f"The lab has {counted(len(made.slots), 'slot')}. Its config is {made.config}",
        "It is your default lab, which commands use from any folder."
        if made.is_default
        else f"It is not your default lab. To use it, {_choosing(cli, made.config)}",
    ]
    cli.show(made, "\n".join(filter(None, lines)))


def _choosing(cli: Invocation, config: Path) -> str:
    quoted = shlex.quote(str(config))
    return f"pass --config {quoted}" if cli.host else f"run: export LABDECK_CONFIG={quoted}"


@command("servers")
@click.argument("verb", type=click.Choice(list(_SERVER_ACTIONS)))
@click.argument("slot", required=False, metavar="[SLOT]")
@click.option("--role", type=click.Choice(ROLES), help="Only this server of the slot.")
@click.option("--crash", is_flag=True, help="Stop with SIGKILL, to test recovery.")
def servers(cli: Invocation, verb: str, crash: bool, **options: Any) -> None:
    """Start, stop or restart servers, or archive and purge their binlogs.

    Default: every slot; in a running job, its own.
    """
    if crash and verb not in ("stop", "restart"):
        raise click.UsageError("--crash goes with `servers stop` and `servers restart`")
    report = cli.call(_SERVER_ACTIONS[verb].request(**options, **{"crash": True} if crash else {}))
    cli.show(report, _outcomes(report.servers))


@command("doctor")
def doctor(cli: Invocation) -> int:
    """Say what labdeck found, and what is missing."""
    report = cli.call(examine.request())
    rows = [(check.subject, check.state, check.detail) for check in report.checks]
    cli.show(report, table(("WHAT", "STATE", "DETAIL"), rows))
    return 0 if report.ok else 1


def _outcomes(outcomes: Sequence[actions.ServerOutcome]) -> str:
    return "\n".join(
        f"{it.server} (port {it.port}): {it.outcome} {it.detail}".rstrip() for it in outcomes
    )


@command("prune")
@click.option("--older-than", type=DURATION, help="Only what ended this long ago, like 30d.")
@click.option("--bundles", is_flag=True, help="Your bundles of that age too, with their runs.")
@click.option("--everyones", is_flag=True, help="With --bundles, other owners' too.")
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
def prune(cli: Invocation, dry_run: bool, **choice: Any) -> None:
    """Remove ended runs' private files, and automatic candidates that no kept run names."""
    from console.runs.housekeeping import pruning

    planned = cli.call(pruning.plan_pruning.request(**choice))
    rows = [(it.kind, format_bytes(it.bytes), it.path) for it in planned.items]
    lines = [table(["WHAT", "SIZE", "WHERE"], rows)] if rows else []
    lines += (f"Kept {reason}" for reason in planned.kept)
    if dry_run:
        cli.show(planned, "\n".join([*lines, f"Would remove {planned.summary}"]))
        return
    if not cli.as_json:
        cli.show(planned, "\n".join(lines))
    done = cli.call(pruning.prune.request(**choice, only=planned.items))
    cli.show(done, f"Removed {done.summary}")
