"""The command that checks a table against its copy."""

from typing import Any

import click

from console.cli.common import Invocation, command
from console.suites.faults.comparing import action


@command("compare")
@click.argument("slot")
@click.option("--source", required=True, metavar="DB.TABLE", help="On the source server.")
@click.option("--state", required=True, metavar="DB.TABLE", help="Its copy, on the state server.")
@click.option("--key", required=True, multiple=True, metavar="COLUMN...", help="What names a row.")
@click.option("--columns", multiple=True, metavar="COLUMN...", help="Default: all of the source's.")
def compare(cli: Invocation, **options: Any) -> int:
    """Find the missing, extra, doubled and differing rows of a copy. Exits 1 if there are any."""
    found = cli.call(action.compare.request(**options))
    cli.show(found, str(found))
    return 0 if found.equal else 1
