"""`labdeck rules`."""

import click

from console.cli.common import common_options
from console.cli.rule_commands import ledger, plans, service

rules = click.Group(
    "rules",
    [
        it
        for module in (plans, ledger, service)
        for it in vars(module).values()
        if isinstance(it, click.Command)
    ],
    params=common_options(),
    help="Check, publish and serve data rules. `labdeck run rules FLOW` runs a flow.",
)
