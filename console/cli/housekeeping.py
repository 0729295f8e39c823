"""`labdeck prune`."""

from typing import Any

import click

from console.base.text import format_bytes
from console.cli.common import DURATION, Invocation, command, table
from console.runs.housekeeping import pruning


@command("prune")
@click.option("--older-than", type=DURATION, help="Only what ended this long ago, like 30d.")
@click.option("--bundles", is_flag=True, help="Your bundles of that age too, with their runs.")
@click.option("--everyones", is_flag=True, help="With --bundles, other owners' too.")
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
def prune(cli: Invocation, dry_run: bool, **choice: Any) -> None:
    """Remove ended runs' private files, and automatic candidates that no kept run names."""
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
