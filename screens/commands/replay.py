"""`labdeck replay`."""

import asyncio
from pathlib import Path

import click

from console.cli.common import PATH, Invocation, command


@command("replay")
@click.argument("path", type=PATH, metavar="BUNDLE|RECORDING")
def replay(cli: Invocation, path: Path) -> None:
    """Play a run's bundle, a recording or a resources.json in the console."""
    from console.watch.replay import ReplayOrigin
    from screens.launch import refuse_json, show

    refuse_json(cli)
    asyncio.run(show([ReplayOrigin(path)], cli.lab))
